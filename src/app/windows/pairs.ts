import { appendTo, deleteList, itemsOf } from './chunks.ts';
import { isClosed, noteClosed } from './closed.ts';
import { addToHeap, removeLeast } from './heap.ts';
import { type Layout, type Ledger, noSpans, type Span } from './ledger.ts';

export type Side = 0 | 1;

/** The events of one `withinMs` of time. */
interface Bucket {
  /** The earliest time among those that still wait for partners. Infinite once all are on their way out. */
  firstMs: number;
  /** Of each side, with those that are gone. */
  readonly counts: [number, number];
  left: number;
}

/** One that is gone keeps its place, without its payload. */
type Kept = [time: number, payload: unknown, mark: Mark];

const Mark = { waiting: 0, matched: 1, gone: 2 } as const;
type Mark = (typeof Mark)[keyof typeof Mark];

export interface Sided {
  readonly side: Side;
  readonly time: number;
  readonly payload: unknown;
}

/** A bucket is gone through at most this often to drop events, however many it holds. */
const stepsPerBucket = 16;

const sides = [0, 1] as const;

/** A join's events, kept while a partner can come. What it closes is the span in which those events' times lie. */
export class Pairs implements Layout {
  readonly signature: string;
  readonly hasSides = true;
  readonly #withinMs: number;
  readonly #bucketMs: number;
  readonly #stepMs: number;

  constructor(withinMs: number) {
    this.signature = `withinMs ${withinMs}`;
    this.#withinMs = withinMs;
    this.#bucketMs = withinMs + 1;
    this.#stepMs = Math.ceil(this.#bucketMs / stepsPerBucket);
  }

  firstEnd(time: number): number {
    return time + this.#withinMs + 1;
  }

  firstStart(time: number): number {
    return Math.floor(time / this.#stepMs) * this.#stepMs;
  }

  missed(ledger: Ledger, time: number): readonly Span[] {
    return isClosed(ledger, time) ? [{ start: time, end: time + 1 }] : noSpans;
  }

  /** Keeps the event, and returns its partners in time order. */
  add(ledger: Ledger, { side, time, payload }: Sided): Sided[] {
    const other = (1 - side) as Side;
    const partners: Sided[] = [];
    for (
      let number = this.#numberOf(time - this.#withinMs);
      number <= this.#numberOf(time + this.#withinMs);
      number++
    ) {
      for (const kept of keptIn(ledger, number, other)) {
        if (kept[2] === Mark.gone || Math.abs(kept[0] - time) > this.#withinMs) continue;
        kept[2] = Mark.matched;
        partners.push({ side: other, time: kept[0], payload: kept[1] });
      }
    }
    const number = this.#numberOf(time);
    const bucket: Bucket = bucketOf(ledger, number) ?? { firstMs: Infinity, counts: [0, 0], left: 0 };
    if (bucket.firstMs === Infinity) addToHeap(ledger.order, number);
    ledger.entries.set(number, bucket);
    bucket.firstMs = Math.min(bucket.firstMs, time);
    bucket.left++;
    const kept: Kept = [time, payload, partners.length > 0 ? Mark.matched : Mark.waiting];
    appendTo(ledger, listName(number, side), bucket.counts[side]++, kept);
    ledger.firstMs = Math.min(ledger.firstMs, this.firstStart(time));
    ledger.nextEndMs = Math.min(ledger.nextEndMs, this.firstEnd(time));
    return partners.sort((a, b) => a.time - b.time);
  }

  takeFirst(ledger: Ledger, untilMs: number): Span | undefined {
    const { order } = ledger;
    if (order.length === 0 || ledger.nextEndMs > untilMs) return undefined;
    const number = order.at(0)!;
    const bucket = bucketOf(ledger, number)!;
    const start = bucket.firstMs;
    let last = start;
    bucket.firstMs = Infinity;
    for (const [time] of sides.flatMap((side) => keptIn(ledger, number, side))) {
      if (time < start) continue;
      if (this.firstEnd(time) <= untilMs) last = Math.max(last, time);
      else bucket.firstMs = Math.min(bucket.firstMs, time);
    }
    noteClosed(ledger, start - this.#withinMs, this.firstEnd(last));
    const isOver = bucket.firstMs === Infinity;
    if (isOver) removeLeast(order);
    const next = order.length > 0 ? bucketOf(ledger, order.at(0)!)!.firstMs : Infinity;
    ledger.firstMs = this.firstStart(next);
    ledger.nextEndMs = this.firstEnd(isOver ? next : Math.max(next, start + this.#stepMs));
    return { start, end: this.firstEnd(last) };
  }

  /** Drops the events that were taken. Returns those of them that had no partner, in time order. */
  remove(ledger: Ledger, { start, end }: Span): Sided[] {
    const number = this.#numberOf(start);
    const bucket = bucketOf(ledger, number);
    if (!bucket) return [];
    const unmatched: Sided[] = [];
    for (const side of sides) {
      for (const kept of keptIn(ledger, number, side)) {
        const [time, payload, mark] = kept;
        if (mark === Mark.gone || time < start || this.firstEnd(time) > end) continue;
        if (mark === Mark.waiting) unmatched.push({ side, time, payload });
        kept.splice(1, 2, null, Mark.gone);
        bucket.left--;
      }
    }
    if (bucket.left === 0) {
      for (const side of sides) deleteList(ledger, listName(number, side), bucket.counts[side]);
      ledger.entries.delete(number);
    }
    return unmatched.sort((a, b) => a.time - b.time);
  }

  adopt(): void {
    throw new Error('its state is that of another unit with this name');
  }

  view(ledger: Ledger): { left: unknown[]; right: unknown[] } {
    const [left, right] = sides.map((side) =>
      [...ledger.order]
        .flatMap((number) => keptIn(ledger, number, side).filter(([time]) => time >= bucketOf(ledger, number)!.firstMs))
        .sort(([a], [b]) => a - b)
        .map(([, payload]) => payload),
    );
    return { left: left!, right: right! };
  }

  #numberOf(time: number): number {
    return Math.floor(time / this.#bucketMs);
  }
}

const listName = (bucket: number, side: Side): string => `${bucket}${side === 0 ? 'l' : 'r'}`;

function bucketOf({ entries }: Ledger, number: number): Bucket | undefined {
  return entries.get(number) as Bucket | undefined;
}

function keptIn(ledger: Ledger, number: number, side: Side): Kept[] {
  return itemsOf<Kept>(ledger, listName(number, side), bucketOf(ledger, number)?.counts[side] ?? 0);
}
