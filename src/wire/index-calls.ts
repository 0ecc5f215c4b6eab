// Queries of an index. A client makes one call to each owner, for all its slots, and merges the answers.
import type { Failure } from '../base/errors.ts';

/** The entries from `from` up to, and without, `before`. */
export interface EntryRange {
  readonly from: Buffer;
  readonly before: Buffer;
}

export interface IndexQuery extends EntryRange {
  readonly unit: string;
  readonly index: string;
  readonly slots: readonly number[];
}

export interface Coverage {
  /** The slots that the answer leaves out: they have moved, or are still being read. */
  readonly missing: readonly number[];
  /** Of the code whose index answered. */
  readonly switches: number;
}

/** The state is written by `Writer.value`, or cannot be shown. Only a row that makes the page is decoded, or fails it. */
export type IndexRow = readonly [entry: Buffer, key: string, state: Buffer | Failure];

/** The first rows of a range. */
export interface IndexPage {
  readonly rows: readonly IndexRow[];
  /** Whether it stopped at a limit. It then has a row, and tells nothing of what follows its last. */
  readonly isCut: boolean;
}

export interface IndexCalls {
  select(args: IndexQuery & { isDescending: boolean; limit: number }): Promise<IndexPage & Coverage>;
  count(args: IndexQuery): Promise<{ count: number } & Coverage>;
}

/** What a node has to tell of one index. */
export interface IndexTrouble {
  readonly unit: string;
  readonly index: string;
  /** Slots that have yet to be read, and those whose entries did not fit in memory. */
  readonly unbuilt: number;
  readonly evicted: number;
  /** The keys that a failure leaves out, with one of them. There may be more unless `isExact`. */
  readonly failed?: { readonly keys: number; readonly isExact: boolean; readonly key: string; readonly cause: string };
}

/** One page of the rows of all those pages, as far as none of them may have left a row out. */
export function mergePages(pages: readonly IndexPage[], isDescending: boolean, limit: number): IndexPage {
  const sign = isDescending ? -1 : 1;
  const all = pages.flatMap(({ rows }) => rows).sort(([a], [b]) => sign * a.compare(b));
  const ends = new Set(pages.filter(({ isCut }) => isCut).map(({ rows }) => rows.at(-1)));
  const known = ends.size > 0 ? all.findIndex((row) => ends.has(row)) + 1 : all.length;
  return { rows: all.slice(0, Math.min(known, limit)), isCut: ends.size > 0 || known >= limit };
}
