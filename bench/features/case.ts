import type { Pace } from '../harness/driver.ts';
import type { Interface } from '../interfaces/interface.ts';
import type { Stage } from './stage.ts';

export interface Measured extends Pace {
  readonly p50Ms?: number | undefined;
  readonly p99Ms?: number | undefined;
}

/**
 * What a case leaves in one copy of the memory for state, where that is more than a counter for each key. The figures
 * are from the rows of snapshots before and after it.
 */
export interface Residue {
  /** For each of `--keys`, even if the case uses fewer. */
  readonly bytesPerKey?: number;
  readonly bytesPerEvent?: number;
}

/** What is sent or read, whatever the interface. What the app does with it is in the unit of the same name. */
export interface Case {
  /** What `--cases` and the table call it. */
  readonly name: string;
  readonly residue?: Residue | undefined;
  /** Whether the pair makes sense. */
  fits(through: Interface): boolean;
  /** Afterwards the case's unit must hold the totals of the stage's load. */
  run(stage: Stage): Promise<Measured>;
}
