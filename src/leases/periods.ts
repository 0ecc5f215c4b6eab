import { invariant } from '../base/errors.ts';

export interface Periods {
  /** Renewals are at most this far apart, and at least half of it. */
  readonly renewalMs: number;
  /** A link on which an answer is awaited is given up after this much silence: in time to renew on a new one. */
  readonly silenceMs: number;
  /** Others leave the keeper's role alone for this long after it renewed its own lease. */
  readonly keeperLeaseMs: number;
  /** No renewal for this long means failure. Slots wait for `quietMs` anyway, so a shorter one would gain little. */
  readonly failureMs: number;
  /** A node's lease. It outlasts a change of keeper, so the survivors serve on. */
  readonly leaseMs: number;
  /** Outlasts a lease, also where one clock runs 4% slow and the other 4% fast. */
  readonly quietMs: number;
  /** A new keeper only listens for two whole renewal periods. */
  readonly rebuildMs: number;
}

/** How often timeouts are looked at. */
export const tickMs = 100;

/** A member that is down keeps its place in the plan this long, so that a restart is not recopied. */
export const graceMs = 10_000;

/** A member that is down and holds nothing stays listed this long, for the operator to see. */
export const forgetMs = 60 * 60_000;

/** The periods of a cluster at that pace, which is 1 unless it is large. */
export function periodsAt(pace: number): Periods {
  return {
    renewalMs: 200 * pace,
    silenceMs: 400 * pace,
    keeperLeaseMs: 600 * pace,
    failureMs: 900 * pace,
    leaseMs: 1100 * pace,
    quietMs: 1200 * pace,
    rebuildMs: 400 * pace,
  };
}

const base = periodsAt(1);
invariant(base.quietMs / 1.04 > base.leaseMs / 0.96, 'the quiet period outlasts a lease');
invariant(base.renewalMs + base.keeperLeaseMs < base.failureMs, 'a keeper that is cut off lapses before it evicts');
invariant(base.rebuildMs >= 2 * base.renewalMs, 'a rebuild hears every live node');
