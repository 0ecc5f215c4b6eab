import type { Clock } from '../base/world.ts';
import type { Trace } from '../wire/entry.ts';
import type { LocalTime } from './event-time/local-time.ts';

/** A count at zero is kept this long, so that two polls of `settled` cannot both miss what it counted between them. */
const keepIdleMs = 120_000;

/** Counts events that are under way. */
export interface Counter {
  add(count: number): void;
}

interface Origin {
  total: number;
  readonly barriers: Map<number, BarrierCount>;
}

class BarrierCount implements Counter {
  count = 0;
  changes = 0;
  /** `changes` when it was last tidied, and since when it has had that value. */
  tidied = { changes: -1, sinceMs: 0 };
  readonly #origin: Origin;
  readonly #onZero: () => void;

  constructor(origin: Origin, onZero: () => void) {
    this.#origin = origin;
    this.#onZero = onZero;
  }

  add(count: number): void {
    this.changes++;
    this.count += count;
    this.#origin.total += count;
    if (this.count === 0) this.#onZero();
  }
}

class CounterPair implements Counter {
  readonly one: Counter;
  readonly other: Counter;

  constructor(one: Counter, other: Counter) {
    this.one = one;
    this.other = other;
  }

  add(count: number): void {
    this.one.add(count);
    this.other.add(count);
  }
}

/** What each client has under way on this node, in the outbox and the mailboxes. `settled` and fairness rest on it. */
export class InFlightCounts {
  /** Called whenever some count comes to zero. */
  readonly listeners = new Set<() => void>();

  readonly #clock: Clock;
  readonly #localTime: LocalTime;
  readonly #origins = new Map<string, Origin>();
  #lastPair: CounterPair | undefined;
  /** With the last sender that the journal and its write batches keep, this saves a tenth of a second hop's CPU. */
  #last: { readonly origin: string; readonly barrier: number; readonly count: BarrierCount } | undefined;

  constructor(clock: Clock, localTime: LocalTime) {
    this.#localTime = localTime;
    this.#clock = clock;
  }

  /** Count an event on it at once: it may be forgotten while it is at zero. */
  of(trace: Trace, event: string, mayWait = false): Counter {
    const [byBarrier, byRound] = [this.#barrierOf(trace), this.#localTime.counterOf(event, trace.round, mayWait)];
    if (!byRound) return byBarrier;
    if (this.#lastPair?.one !== byBarrier || this.#lastPair.other !== byRound)
      this.#lastPair = new CounterPair(byBarrier, byRound);
    return this.#lastPair;
  }

  #barrierOf({ origin, barrier }: Trace): Counter {
    if (this.#last?.origin === origin && this.#last.barrier === barrier) return this.#last.count;
    const known: Origin = this.#origins.get(origin) ?? { total: 0, barriers: new Map() };
    const count = known.barriers.get(barrier) ?? new BarrierCount(known, this.#onZero);
    known.barriers.set(barrier, count);
    this.#origins.set(origin, known);
    this.#last = { origin, barrier, count };
    return count;
  }

  totalOf(origin: string): number {
    return this.#origins.get(origin)?.total ?? 0;
  }

  /** The origins with the most under way, of those with at least `min`. */
  heaviest(count: number, min: number): string[] {
    const heavy = [...this.#origins].filter(([, { total }]) => total >= min);
    return heavy
      .sort(([, a], [, b]) => b.total - a.total)
      .slice(0, count)
      .map(([origin]) => origin);
  }

  /** Of the client's events up to this barrier: how many are under way, and a number that changes with all that they do. */
  upTo(client: string, lastBarrier: number): { count: number; changes: number } {
    const sum = { count: 0, changes: 0 };
    for (const [barrier, { count, changes }] of this.#origins.get(client)?.barriers ?? []) {
      if (barrier > lastBarrier) continue;
      sum.count += count;
      sum.changes += changes;
    }
    return sum;
  }

  /** Resolves once nothing of this origin is under way here. */
  idle(origin: string): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (this.totalOf(origin) > 0) return;
        this.listeners.delete(check);
        resolve();
      };
      this.listeners.add(check);
      check();
    });
  }

  tidy(): void {
    const nowMs = this.#clock.now();
    this.#last = undefined;
    for (const [client, { barriers }] of this.#origins) {
      for (const [barrier, count] of barriers) {
        if (count.changes !== count.tidied.changes) count.tidied = { changes: count.changes, sinceMs: nowMs };
        else if (count.count === 0 && nowMs - count.tidied.sinceMs > keepIdleMs) barriers.delete(barrier);
      }
      if (barriers.size === 0) this.#origins.delete(client);
    }
  }

  readonly #onZero = (): void => {
    for (const listener of this.listeners) listener();
  };
}
