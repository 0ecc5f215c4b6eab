// Loaded ahead of each node, which then ends with the process that started it, even if that one is killed outright.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.stdin.on('end', () => process.kill(process.pid, 'SIGKILL'));
  process.stdin.resume().unref();
}
