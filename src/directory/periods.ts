// The directory's times. Each follows from those above it.
import type { Question } from './messages.ts';

/** A member renews at random intervals within these, so that renewals do not arrive together. */
export const renewMinMs = 1000;
export const renewMaxMs = 1500;
/** For the answer to one call, a new connection included. */
export const answerMs = 1500;
/** Whoever renews knows by now that its super node is lost. */
export const noticeMs = renewMaxMs + answerMs;
/** An entry that is not renewed is dropped. Leaves time for one renewal to fail. */
export const leaseMs = 5000;
/** What is left of a member's lease once its connection has closed. A live member dials again at once. */
export const redialMs = 1000;
/** Between failed attempts, doubling from the first to the second. */
export const pauseMinMs = 20;
export const pauseMaxMs = 1000;
/** Whoever is seeking a group has come to it by now. */
export const gatherMs = answerMs + pauseMaxMs;
/**
 * From a lost group's last renewal until its successor has heard from all its live members: the group may take one
 * `noticeMs` to learn that it is cut off, and its members another.
 */
export const rebuildMs = 2 * noticeMs + gatherMs;
/** While a super node is silent, the top is asked this often whether it has been replaced. */
export const lookMs = 500;
/** Leases are counted down in ticks, so that a super node's own pause is not held against its members. */
export const tickMs = 500;
/** A tick that is this late shows an overloaded process, with which a handshake alone can take most of a lease. */
export const lagMs = 200;
/** Leases then last so many times longer. They still end, or a busy super node would never drop the dead. */
export const overloadStretch = 5;
/** The longest that slow members are given to return: to a group that waits for them, or to an id that they had last. */
export const returnMaxMs = overloadStretch * leaseMs;

/** What a member is given for its record, before the question is asked again. */
export function readMs(kind: Question['kind']): number {
  // Every `find` waits for every member, so one attempt has to see either the record or the end of the lease.
  return kind === 'find' ? leaseMs + 2 * tickMs : 2000;
}

/** What a group is given for a question: enough for each level below to give up first. */
export function questionMs(kind: Question['kind'], level: number): number {
  return readMs(kind) + 500 * (level + 1);
}
