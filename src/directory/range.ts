import { hashText } from '../base/hash.ts';

/** The hashes from `from` up to, but without, `to`. */
export interface Range {
  readonly from: number;
  readonly to: number;
}

export const everything: Range = { from: 0, to: 2 ** 32 };

export function rangeOf(id: string): Range {
  const from = hashText(id);
  return { from, to: from + 1 };
}

export function covers(outer: Range, inner: Range): boolean {
  return outer.from <= inner.from && inner.to <= outer.to;
}

export function common(a: Range, b: Range): Range {
  return { from: Math.max(a.from, b.from), to: Math.min(a.to, b.to) };
}

/** Of ranges that are sorted and apart: the index of the first that ends after the hash. */
export function indexAt(sorted: readonly Range[], hash: number): number {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]!.to <= hash) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function overlapping<T extends Range>(sorted: readonly T[], { from, to }: Range): T[] {
  const first = indexAt(sorted, from);
  let end = first;
  while (end < sorted.length && sorted[end]!.from < to) end++;
  return sorted.slice(first, end);
}

/** The parts of `whole` that none of the ranges covers. They are sorted, apart, and each overlaps it. */
export function gapsIn(whole: Range, sorted: readonly Range[]): Range[] {
  const gaps: Range[] = [];
  let from = whole.from;
  for (const range of sorted) {
    if (from < range.from) gaps.push({ from, to: range.from });
    from = range.to;
  }
  return from < whole.to ? [...gaps, { from, to: whole.to }] : gaps;
}

/** Cuts a range into the fewest even parts with at most `most` of the hashes each. Equal hashes count as one. */
export function divide(whole: Range, hashes: readonly number[], most: number): Range[] {
  const sorted = [...new Set(hashes)].sort((a, b) => a - b);
  const count = Math.max(1, Math.ceil(sorted.length / most));
  const cut = (at: number): number =>
    at === 0 ? whole.from : at === count ? whole.to : sorted[Math.floor((at * sorted.length) / count)]!;
  return Array.from({ length: count }, (_, at) => ({ from: cut(at), to: cut(at + 1) }));
}
