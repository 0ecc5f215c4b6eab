// When a key's windows are due to close. Its own later events make them so, or else the passing of time. Either counts
// only once the unit's clock vouches that nothing earlier is still on its way.
import type { Alarm, Arrival, UnitClock } from './event-time.ts';
import type { Ledger } from './ledger.ts';

const dayMs = 86_400_000;
/** An event that is older when it comes is a replay's, and no sign that the key's next will take as long. */
export const delayMaxMs = dayMs;

export interface Heard {
  readonly time: number;
  /** The end of the first window that it is in. */
  readonly endMs: number;
  readonly nowMs: number;
  readonly arrival: Arrival;
}

/** Call it for each event, before `hear`. */
export function noteArrival(ledger: Ledger, vouchedMs: number): void {
  if (Math.floor(vouchedMs / dayMs) > Math.floor(ledger.heardMs / dayMs)) {
    ledger.earlierDelayMs = ledger.delayMs;
    ledger.delayMs = -Infinity;
  }
  ledger.heardMs = vouchedMs;
}

/** Call it once the event is in its windows. */
export function hear(ledger: Ledger, { time, endMs, nowMs, arrival }: Heard, latenessMs: number): void {
  // More may follow an event for an old window, so only a later event than this one may close it.
  ledger.latestMs = Math.min(Math.max(ledger.latestMs, time), endMs + latenessMs - 1);
  ledger.passedMs = Math.min(ledger.passedMs, endMs - 1);
  pass(ledger, latenessMs);
  if (arrival === 'backlog') return;
  const delayMs = Math.ceil(nowMs - time);
  if (delayMs <= delayMaxMs) ledger.delayMs = Math.max(ledger.delayMs, delayMs);
  // Old events that come one by one may be coming at the pace at which they happened.
  else ledger.notBeforeMs = Math.max(ledger.notBeforeMs, nowMs + latenessMs + (arrival === 'call' ? endMs - time : 0));
}

/**
 * Notes the windows that the key's own time has passed. The note stands until they have closed: were each later event
 * to renew it, the clock would never catch up with a busy key.
 */
export function pass(ledger: Ledger, latenessMs: number): void {
  if (ledger.passedMs >= ledger.nextEndMs || ledger.latestMs - latenessMs < ledger.nextEndMs) return;
  ledger.passedMs = ledger.latestMs - latenessMs;
  ledger.passedAtMs = ledger.heardMs;
}

/** The windows that end by this time may close. */
export function dueUntil(ledger: Ledger, { atMs, untilMs }: UnitClock, latenessMs: number): number {
  const isSilent = atMs >= ledger.heardMs;
  const byOwnTime = isSilent
    ? Math.max(ledger.passedMs, ledger.latestMs - latenessMs)
    : atMs >= ledger.passedAtMs
      ? ledger.passedMs
      : -Infinity;
  const byClock = isSilent && atMs >= ledger.notBeforeMs ? Math.floor(atMs) - latenessMs - delayOf(ledger) : -Infinity;
  return Math.min(Math.max(byOwnTime, byClock), untilMs);
}

/** The first clock by which `dueUntil` reaches the first open window. */
export function alarmOf(ledger: Ledger, latenessMs: number): Alarm {
  const { nextEndMs: endMs, firstMs: startMs } = ledger;
  const byClock = Math.max(ledger.heardMs, ledger.notBeforeMs, Math.ceil(endMs) + latenessMs + delayOf(ledger));
  return { atMs: ledger.passedMs >= endMs ? ledger.passedAtMs : byClock, endMs, startMs };
}

/** The least lateness that would have kept a window with this end open until now. */
export function latenessNeeded(ledger: Ledger, endMs: number, nowMs: number, latenessMs: number): number {
  const byOwnTime = ledger.latestMs - endMs;
  const byClock = Math.max(nowMs - delayOf(ledger) - endMs, latenessMs);
  return Math.floor(byOwnTime >= latenessMs ? byOwnTime : byClock) + 1;
}

/** The longest that the key's events took to come, on the last two days on which any came. Below 0 if its clock is ahead. */
function delayOf({ delayMs, earlierDelayMs }: Ledger): number {
  const longestMs = Math.max(delayMs, earlierDelayMs);
  return longestMs === -Infinity ? 0 : longestMs;
}
