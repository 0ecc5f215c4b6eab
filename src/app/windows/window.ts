import { SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { type App, defineApp } from '../app.ts';
import { Collection } from '../collection.ts';
import { Defaults } from '../defaults.ts';
import type { EventType } from '../event.ts';
import { checkName, shown } from '../name.ts';
import { noteOptions } from '../options.ts';
import type { UnitDefinition } from '../unit.ts';
import { AlignedWindows } from './aligned.ts';
import { GapWindows } from './gaps.ts';
import { calendarGrid, fixedGrid, type Grid, type Period, periodNames } from './grid.ts';
import type { WindowLayout } from './ledger.ts';
import { Panes } from './panes.ts';
import type { CloseContext, EventContext, WindowContext } from './window-context.ts';
import { checkDurations, type EventTimeOptions, eventTimeOptions } from './windowing.ts';

export type WindowOptions<State> = EventTimeOptions & {
  /** Makes the state of one window of one key. */
  readonly state: () => State;
  /** Keeps a closed window this long. A late event is then applied to it, and `.close` runs again. */
  readonly reviseMs?: number;
} & (
    | {
        readonly size: number;
        /** How far apart windows start. By default `size`, so that they do not overlap. */
        readonly slide?: number;
        readonly gap?: never;
        readonly timeZone?: never;
      }
    | {
        /** A calendar's day, week from Monday, or month. */
        readonly size: Period;
        /** Such as `Europe/Berlin`. UTC by default. */
        readonly timeZone?: string;
        readonly slide?: never;
        readonly gap?: never;
      }
    | {
        /** A window ends this long after its last event. */
        readonly gap: number;
        readonly size?: never;
        readonly slide?: never;
        readonly timeZone?: never;
      }
  );

/** What `get` shows of a window that is open. A gap window has no state until it closes, and counts its events instead. */
export interface OpenWindow<State> {
  readonly start: number;
  readonly end: number;
  readonly state?: State;
  readonly events?: number;
}

export interface Window<State = unknown> extends UnitDefinition<OpenWindow<State>[]> {
  /** Applies an event to each window that holds its time. A gap window's events are applied when it closes, in time order. */
  on<Payload>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: WindowContext<State>) => void | Promise<void>,
  ): this;
  /** Runs once for each window that had an event, and with `reviseMs` again after late ones. */
  close(handler: (ctx: CloseContext<State>) => void | Promise<void>): this;
  /**
   * Takes an event whose window has closed, in place of a dead letter.
   *
   * @example
   * daily.late(Sale, (sale, ctx) => ctx.publish(Stragglers, sale));
   */
  late<Payload>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: EventContext) => void | Promise<void>,
  ): this;
}

/**
 * Declares a unit that keeps a state for each key and window of event time.
 *
 * @example
 * const perMinute = window('per-minute', { size: 60_000, state: () => ({ hits: 0 }) })
 *   .on(Hit, (_, ctx) => { ctx.state.hits += 1; })
 *   .close((ctx) => ctx.publish(Rates, { start: ctx.start, hits: ctx.state.hits }));
 */
export function window<State>(name: string, options: WindowOptions<State>): Window<State> {
  checkName("a window's name", name);
  const refuse = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `window "${name}": ${cause}`);
  const panes = new Panes(name, layoutOf(options ?? {}, refuse), options);
  const { windowing } = panes;
  const methods: Pick<Window<State>, 'on' | 'close' | 'late'> = {
    on(event, handler, own?: object) {
      if (typeof handler !== 'function') throw refuse('.on takes an event and a function');
      windowing.take(event);
      panes.handlers.set(event.name, handler);
      return noteOptions(made, `.on of window "${name}"`, own, {});
    },
    close(handler) {
      if (typeof handler !== 'function' || panes.onClose) throw refuse('.close takes one function, once');
      panes.onClose = handler;
      return made;
    },
    late(event, handler) {
      windowing.takeLate(event, handler);
      return made;
    },
  };
  const made = Object.assign(windowing.definition, methods) as Window<State>;
  return noteOptions(made, `window "${name}"`, options, {
    ...eventTimeOptions,
    state: true,
    reviseMs: true,
    size: true,
    slide: true,
    gap: true,
    timeZone: true,
  });
}

/** The same app, but its windows stay open, and no event is late, until `closeWindows`. */
export function holdingWindows(app: App): App {
  const units = [...app.units.values()].map((unit) => unit.windows?.held() ?? unit);
  return { ...app, ...defineApp({ units, topics: [...app.topics.values()], schedules: [...app.schedules.values()] }) };
}

function layoutOf(options: WindowOptions<unknown>, refuse: (cause: string) => SlotmeshError): WindowLayout {
  const { size, slide, gap, timeZone, lateness, futureMs, reviseMs, state } = options;
  checkDurations({ slide, gap }, 1, refuse);
  checkDurations({ lateness, futureMs, reviseMs }, 0, refuse);
  if (typeof state !== 'function') throw refuse('state must be a function, such as () => ({})');
  if (Object.values(state() ?? {}).some((field) => field instanceof Collection)) {
    throw refuse("a window's state cannot hold map() or list(); use a Map or an array");
  }
  if (timeZone !== undefined && typeof size !== 'string')
    throw refuse('timeZone goes with a size of "day", "week" or "month"');
  if (gap !== undefined && size === undefined && slide === undefined) return new GapWindows(gap, new Defaults(state));
  if (gap !== undefined || size === undefined) throw refuse('it takes either size, with or without slide, or gap');
  return new AlignedWindows(gridOf(size, slide, timeZone ?? 'UTC', refuse), new Defaults(state));
}

function gridOf(
  size: number | Period,
  slide: number | undefined,
  timeZone: string,
  refuse: (cause: string) => Error,
): Grid {
  if (typeof size !== 'string') {
    checkDurations({ size }, 1, refuse);
    if (slide === undefined || (slide <= size && size / slide <= limits.overlap)) return fixedGrid(size, slide ?? size);
    throw refuse(`slide must be at most size, and an event may be in ${limits.overlap} windows at most`);
  }
  if (!periodNames.includes(size))
    throw refuse(`size must be milliseconds, "day", "week" or "month", found ${shown(size)}`);
  if (slide !== undefined) throw refuse('slide goes with a size in milliseconds');
  try {
    return calendarGrid(size, timeZone);
  } catch {
    throw refuse(`the time zone ${shown(timeZone)} is unknown; give a name such as "Europe/Berlin"`);
  }
}
