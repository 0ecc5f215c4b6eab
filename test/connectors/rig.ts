import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { commandFile } from '../cluster/harness/node-process.ts';
import { until } from '../cluster/harness/until.ts';
import { briefRunFlags } from '../v8-flags.ts';

export { Cluster } from '../cluster/harness/cluster.ts';
export { until };

export const setup = { app: fileURLToPath(new URL('apps/ledger.ts', import.meta.url)), flags: ['--slots', 16] };

export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

/** A `slotmesh` command that runs until it is killed. */
export function background(cluster, ...args) {
  const env = { ...process.env, SLOTMESH_SECRET: cluster.secret };
  const addresses = cluster.nodes.map(({ address }) => address).join();
  const child = spawn(process.execPath, [...briefRunFlags, commandFile, ...args, '--cluster', addresses], { env });
  const exited = once(child, 'exit');
  const made = {
    stderr: '',
    async kill(signal = 'SIGKILL') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
  child.stderr.on('data', (text) => (made.stderr += text));
  cluster.onClose(() => made.kill());
  return made;
}

/** A connector's log that keeps its messages. */
export function keptLog() {
  const lines = [];
  const keep = (_, message) => lines.push(message);
  return { lines, info: keep, warn: keep };
}
