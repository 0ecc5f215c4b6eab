import { Cron, CronPattern } from 'croner';
import { LRUCache } from 'lru-cache';
import { Temporal } from 'temporal-polyfill';
import { messageOf } from '../base/errors.ts';
import { shown } from './name.ts';
import { refuseUnknown } from './options.ts';

export interface ScheduleOptions {
  /** Five fields from the minute to the weekday, or six with the second first. */
  readonly cron: string;
  /** Such as `Europe/Berlin`. UTC by default. */
  readonly timeZone?: string | undefined;
}

/** The latest tick that has come, and how many came before it that never fired. */
export interface LatestTick {
  readonly dueMs: number;
  readonly missed: number;
}

/** A stretch of time in which a zone's offset stays the same. */
interface Stretch {
  readonly startMs: number;
  readonly endMs: number;
  readonly offsetMs: number;
  readonly earlierOffsetMs: number;
}

const hourMs = 3_600_000;
/** Each is a few kB, and takes some 100 µs to make. */
const known = new LRUCache<string, Recurrence>({ max: 4096 });
const stretches = new Map<string, Stretch[]>();
const stretchesKeptMax = 8;

/** Throws an error that names what is wrong with the options, the expression or the zone. */
export function recurrenceOf(options: ScheduleOptions): Recurrence {
  const { cron, timeZone = 'UTC' } = options ?? {};
  if (typeof options === 'object') refuseUnknown('a schedule', options, { cron: true, timeZone: true });
  if (typeof cron !== 'string' || typeof timeZone !== 'string') {
    throw new RangeError('a schedule takes the texts { cron, timeZone }');
  }
  const name = `${timeZone}\n${cron}`;
  let recurrence = known.get(name);
  if (!recurrence) {
    recurrence = new Recurrence(cron, timeZone);
    known.set(name, recurrence);
  }
  return recurrence;
}

/**
 * The ticks of a cron expression in a zone. The library only steps through local time. When the clocks change, an
 * expression for every hour goes by the time that passes, and any other fires once for each local time that it names.
 */
export class Recurrence {
  readonly cron: string;
  readonly timeZone: string;
  readonly #local: Cron;
  readonly #isHourly: boolean;
  /** A million keys with one schedule ask the same. */
  #lastNext = { afterMs: 0, nextMs: 0 };
  #lastLatest: (LatestTick & { readonly firstMs: number }) | undefined;

