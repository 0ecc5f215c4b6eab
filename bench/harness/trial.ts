import { fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Column, ColumnOrder } from '../features/column.ts';
import type { Figures, Sizes } from '../operations/scenario.ts';
import type { WebFigures, WebOrder } from '../web/parts.ts';
import { inNamespace } from '../workflow/namespace.ts';
import type { WorkflowOrder } from '../workflow/shops.ts';
import type { Workload } from './contender.ts';
import type { Run } from './driver.ts';
import { slowNetwork } from './slow-disk.ts';

interface Contest {
  readonly name: string;
  readonly workload: Workload;
  readonly seconds: number;
}

interface Operation {
  readonly scenario: string;
  readonly sizes: Sizes;
}

type Task = Contest | Operation | ColumnOrder | WorkflowOrder | WebOrder;
export type Order = Task & { readonly folder: string };

export type Failure = { readonly failure: string };
type ContestReport = { readonly software: string; readonly runs: readonly Run[] } | Failure;
export type OperationReport = { readonly figures: Figures } | Failure;
type ColumnReport = { readonly column: Column } | Failure;
type WebReport = { readonly web: WebFigures[keyof WebFigures] } | Failure;
export type Report = ContestReport | OperationReport | ColumnReport | WebReport;

/** Beyond its warm-ups and timed runs, how long a trial may take before it counts as hung. */
const spareSeconds = { contender: 120, other: 1200 };
/** No trial's warm-ups and timed runs last longer than this many timed runs. */
const runsMax = 60;

export function failureOf(thrown: unknown): Failure {
  return { failure: thrown instanceof Error ? thrown.message : String(thrown) };
}

/** If the report is a failure, says so and makes the benchmark exit with 1 in the end. */
export function complain(what: string, report: object): void {
  if (!('failure' in report)) return;
  console.error(`${what} failed: ${report.failure}`);
  process.exitCode = 1;
}

/** Runs one workload on one contender. */
export function trial(name: string, workload: Workload, seconds: number): Promise<ContestReport> {
  const wrapper = workload === 'slow-disk' ? slowNetwork().wrapper : [];
  return runApart({ name, workload, seconds }, spareSeconds.contender + runsMax * seconds, wrapper);
}

/** Runs one scenario of operations. */
export function operationTrial(scenario: string, sizes: Sizes): Promise<OperationReport> {
  return runApart({ scenario, sizes }, spareSeconds.other + runsMax * sizes.seconds + 60 * sizes.minutes);
}

/** Runs features through one interface: at least the first of the cases, and as many more as one cluster can take. */
export function columnTrial(order: ColumnOrder): Promise<ColumnReport> {
  return runApart(order, spareSeconds.other + runsMax * order.seconds);
}

/** Runs the checkout workflow on one system, cut off from the network. */
export function workflowTrial(order: WorkflowOrder): Promise<ContestReport> {
  return runApart(order, spareSeconds.contender + runsMax * order.seconds, inNamespace);
}

/** Runs one part of the benchmark of pages. */
export function webTrial(order: WebOrder): Promise<WebReport> {
  return runApart(order, spareSeconds.contender + runsMax * order.seconds);
}

/** With new servers and a new client, so that no trial inherits a heap or a JIT. */
async function runApart<Found>(
  task: Task,
  patienceSeconds: number,
  wrapper: readonly string[] = [],
): Promise<Found | Failure> {
  const order: Order = { ...task, folder: mkdtempSync(join(tmpdir(), 'slotmesh-bench-')) };
  // Detached, the client leads a process group that its servers join. Its stdout goes to stderr, clear of the results.
  const [execPath, ...execArgv] = [...wrapper, process.execPath, ...process.execArgv];
  const client = fork(new URL('client.js', import.meta.url), [JSON.stringify(order)], {
    execPath,
    execArgv,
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
