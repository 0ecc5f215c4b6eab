import { PermanentError } from '../../base/errors.ts';

/** Taken for milliseconds, the epoch seconds from then until today are ten days in January 1970. */
const recentFromMs = Date.UTC(2000, 0, 1);
const yearMs = 365 * 86_400_000;

/** Throws for a time that is surely a mistake. One after `untilMs` would close its key's other windows, and never its own. */
export function checkPlausible(time: number, nowMs: number, untilMs: number): void {
  const isRecent = (ms: number): boolean => ms >= recentFromMs && ms <= nowMs + yearMs;
  let remedy: string;
  if (isRecent(time * 1000)) remedy = 'it looks like epoch seconds, so multiply it by 1000';
  else if (isRecent(time / 1000)) remedy = 'it looks like epoch microseconds, so divide it by 1000';
  else if (time > untilMs) remedy = "that is too far ahead; check the sender's clock, or raise the unit's futureMs";
  else return;
  throw new PermanentError(`its time ${time} is ${shownTime(time)}; ${remedy}`);
}

export function shownTime(time: number): string {
  return new Date(time).toISOString();
}
