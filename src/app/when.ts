import { shown } from './name.ts';

/** 31 years. As an epoch time it is in 2001, so a delay this long is surely meant as one. */
const delayMaxMs = 1e12;

/** The time that a delay or a Date stands for. */
export function firesMsOf(what: string, when: number | Date, nowMs: number): number {
  if (typeof when === 'number' && Number.isFinite(when) && when < delayMaxMs) return nowMs + when;
  if (when instanceof Date && !Number.isNaN(when.getTime())) return when.getTime();
  const cause = Number.isFinite(when)
    ? `a delay of ${when} ms is over 31 years; for an epoch time, pass new Date(time)`
    : `the delay must be a number of ms or a Date, found ${shown(when)}`;
  throw new TypeError(`${what}: ${cause}`);
}
