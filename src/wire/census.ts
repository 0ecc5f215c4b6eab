import type { Search } from '../app/manifest.ts';

export interface Census {
  /** The slots that were searched to their end. */
  readonly slots: readonly number[];
  /** By the index of a search: a phrase for the first thing that it found. */
  readonly found: ReadonlyMap<number, string>;
}

/** Answered by any node, for holders of the secret only. */
export interface CensusCalls {
  /** Searches those of the slots that the node serves, for a second or so. It needs no code, and waits for no batch. */
  census(args: { searches: readonly Search[]; slots: readonly number[] }): Promise<Census>;
}
