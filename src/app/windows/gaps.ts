import type { Defaults } from '../defaults.ts';
import { appendTo, deleteList, itemsOf } from './chunks.ts';
import { isClosed, noteClosed } from './closed.ts';
import { addToHeap, removeLeast } from './heap.ts';
import { type Ledger, noSpans, type Pane, type Span, type Timed, type WindowLayout } from './ledger.ts';

/** The events of one gap's length of time. They are less than a gap apart, so they are all in one window. */
interface Bucket {
  firstMs: number;
  lastMs: number;
  count: number;
}

type Kept = [name: string, time: number, payload: unknown];

/**
 * Gap windows. An event may yet come between two others or join two windows, so events are kept until their window
 * closes. A window is a run of neighbouring buckets, so joining two moves nothing.
 */
export class GapWindows implements WindowLayout {
  readonly signature: string;
  readonly keepsEvents = true;
  readonly #gapMs: number;
  readonly defaults: Defaults;

  constructor(gapMs: number, defaults: Defaults) {
    this.signature = `gap ${gapMs}`;
    this.#gapMs = gapMs;
    this.defaults = defaults;
  }

  firstEnd(time: number): number {
    return time + this.#gapMs;
  }

  firstStart(time: number): number {
    return time;
  }

  missed(ledger: Ledger, time: number): readonly Span[] {
    return isClosed(ledger, time) ? [{ start: time, end: time + 1 }] : noSpans;
  }

  add(ledger: Ledger, { name, time, payload }: Timed, missed: readonly Span[]): Pane[] {
    if (missed.length > 0) return [];
    const { entries, order } = ledger;
    const number = this.#numberOf(time);
    let bucket = bucketOf(ledger, number);
    if (!bucket) {
      bucket = { firstMs: time, lastMs: time, count: 0 };
      entries.set(number, bucket);
      if (number < (order.at(0) ?? Infinity)) {
        ledger.reach = number;
        ledger.firstMs = number * this.#gapMs;
        ledger.nextEndMs = time + this.#gapMs;
      }
      addToHeap(order, number);
    }
    bucket.firstMs = Math.min(bucket.firstMs, time);
    bucket.lastMs = Math.max(bucket.lastMs, time);
    appendTo(ledger, String(number), bucket.count++, [name, time, payload] satisfies Kept);
    return [];
  }

  takeFirst(ledger: Ledger, untilMs: number): Span | undefined {
    const { order } = ledger;
    if (order.length === 0 || ledger.nextEndMs > untilMs) return undefined;
    const end = this.#stretch(ledger);
    if (end > untilMs) return undefined;
    const start = bucketOf(ledger, order.at(0)!)!.firstMs;
    while (order.length > 0 && order.at(0)! <= ledger.reach) removeLeast(order);
    // An event up to a gap before it would have been its first.
    noteClosed(ledger, start - this.#gapMs + 1, end);
    ledger.nextEndMs = Infinity;
    this.#findFirst(ledger);
    if (order.length > 0) {
      ledger.reach = order.at(0)!;
      this.#stretch(ledger);
    }
    return { start, end };
  }

  remove(ledger: Ledger, { start, end }: Span): [Pane, Timed[]] | undefined {
    const { entries } = ledger;
    const events: Timed[] = [];
    for (let number = this.#numberOf(start); ; number++) {
      const bucket = bucketOf(ledger, number);
      if (!bucket || bucket.firstMs >= end) break;
      entries.delete(number);
      for (const [name, time, payload] of itemsOf<Kept>(ledger, String(number), bucket.count))
        events.push({ name, time, payload });
      deleteList(ledger, String(number), bucket.count);
    }
    if (events.length === 0) return undefined;
    return [{ start, end, state: this.defaults.make() }, events.sort((a, b) => a.time - b.time)];
  }

  adopt(ledger: Ledger): void {
    this.#findFirst(ledger);
    ledger.closedToMs = ledger.lastEndMs;
  }

  /** They have no state until they close. */
  view(ledger: Ledger): (Span & { events: number })[] {
    const windows: { start: number; end: number; events: number }[] = [];
    for (const number of [...ledger.order].sort((a, b) => a - b)) {
      const { firstMs, lastMs, count } = bucketOf(ledger, number)!;
      if (firstMs >= (windows.at(-1)?.end ?? -Infinity)) windows.push({ start: firstMs, end: 0, events: 0 });
      windows.at(-1)!.end = lastMs + this.#gapMs;
      windows.at(-1)!.events += count;
    }
    return windows;
  }

  #findFirst(ledger: Ledger): void {
    ledger.firstMs = (ledger.order.at(0) ?? Infinity) * this.#gapMs;
  }

  /** Follows the first window as far as it goes now, and returns its end. */
  #stretch(ledger: Ledger): number {
    for (;;) {
      ledger.nextEndMs = bucketOf(ledger, ledger.reach)!.lastMs + this.#gapMs;
      const next = bucketOf(ledger, ledger.reach + 1);
      if (!next || next.firstMs >= ledger.nextEndMs) return ledger.nextEndMs;
      ledger.reach++;
    }
  }

  #numberOf(time: number): number {
    return Math.floor(time / this.#gapMs);
  }
}

function bucketOf({ entries }: Ledger, number: number): Bucket | undefined {
  return entries.get(number) as Bucket | undefined;
}
