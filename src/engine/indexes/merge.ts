import { viewOf } from '../../base/bytes.ts';
import type { EntryRange } from '../../wire/index-calls.ts';
import type { SlotIndex } from './slot-index.ts';

/** An entry of one slot. */
export interface Head {
  readonly entries: SlotIndex;
  rank: number;
}

/**
 * The entries of many slots within a range, in order. It costs one search for each slot, and a step of a heap for each
 * entry that is taken. A head is valid until the next is asked for, and nothing may be written meanwhile.
 */
export function* merged(slots: readonly SlotIndex[], range: EntryRange, isDescending: boolean): Generator<Head> {
  const [from, before] = [viewOf(range.from), viewOf(range.before)];
  const step = isDescending ? -1 : 1;
  const hasEntry = ({ entries, rank }: Head): boolean => rank >= 0 && rank < entries.count;
  const precedes = (a: Head, b: Head): boolean => step * a.entries.compareTo(a.rank, b.entries, b.rank) < 0;
  const heap = slots
    .map((entries) => ({ entries, rank: isDescending ? entries.below(before) - 1 : entries.below(from) }))
    .filter(hasEntry);

  function sink(start: number): void {
    const head = heap[start]!;
    let place = start;
    for (let child = 2 * place + 1; child < heap.length; child = 2 * place + 1) {
      if (child + 1 < heap.length && precedes(heap[child + 1]!, heap[child]!)) child++;
      if (!precedes(heap[child]!, head)) break;
      heap[place] = heap[child]!;
      place = child;
    }
    heap[place] = head;
  }

  for (let place = (heap.length >> 1) - 1; place >= 0; place--) sink(place);
  for (let head = heap[0]; head; head = heap[0]) {
    const { entries, rank } = head;
    if (isDescending ? entries.compareWith(rank, from) < 0 : entries.compareWith(rank, before) >= 0) return;
    yield head;
    head.rank += step;
    if (!hasEntry(head)) {
      heap[0] = heap.at(-1)!;
      heap.pop();
    }
    if (heap.length > 0) sink(0);
  }
}
