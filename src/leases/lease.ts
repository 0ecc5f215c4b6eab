import type { Random } from '../base/random.ts';
import type { Periods } from './periods.ts';

/** The right of one incarnation to serve its slots of that epoch or a later one, until a time on its own clock. */
export interface Lease {
  readonly incarnation: string;
  readonly epoch: number;
  readonly untilMs: number;
  /** The cluster's wall time less the node's monotonic time. */
  readonly wallOffsetMs?: number | undefined;
  /** How far that time may be ahead of the true one. */
  readonly doubtMs?: number | undefined;
}

/** The keeper's answer to one renewal. It gives a length, since clocks of different nodes cannot be compared. */
export interface Grant {
  readonly incarnation: string;
  readonly epoch: number;
  readonly lengthMs: number;
}

/** Timed from when the renewal was sent, so however late the grant arrives, the keeper's count ends later. */
export function leaseOf({ incarnation, epoch, lengthMs }: Grant, sentMs: number): Lease {
  return { incarnation, epoch, untilMs: sentMs + lengthMs };
}

/** Random, so that nodes which start together do not go on renewing together. */
export function renewalDelayMs({ renewalMs }: Periods, random: Random): number {
  return (renewalMs * (1 + random())) / 2;
}
