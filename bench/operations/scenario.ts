import type { Pace } from '../harness/driver.ts';
import type { Servers } from '../harness/servers.ts';

export interface Sizes {
  /** Each scenario has its own default. */
  readonly keys?: number | undefined;
  /** Of a timed run. */
  readonly seconds: number;
  /** Of `nodes`; by default all. */
  readonly layouts?: readonly string[] | undefined;
  /** Of `large-idle` and `large-changes`. */
  readonly nodes: number;
  /** Of `large-changes`; by default every node. */
  readonly restarts?: number | undefined;
  readonly kills: number;
  readonly minutes: number;
  /** Of the backlogs of `fairness`; 1 is their full size. */
  readonly scale: number;
}

/** By measure, whose name ends with its unit: one figure, or one for each round or sample. `ROW: COLUMN` makes a table. */
export type Figures = Record<string, number | readonly number[]>;

/** Something that happens to a Slotmesh cluster with default settings. It throws if a call fails or a total is wrong. */
export interface Scenario {
  /** What `--only` and the tables call it. */
  readonly name: string;
  run(servers: Servers, sizes: Sizes): Promise<Figures>;
}

/** The default of the scenarios that are about size. */
export const largeKeys = 1_000_000;

/** The memory for state that a node takes where its limit is 512 MB. */
export const smallMemoryFlags = ['--state-memory-mb', 160];

export function paceFigures(row: string, { perSecond, cpuMicros }: Pace): Figures {
  return { [`${row}: events/s`]: perSecond, [`${row}: CPU µs`]: cpuMicros };
}

export async function msOf(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return performance.now() - startMs;
}
