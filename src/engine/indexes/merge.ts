import { viewOf } from '../../base/bytes.ts';
import type { EntryRange } from '../../wire/index-calls.ts';
import type { SlotIndex } from './slot-index.ts';

/** An entry of one slot. */
export interface Head {
  readonly entries: SlotIndex;
  rank: number;
  text: string;
}

/**
 * The entries of many slots within a range, in order. It costs one search for each slot, and a step of a heap for each
 * entry that is taken. A head is valid until the next is asked for, and nothing may be written meanwhile.
 */
export function* merged(slots: readonly SlotIndex[], range: EntryRange, isDescending: boolean): Generator<Head> {
  const bound = viewOf(isDescending ? range.before : range.from);
  const end = (isDescending ? range.from : range.before).toString('latin1');
  const step = isDescending ? -1 : 1;
  const hasEntry = (entries: SlotIndex, rank: number): boolean => rank >= 0 && rank < entries.count;
  const precedes = (a: Head, b: Head): boolean => (isDescending ? a.text > b.text : a.text < b.text);
  const heap: Head[] = [];
  for (const entries of slots) {
    const rank = entries.below(bound) - (isDescending ? 1 : 0);
    if (hasEntry(entries, rank)) heap.push({ entries, rank, text: entries.textAt(rank) });
  }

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
    if (isDescending ? head.text < end : head.text >= end) return;
    yield head;
    head.rank += step;
    if (hasEntry(head.entries, head.rank)) head.text = head.entries.textAt(head.rank);
    else {
      heap[0] = heap.at(-1)!;
      heap.pop();
    }
    if (heap.length > 0) sink(0);
  }
}
