import type { Clock } from '../base/world.ts';
import { type Periods, tickMs } from './periods.ts';

/**
 * One keeper's picture of who is alive and whose lease may still run, by incarnation. It starts empty and is built
 * from renewals alone, each stamped with the keeper's own monotonic clock.
 */
export class FailureDetector {
  readonly #clock: Clock;
  readonly #heardMs = new Map<string, number>();
  readonly #quietEndsMs = new Map<string, number>();
  /** When every lease of earlier keepers is over. */
  readonly #inheritedEndsMs: number;
  /** When the latest renewal of the keeper's own lease that succeeded was begun. */
  #confirmedMs = Number.NEGATIVE_INFINITY;
  #listenedMs = 0;
  #tickedMs: number;

  /** Made once the register is taken, with the slowest periods that an earlier keeper can have used. */
  constructor(clock: Clock, inherited: Periods) {
    this.#clock = clock;
    this.#tickedMs = clock.now();
    this.#inheritedEndsMs = clock.now() + inherited.quietMs;
  }

  /** How long the keeper has listened. Time that it spent paused or cut off is left out: that is nobody's silence. */
  get listenedMs(): number {
    return this.#listenedMs + Math.min(this.#clock.now() - this.#tickedMs, 1.5 * tickMs);
  }

  tick(periods: Periods): void {
    if (this.holdsLease(periods)) this.#listenedMs = this.listenedMs;
    this.#tickedMs = this.#clock.now();
  }

  confirm(begunMs: number): void {
    this.#confirmedMs = Math.max(this.#confirmedMs, begunMs);
  }

  holdsLease({ keeperLeaseMs }: Periods): boolean {
    return this.#clock.now() - this.#confirmedMs < keeperLeaseMs;
  }

  hear(incarnation: string): void {
    this.#heardMs.set(incarnation, this.listenedMs);
  }

  /** In `listenedMs`. */
  heardMs(incarnation: string): number | undefined {
    return this.#heardMs.get(incarnation);
  }

  /**
   * The length of a lease granted now. It is cut by the age of the keeper's own, so it ends within one lease of a
   * moment when nobody had taken over. A successor therefore has only one quiet period to wait.
   */
  grant(incarnation: string, { leaseMs, quietMs }: Periods): number {
    this.#quietEndsMs.set(incarnation, Math.max(this.quietEndsMs(incarnation), this.#confirmedMs + quietMs));
    return this.#confirmedMs + leaseMs - this.#clock.now();
  }

  /** When no lease of this incarnation can still run, on the keeper's clock. */
  quietEndsMs(incarnation: string): number {
    return this.#quietEndsMs.get(incarnation) ?? this.#inheritedEndsMs;
  }

  keepOnly(incarnations: ReadonlySet<string>): void {
    for (const table of [this.#heardMs, this.#quietEndsMs]) {
      for (const incarnation of table.keys()) if (!incarnations.has(incarnation)) table.delete(incarnation);
    }
  }
}