  constructor(cron: string, timeZone: string) {
    this.cron = cron;
    this.timeZone = timeZone;
    try {
      this.#isHourly = new CronPattern(cron).hour.every(Boolean);
      this.#local = new Cron(cron, { utcOffset: 0, mode: '5-or-6-parts' });
      if (!this.#local.nextRun(new Date(0))) throw new Error('no day matches it');
    } catch (error) {
      const cause = messageOf(error)
        .replace(/^Cron\w*: /, '')
        .replace(/^(invalid configuration format|mode ).*/s, 'it needs five fields, or six with the second first');
      throw new RangeError(`the cron expression ${shown(cron)} is not valid: ${cause}`);
    }
    try {
      new Temporal.ZonedDateTime(0n, timeZone);
    } catch {
      throw new RangeError(`the time zone ${shown(timeZone)} is unknown; give a name such as "Europe/Berlin"`);
    }
  }

  /** The first tick after this time. */
  next(afterMs: number): number {
    const last = this.#lastNext;
    if (afterMs >= last.afterMs && afterMs < last.nextMs) return last.nextMs;
    for (let fromMs = Math.floor(afterMs); ; ) {
      const stretch = stretchAt(this.timeZone, fromMs + 1);
      const nextMs = this.#nextIn(stretch, fromMs);
      if (nextMs < stretch.endMs) {
        this.#lastNext = { afterMs, nextMs };
        return nextMs;
      }
      fromMs = stretch.endMs - 1;
    }
  }

  /** Of the ticks from `firstMs`, which is one, up to `nowMs`. */
  latest(firstMs: number, nowMs: number): LatestTick {
    const last = this.#lastLatest;
    let { dueMs, missed } = last?.firstMs === firstMs && last.dueMs <= nowMs ? last : { dueMs: firstMs, missed: 0 };
    // All hours that have ticks have the same ones. So one is counted, and a long outage takes a step for each other.
    let hour: { ticks: number; spanMs: number } | undefined;
    for (let nextMs = this.next(dueMs); nextMs <= nowMs; nextMs = this.next(dueMs)) {
      const endMs = this.#endOfPlainHour(dueMs, nextMs);
      if (endMs <= nowMs) hour ??= this.#countHour(nextMs, endMs);
      const { ticks, spanMs } = endMs <= nowMs ? hour! : { ticks: 1, spanMs: 0 };
      missed += ticks;
      dueMs = nextMs + spanMs;
    }
    this.#lastLatest = { firstMs, dueMs, missed };
    return { dueMs, missed };
  }

  #nextIn({ startMs, offsetMs, earlierOffsetMs }: Stretch, afterMs: number): number {
    const next = (fromMs: number, byMs: number): number => Number(this.#local.nextRun(new Date(fromMs + byMs))) - byMs;
    const jumpMs = this.#isHourly ? 0 : offsetMs - earlierOffsetMs;
    // Local times that come again have had their ticks.
    const nextMs = next(Math.max(afterMs, startMs - Math.min(jumpMs, 0) - 1), offsetMs);
    if (afterMs >= startMs + jumpMs) return nextMs;
    // Those that are skipped fire as if the clocks had not changed.
    const skippedMs = next(afterMs, earlierOffsetMs);
    return skippedMs < startMs + jumpMs ? Math.min(skippedMs, nextMs) : nextMs;
  }

  /** The end of the local hour that this tick is the first of, if no change of the clocks is near. Else never. */
  #endOfPlainHour(previousMs: number, tickMs: number): number {
    const { startMs, endMs, offsetMs } = stretchAt(this.timeZone, tickMs);
    const hourStartMs = tickMs - ((tickMs + offsetMs) % hourMs);
    const isPlain = previousMs < hourStartMs && hourStartMs >= startMs + 24 * hourMs && hourStartMs + hourMs <= endMs;
    return isPlain ? hourStartMs + hourMs : Number.POSITIVE_INFINITY;
  }

  #countHour(firstMs: number, endMs: number): { ticks: number; spanMs: number } {
    const hour = { ticks: 0, spanMs: 0 };
    for (let tickMs = firstMs; tickMs < endMs; tickMs = this.next(tickMs)) {
      hour.ticks++;
      hour.spanMs = tickMs - firstMs;
    }
    return hour;
  }
}

/** Looking for a zone's transitions takes milliseconds. */
function stretchAt(timeZone: string, timeMs: number): Stretch {
  const kept = stretches.get(timeZone) ?? [];
  let stretch = kept.find(({ startMs, endMs }) => startMs <= timeMs && timeMs < endMs);
  if (stretch) return stretch;
  const time = Temporal.Instant.fromEpochMilliseconds(timeMs).toZonedDateTimeISO(timeZone);
  const start = time.add({ milliseconds: 1 }).getTimeZoneTransition('previous');
  stretch = {
    startMs: start?.epochMilliseconds ?? Number.NEGATIVE_INFINITY,
    endMs: time.getTimeZoneTransition('next')?.epochMilliseconds ?? Number.POSITIVE_INFINITY,
    offsetMs: time.offsetNanoseconds / 1e6,
    earlierOffsetMs: (start?.subtract({ milliseconds: 1 }) ?? time).offsetNanoseconds / 1e6,
  };
  stretches.set(timeZone, [stretch, ...kept].slice(0, stretchesKeptMax));
  return stretch;
}
