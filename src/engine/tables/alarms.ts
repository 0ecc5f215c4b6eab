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
  /** How many have each `startMs`, also of those that have fired and not yet run. */
  readonly starts: Map<number, number>;
  /** The least of those, unless it has to be looked for. */
  startMs: number | undefined;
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
    const { unit, startMs } = alarm!;
    const queues = this.#byUnit.get(unit) ?? { byAt: new DueHeap(), byEnd: new DueHeap(), starts: new Map(), startMs };
    this.#byUnit.set(unit, queues);
    queues.starts.set(startMs, (queues.starts.get(startMs) ?? 0) + 1);
    if (queues.startMs !== undefined) queues.startMs = Math.min(queues.startMs, startMs);
  }

  queue(item: Item): void {
    item.alarm!.isPastAt = false;
    item.dueMs = item.alarm!.atMs;
    this.#byUnit.get(item.alarm!.unit)!.byAt.settle(item);
  }

  remove(item: Item): void {
    const { unit, startMs, isPastAt } = item.alarm!;
    const queues = this.#byUnit.get(unit)!;
    const left = queues.starts.get(startMs)! - 1;
    (isPastAt ? queues.byEnd : queues.byAt).remove(item);
    if (left > 0) queues.starts.set(startMs, left);
    else queues.starts.delete(startMs);
    if (left === 0 && startMs === queues.startMs) queues.startMs = undefined;
    if (queues.starts.size === 0) this.#byUnit.delete(unit);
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
    const summary = new Map<string, { startMs: number; nextAtMs: number }>();
    for (const [unit, queues] of this.#byUnit) {
      if (queues.startMs === undefined) {
        queues.startMs = Infinity;
        for (const startMs of queues.starts.keys()) queues.startMs = Math.min(queues.startMs, startMs);
      }
      summary.set(unit, { startMs: queues.startMs, nextAtMs: queues.byAt.first?.dueMs ?? Infinity });
    }
    return summary;
  }
}
