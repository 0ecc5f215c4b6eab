import type { Clock } from '../base/world.ts';
import type { Tally } from '../container/surroundings.ts';
import type { Trace } from '../wire/entry.ts';

/** A tally at zero is kept this long, so that two polls of `settled` cannot both miss what it counted between them. */
const keepIdleMs = 120_000;

class Count implements Tally {
  count = 0;
  changes = 0;
  /** `changes` when it was last tidied, and since when it has had that value. */
  tidied = { changes: -1, sinceMs: 0 };
  readonly #onZero: () => void;

  constructor(onZero: () => void) {
    this.#onZero = onZero;
  }

  add(count: number): void {
    this.changes++;
    this.count += count;
    if (this.count === 0) this.#onZero();
  }
}

/** What each client has under way on this node, in outboxes and mailboxes. `settled` rests on it. */
export class Tallies {
  /** Called whenever some tally comes to zero. */
  readonly listeners = new Set<() => void>();

  readonly #clock: Clock;
  readonly #byClient = new Map<string, Map<number, Count>>();
  #last: { readonly origin: string; readonly era: number; readonly count: Count } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ origin, era }: Trace): Tally {
    if (this.#last?.origin === origin && this.#last.era === era) return this.#last.count;
    const eras = this.#byClient.get(origin) ?? new Map<number, Count>();
    const count = eras.get(era) ?? new Count(this.#onZero);
    this.#byClient.set(origin, eras.set(era, count));
    this.#last = { origin, era, count };
    return count;
  }

  /** A number that changes with all that the client's events up to this era do; `undefined` while any is under way. */
  stamp(client: string, lastEra: number): number | undefined {
    let stamp = 0;
    for (const [era, { count, changes }] of this.#byClient.get(client) ?? []) {
      if (era > lastEra) continue;
      if (count > 0) return undefined;
      stamp += changes;
    }
    return stamp;
  }

  /** Resolves once nothing of this origin is under way here. */
  idle(origin: string): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (this.stamp(origin, Infinity) === undefined) return;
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
    for (const [client, eras] of this.#byClient) {
      for (const [era, count] of eras) {
        if (count.changes !== count.tidied.changes) count.tidied = { changes: count.changes, sinceMs: nowMs };
        else if (count.count === 0 && nowMs - count.tidied.sinceMs > keepIdleMs) eras.delete(era);
      }
      if (eras.size === 0) this.#byClient.delete(client);
    }
  }

  readonly #onZero = (): void => {
    for (const listener of this.listeners) listener();
  };
}
