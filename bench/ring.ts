import { hashText } from '../src/base/hash.ts';

/** A place on a Chord ring. The id itself parts two ids with one hash, which a large network does have. */
export interface Position {
  readonly hash: number;
  readonly id: string;
}

export function positionOf(id: string): Position {
  return { hash: hashText(id), id };
}

export function byPosition(a: Position, b: Position): number {
  return a.hash - b.hash || (a.id < b.id ? -1 : a.id > b.id ? 1 : 0);
}

/** How many of the sorted positions lie before the target: the index of its successor. */
export function rankOf(sorted: readonly Position[], target: Position): number {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (byPosition(sorted[middle]!, target) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
