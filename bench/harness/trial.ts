import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Figures, Sizes } from '../operations/scenario.ts';
import type { Workload } from './contender.ts';
import type { Run } from './driver.ts';

interface Contest {
  readonly name: string;
  readonly workload: Workload;
  readonly seconds: number;
}

interface Operation {
  readonly scenario: string;
  readonly sizes: Sizes;
}

export type Order = (Contest | Operation) & { readonly folder: string };

type Failure = { readonly failure: string };
type ContestReport = { readonly software: string; readonly runs: readonly Run[] } | Failure;
export type OperationReport = { readonly figures: Figures } | Failure;
export type Report = ContestReport | OperationReport;

/** Runs one workload on one contender. */
export function trial(name: string, workload: Workload, seconds: number): Promise<ContestReport> {
  return runApart({ name, workload, seconds }, 120 + 20 * seconds);
}

/** Runs one scenario of operations. */
export function operationTrial(scenario: string, sizes: Sizes): Promise<OperationReport> {
  return runApart({ scenario, sizes }, 1200 + 60 * sizes.minutes);
}

/** With new servers and a new client, so that no trial inherits a heap or a JIT. */
async function runApart<Found>(task: Contest | Operation, patienceSeconds: number): Promise<Found | Failure> {
  const order: Order = { ...task, folder: mkdtempSync(join(tmpdir(), 'slotmesh-bench-')) };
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

  const report = await new Promise<Found | Failure>((resolve) => {
    client.once('message', (message) => resolve(message as Found));
    client.once('exit', (code, signal) => resolve({ failure: `the client ended with ${signal ?? code}` }));
    setTimeout(resolve, patienceSeconds * 1000, { failure: `no result in ${patienceSeconds} s` }).unref();
  });
  process.off('exit', cleanUp);
  cleanUp();
  return report;
}
