import type { Alarm, UnitClock } from '../../app/windows/event-time.ts';
import type { PollAnswer } from '../../wire/event-time.ts';
import { type Due, DueHeap } from './due-heap.ts';

/** What `Timers` keeps of a timer that goes by its unit's clock. */
export interface Pending extends Due {
  alarm: (Alarm & { readonly unit: string; isPastAt: boolean }) | undefined;
}

/** One unit's. Each waits first for the clock's `atMs`, and then for its `untilMs`. */
interface Queues<Item extends Due> {
  readonly byAt: DueHeap<Item>;
  readonly byEnd: DueHeap<Item>;
  /** Also of those that have fired and not yet run. */
  readonly starts: Tally;
  readonly ends: Tally;
}

/** Numbers that come and go, and the least of them. Windows share their bounds, so there are few different ones. */
class Tally {
  readonly #counts = new Map<number, number>();
  /** Unless it has to be looked for. */
  #least: number | undefined = Infinity;

  get isEmpty(): boolean {
    return this.#counts.size === 0;
  }

  get least(): number {
    if (this.#least !== undefined) return this.#least;
    let least = Infinity;
    for (const number of this.#counts.keys()) least = Math.min(least, number);
    this.#least = least;
    return least;
  }

  add(number: number): void {
    this.#counts.set(number, (this.#counts.get(number) ?? 0) + 1);
    if (this.#least !== undefined) this.#least = Math.min(this.#least, number);
  }

  remove(number: number): void {
    const left = this.#counts.get(number)! - 1;
    if (left > 0) this.#counts.set(number, left);
    else this.#counts.delete(number);
    if (left === 0 && number === this.#least) this.#least = undefined;
  }
}

/** Moved from one queue to the other at one go. A million at once would hold the node up. */
const movesMax = 2048;

/** The order in which timers of event time come due. */
export class Alarms<Item extends Pending> {
  readonly #clockOf: (unit: string) => UnitClock;
  readonly #byUnit = new Map<string, Queues<Item>>();

  constructor(clockOf: (unit: string) => UnitClock) {
    this.#clockOf = clockOf;
  }

  /** Whether `takeDue` has work to do. */
  get isDue(): boolean {
    if (this.#byUnit.size === 0) return false;
    for (const [unit, { byAt, byEnd }] of this.#byUnit) {
      const { atMs, untilMs } = this.#clockOf(unit);
      if ((byAt.first && byAt.first.dueMs <= atMs) || (byEnd.first && byEnd.first.dueMs <= untilMs)) return true;
    }
    return false;
  }

  /** It counts from now on, and can come due once it is queued. */
  add({ alarm }: Item): void {
    const { unit, startMs, endMs } = alarm!;
    const queues = this.#byUnit.get(unit) ?? {
      byAt: new DueHeap(),
      byEnd: new DueHeap(),
      starts: new Tally(),
      ends: new Tally(),
    };
    this.#byUnit.set(unit, queues);
    queues.starts.add(startMs);
    queues.ends.add(coarse(endMs, startMs));
  }

  queue(item: Item): void {
    item.alarm!.isPastAt = false;
    item.dueMs = item.alarm!.atMs;
    this.#byUnit.get(item.alarm!.unit)!.byAt.settle(item);
  }

  remove(item: Item): void {
    const { unit, startMs, endMs, isPastAt } = item.alarm!;
    const queues = this.#byUnit.get(unit)!;
    (isPastAt ? queues.byEnd : queues.byAt).remove(item);
    queues.starts.remove(startMs);
    queues.ends.remove(coarse(endMs, startMs));
    if (queues.starts.isEmpty) this.#byUnit.delete(unit);
  }

  takeDue(): Item | undefined {
    for (const [unit, { byAt, byEnd }] of this.#byUnit) {
      const { atMs, untilMs } = this.#clockOf(unit);
      const ended = byEnd.first;
      if (ended && ended.dueMs <= untilMs) {
        byEnd.remove(ended);
        return ended;
      }
      for (let left = movesMax, item = byAt.first; left > 0 && item && item.dueMs <= atMs; left--, item = byAt.first) {
        byAt.remove(item);
        if (item.alarm!.endMs <= untilMs) return item;
        item.alarm!.isPastAt = true;
        item.dueMs = item.alarm!.endMs;
        byEnd.settle(item);
      }
    }
    return undefined;
  }

  summary(): PollAnswer['alarms'] {
    return new Map(
      [...this.#byUnit].map(([unit, { starts, ends, byAt }]) => [
        unit,
        { startMs: starts.least, endMs: ends.least, nextAtMs: byAt.first?.dueMs ?? Infinity },
      ]),
    );
  }
}

/** An end, rounded down by a sixteenth of its span at most, since gap windows and joins each have their own. */
function coarse(endMs: number, startMs: number): number {
  const stepMs = 2 ** Math.floor(Math.log2(Math.max(1, (endMs - startMs) / 16)));
  return startMs + Math.floor((endMs - startMs) / stepMs) * stepMs;
}
