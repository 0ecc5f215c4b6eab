import { Temporal } from 'temporal-polyfill';
import type { Span } from './ledger.ts';

/** Numbered spans of time. A higher number starts and ends later. */
export interface Grid {
  readonly signature: string;
  /** How far apart its spans start, if they overlap. */
  readonly slideMs: number | undefined;
  span(number: number): Span;
  firstHolding(time: number): number;
}

/** Span number n starts n slides after the epoch. */
export function fixedGrid(sizeMs: number, slideMs: number): Grid {
  return {
    signature: slideMs === sizeMs ? `size ${sizeMs}` : `size ${sizeMs} and slide ${slideMs}`,
    slideMs: slideMs === sizeMs ? undefined : slideMs,
    span: (number) => ({ start: number * slideMs, end: number * slideMs + sizeMs }),
    firstHolding: (time) => Math.floor((time - sizeMs) / slideMs) + 1,
  };
}

const dayMs = 86_400_000;

/** Each counts from the one that holds 1970-01-01, a Thursday. */
const periods = {
  day: { first: '1970-01-01', unit: 'days', meanMs: dayMs },
  week: { first: '1969-12-29', unit: 'weeks', meanMs: 7 * dayMs },
  month: { first: '1970-01-01', unit: 'months', meanMs: 30.436875 * dayMs },
} as const;

export type Period = keyof typeof periods;

export const periodNames = Object.keys(periods) as Period[];

/** Working out a start takes some microseconds. */
const startsKeptMax = 4096;

/** The days, weeks or months of a place. Throws a RangeError for an unknown time zone. */
export function calendarGrid(period: Period, timeZone: string): Grid {
  const { first, unit, meanMs } = periods[period];
  const firstDay = Temporal.PlainDate.from(first);
  const starts = new Map<number, number>();
  const startOf = (number: number): number => {
    let start = starts.get(number);
    if (start === undefined) {
      start = firstDay.add({ [unit]: number }).toZonedDateTime(timeZone).epochMilliseconds;
      if (starts.size >= startsKeptMax) starts.clear();
      starts.set(number, start);
    }
    return start;
  };
  const zone = firstDay.toZonedDateTime(timeZone).timeZoneId;
  return {
    signature: `size "${period}" in ${zone}`,
    slideMs: undefined,
    span: (number) => ({ start: startOf(number), end: startOf(number + 1) }),
    firstHolding(time) {
      let number = Math.floor(time / meanMs);
      while (startOf(number) > time) number--;
      while (startOf(number + 1) <= time) number++;
      return number;
    },
  };
}
