import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Workload } from './contender.ts';
import type { Run } from './driver.ts';

export interface Order {
  readonly name: string;
  readonly workload: Workload;
  readonly seconds: number;
  readonly folder: string;
}

export type Report = { readonly software: string; readonly runs: readonly Run[] } | { readonly failure: string };

/** Runs one workload on one contender, with new servers and a new client, so that none inherits a heap or a JIT. */
export async function trial(name: string, workload: Workload, seconds: number): Promise<Report> {
  const order: Order = { name, workload, seconds, folder: mkdtempSync(join(tmpdir(), 'slotmesh-bench-')) };
  // Detached, the client leads a process group that its servers join. Its stdout goes to stderr, clear of the results.
  const client = fork(new URL('client.js', import.meta.url), [JSON.stringify(order)], {
    detached: true,
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  const cleanUp = (): void => {
    try {
      process.kill(-client.pid!, 'SIGKILL');
    } catch {
      // The whole group has ended already.
    }
    rmSync(order.folder, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on('exit', cleanUp);

  const patienceSeconds = 120 + 20 * seconds;
  const report = await new Promise<Report>((resolve) => {
    client.once('message', (message) => resolve(message as Report));
    client.once('exit', (code, signal) => resolve({ failure: `the client ended with ${signal ?? code}` }));
    setTimeout(resolve, patienceSeconds * 1000, { failure: `no result in ${patienceSeconds} s` }).unref();
  });
  process.off('exit', cleanUp);
  cleanUp();
  return report;
}
