import type { Servers } from '../harness/servers.ts';

export interface Sizes {
  readonly keys: number;
  /** Of a timed run. */
  readonly seconds: number;
  readonly kills: number;
  readonly minutes: number;
  /** Of the features. All by default. */
  readonly cases?: readonly string[];
}

/** By measure, whose name ends with its unit: one figure, or one for each round or sample. `ROW: COLUMN` makes a table. */
export type Figures = Record<string, number | readonly number[]>;

/** Something that happens to a Slotmesh cluster with default settings. It throws if a call fails or a total is wrong. */
export interface Scenario {
  /** What `--only` and the tables call it. */
  readonly name: string;
  /** Runs only when it is asked for by name. */
  readonly isLong?: boolean;
  run(servers: Servers, sizes: Sizes): Promise<Figures>;
}

export const megabyte = 1024 * 1024;

export async function msOf(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return performance.now() - startMs;
}
