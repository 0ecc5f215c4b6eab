// Restate asks the internet for its latest release as it starts. So every system here runs where there is no way out.
import { spawnSync } from 'node:child_process';
import { networkInterfaces } from 'node:os';

const unshare = ['unshare', '--user', '--map-root-user', '--net'];

/** Put before a command, it becomes that command, in a new network namespace that has loopback alone. */
export const inNamespace = [...unshare, 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];

export function requireNamespaces(): void {
  const { status, stderr, error } = spawnSync(inNamespace[0]!, [...inNamespace.slice(1), 'true'], { encoding: 'utf8' });
  if (status === 0) return;
  const cause = error?.message ?? stderr.trim();
  throw new Error(`cannot make a network namespace (${cause}); it takes Linux, iproute2, and root or user namespaces`);
}

export function requireLoopbackAlone(): void {
  const others = Object.keys(networkInterfaces()).filter((name) => name !== 'lo');
  if (others.length > 0) throw new Error(`this process is not cut off from the network: it has ${others.join(', ')}`);
}
