import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { briefRunFlags } from '../v8-flags.ts';

export const env = { ...process.env, PORT: '0', SLOTMESH_SECRET: 'the secret of the examples, in their tests' };
export const jiti = 'node_modules/jiti/lib/jiti-cli.mjs';

/** Starts a server, and waits for it to print what matches. */
export async function serve({ onTestFinished }, program, pattern) {
  const child = spawn(process.execPath, [...briefRunFlags, jiti, program], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let printed = '';
  while (!pattern.test(printed)) printed += await once(child.stdout, 'data');
  return { child, printed, found: pattern.exec(printed) };
}
