import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';

/** What one subject may use of one node, over all its pages and HTTP calls. `docs/web.md` lists them. */
export const subjectLimits = {
  /** A person's tabs and devices, with room for those that are being replaced. */
  connections: 64,
  /** Subscriptions and watches. */
  streams: 1000,
  /** Calls and reads with no answer yet. */
  inFlight: 4000,
  /** Calls a second, and so many at once. About a twentieth of what a node takes from pages. */
  rate: 1000,
};

export type SubjectLimits = typeof subjectLimits;

/** What counts as one more call. Reading is cheaper than writing to two disks. */
export const sentBytesPerCall = 1024;
export const readBytesPerCall = 16 * 1024;

/** A subject's streams have a rate of their own, so that they never hold up its calls. This many items cost as much as a call. */
const itemsPerCall = 16;
/** What counts as one more item. */
export const bytesPerItem = readBytesPerCall / itemsPerCall;

const burstMs = 1000;
/** A backlog may be of others' making, so it stops a subject for this long at most. */
const backlogDebtMs = 1000;

/** What one subject is using. */
export class Allowance {
  connections = 0;
  streams = 0;
  inFlight = 0;
  readonly #clock: Pick<Clock, 'now'>;
  readonly #limits: SubjectLimits;
  /** When all that it has spent is paid for. */
  #paidMs = Number.NEGATIVE_INFINITY;
  #itemsPaidMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Pick<Clock, 'now'>, limits: SubjectLimits) {
    this.#clock = clock;
    this.#limits = limits;
  }

  /** How long until it may make its next call. */
  get waitMs(): number {
    return Math.max(0, this.#paidMs - burstMs - this.#clock.now());
  }

  get isFull(): boolean {
    return this.inFlight >= this.#limits.inFlight;
  }

  get isIdle(): boolean {
    return (
      this.connections + this.streams + this.inFlight === 0 &&
      Math.max(this.#paidMs, this.#itemsPaidMs) <= this.#clock.now()
    );
  }

  spend(calls: number): void {
    this.#paidMs = Math.max(this.#paidMs, this.#clock.now()) + (1000 * calls) / this.#limits.rate;
  }

  /** Returns how long its streams must wait now. */
  spendOnItems(items: number): number {
    const nowMs = this.#clock.now();
    this.#itemsPaidMs = Math.max(this.#itemsPaidMs, nowMs) + (1000 * items) / (itemsPerCall * this.#limits.rate);
    return Math.max(0, this.#itemsPaidMs - burstMs - nowMs);
  }

  /** Each event that one of its own had to wait behind counts as a call, so it cannot fill a slow key's mailbox. */
  payForBacklog(events: number): void {
    this.spend(Math.max(0, Math.min(events, ((backlogDebtMs - this.waitMs) * this.#limits.rate) / 1000)));
  }

  /** Counts one more, or throws `OVERLOADED`. Its holder counts it down. */
  take(what: 'connections' | 'streams'): void {
    const limit = this.#limits[what];
    const named = what === 'streams' ? 'subscriptions and watches' : what;
    if (this[what] >= limit) throw new SlotmeshError('OVERLOADED', `a subject may have ${limit} ${named} on one node`);
    this[what]++;
  }
}

export class Subjects {
  readonly #clock: Pick<Clock, 'now'>;
  readonly #limits: SubjectLimits;
  readonly #allowances = new Map<string, Allowance>();
  #sweepAt = 1024;

  constructor(clock: Pick<Clock, 'now'>, limits: SubjectLimits) {
    this.#clock = clock;
    this.#limits = limits;
  }

  /** Use it before anything is awaited: one that is idle may be forgotten. */
  of(subject: string): Allowance {
    let allowance = this.#allowances.get(subject);
    if (allowance) return allowance;
    if (this.#allowances.size >= this.#sweepAt) {
      for (const [name, { isIdle }] of this.#allowances) if (isIdle) this.#allowances.delete(name);
      this.#sweepAt = 1024 + 2 * this.#allowances.size;
    }
    allowance = new Allowance(this.#clock, this.#limits);
    this.#allowances.set(subject, allowance);
    return allowance;
  }
}
