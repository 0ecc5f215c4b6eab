// The ids of senders and events, and the `ctx.id` that is made of them. Outside services keep those, so an event that
// is stored must show the same one under every later version.
import { createHash } from 'node:crypto';
import { hashText } from './hash.ts';

/** What format 1 has stored: senders with hex digits only. */
const formatOne = /^t?[cn][\da-f]/;

/** A client's id starts with `c`, and that of a node's incarnation with `n`. The next character is from `g` to `v`. */
export function senderId(kind: 'c' | 'n', hex: string): string {
  return kind + (16 + Number.parseInt(hex[0]!, 16)).toString(32) + hex.slice(1);
}

/** A sender that a restored cluster has never heard of, and whose events keep their ids. */
export function restoredSender(sender: string, snapshot: string): string {
  return `n${snapshot}_${original(sender)}`;
}

export function eventId(sender: string, number: number): string {
  return `${original(sender)}.${number}`;
}

/**
 * The id of an event that has taken an idempotency key. If a crash undoes its run and ends its client, the call that
 * repeats it must show the same one. A key is kept for a day, so one that is used anew comes with another `day`.
 */
export function keyedEventId(row: string, day: number, fingerprint: number | undefined): string {
  return `i${digest(`${day} ${fingerprint} ${row}`)}`;
}

/** The id of a tick that stands for missed ones. The first of those may have run, under the timer's id, before a crash. */
export function laterTickId(timer: string, dueMs: number): string {
  return `s${digest(`${timer} ${dueMs}`)}`;
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

/** The id of one unit's work on an event. Under format 1 all units showed the event's own. */
export function unitCallId(event: string, unit: string): string {
  return formatOne.test(event) ? event : `${event}-${hashText(unit).toString(36)}`;
}

/** The id of one handler's call for a window. Under format 1 a gap window's events all showed that of its close. */
export function windowCallId(unitCall: string, start: number, keptEvent: number | undefined): string {
  return keptEvent === undefined || formatOne.test(unitCall)
    ? `${unitCall}@${start}`
    : `${unitCall}@${start}-${keptEvent}`;
}

function original(sender: string): string {
  return sender.slice(sender.indexOf('_') + 1);
}
