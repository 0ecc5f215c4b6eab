import { limits } from '../../base/limits.ts';
import { addToHeap, removeLeast } from './heap.ts';
import type { Layout, Pane, Span, Timed, WindowStates } from './ledger.ts';

/** The events of one gap's length of time. They are less than a gap apart, so they are all in one window. */
interface Bucket {
  firstMs: number;
  lastMs: number;
  count: number;
}

type Chunk = [name: string, time: number, payload: unknown][];

/** As many events as surely fit in one entry. */
const chunkEvents = limits.stateBytes / limits.eventBytes - 1;

/**
 * Gap windows. An event may yet come between two others or join two windows, so events are kept until their window
 * closes. A window is a run of neighbouring buckets, so joining two moves nothing.
 */
export class GapWindows implements Layout {
  readonly #gapMs: number;
  readonly #newState: () => unknown;

  constructor(gapMs: number, newState: () => unknown) {
    this.#gapMs = gapMs;
    this.#newState = newState;
  }

  missedEnd(ledger: WindowStates, time: number, horizonMs: number): number | undefined {
    const isInTime = time >= ledger.lastEndMs && (time + this.#gapMs > horizonMs || this.#joinsAny(ledger, time));
    // Whichever window it belongs to ends after it.
    return isInTime ? undefined : time + 1;
  }

  add(ledger: WindowStates, { name, time, payload }: Timed): Pane[] {
    const { entries, order } = ledger;
    const number = this.#numberOf(time);
    let bucket = bucketOf(ledger, number);
    if (!bucket) {
      bucket = { firstMs: time, lastMs: time, count: 0 };
      entries.set(number, bucket);
      if (number < (order.at(0) ?? Infinity)) {
        ledger.reach = number;
        ledger.nextEndMs = time + this.#gapMs;
      }
      addToHeap(order, number);
    }
    bucket.firstMs = Math.min(bucket.firstMs, time);
    bucket.lastMs = Math.max(bucket.lastMs, time);
    const chunk = chunkName(number, bucket.count++);
    if (!entries.has(chunk)) entries.set(chunk, []);
    (entries.get(chunk) as Chunk).push([name, time, payload]);
    return [];
  }

  takeFirst(ledger: WindowStates, untilMs: number): Span | undefined {
    const { order } = ledger;
    if (order.length === 0 || ledger.nextEndMs > untilMs) return undefined;
    const end = this.#stretch(ledger);
    if (end > untilMs) return undefined;
    const start = bucketOf(ledger, order.at(0)!)!.firstMs;
    while (order.length > 0 && order.at(0)! <= ledger.reach) removeLeast(order);
    ledger.nextEndMs = Infinity;
    if (order.length > 0) {
      ledger.reach = order.at(0)!;
      this.#stretch(ledger);
    }
    return { start, end };
  }

  remove(ledger: WindowStates, { start, end }: Span): [Pane, Timed[]] | undefined {
    const { entries } = ledger;
    const events: Timed[] = [];
    for (let number = this.#numberOf(start); ; number++) {
      const bucket = bucketOf(ledger, number);
      if (!bucket || bucket.firstMs >= end) break;
      entries.delete(number);
      for (let index = 0; index < bucket.count; index += chunkEvents) {
        const chunk = chunkName(number, index);
        for (const [name, time, payload] of entries.get(chunk) as Chunk) events.push({ name, time, payload });
        entries.delete(chunk);
      }
    }
    if (events.length === 0) return undefined;
    return [{ start, end, state: this.#newState() }, events.sort((a, b) => a.time - b.time)];
  }

  /** Follows the first window as far as it goes now, and returns its end. */
  #stretch(ledger: WindowStates): number {
    for (;;) {
      ledger.nextEndMs = bucketOf(ledger, ledger.reach)!.lastMs + this.#gapMs;
      const next = bucketOf(ledger, ledger.reach + 1);
      if (!next || next.firstMs >= ledger.nextEndMs) return ledger.nextEndMs;
      ledger.reach++;
    }
  }

  #joinsAny(ledger: WindowStates, time: number): boolean {
    return [-1, 0, 1].some((offset) => {
      const bucket = bucketOf(ledger, this.#numberOf(time) + offset);
      return bucket && time > bucket.firstMs - this.#gapMs && time < bucket.lastMs + this.#gapMs;
    });
  }

  #numberOf(time: number): number {
    return Math.floor(time / this.#gapMs);
  }
}

function bucketOf({ entries }: WindowStates, number: number): Bucket | undefined {
  return entries.get(number) as Bucket | undefined;
}

function chunkName(bucket: number, index: number): string {
  return `${bucket}:${Math.floor(index / chunkEvents)}`;
}
