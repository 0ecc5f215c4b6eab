import { SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { type App, defineApp } from '../app.ts';
import { Collection } from '../collection.ts';
import type { EventType } from '../event.ts';
import { checkName, shown } from '../name.ts';
import type { UnitDefinition, UnitOptions } from '../unit.ts';
import { AlignedWindows } from './aligned.ts';
import { GapWindows } from './gaps.ts';
import type { Layout, WindowStates } from './ledger.ts';
import type { WindowContext } from './window-context.ts';
import { Windowing } from './windowing.ts';

export type WindowOptions<State> = Pick<UnitOptions<State>, 'attempts' | 'timeoutMs'> & {
  /** Makes the state of one window of one key. */
  readonly state: () => State;
  /** How far past a window's end its key's time goes before it closes. 60 s if an event has a `time`, else 0. */
  readonly lateness?: number;
} & (
    | {
        readonly size: number;
        /** How far apart windows start. By default `size`, so that they do not overlap. */
        readonly slide?: number;
        readonly gap?: never;
      }
    | {
        /** A window ends this long after its last event. */
        readonly gap: number;
        readonly size?: never;
        readonly slide?: never;
      }
  );

export interface Window<State = unknown> extends UnitDefinition {
  /** Applies an event to each window that holds its time. A gap window's events are applied when it closes, in time order. */
  on<Payload>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: WindowContext<State>) => void | Promise<void>,
  ): this;
  /** Runs once for each window that had an event. The window's state is then forgotten. */
  close(handler: (ctx: WindowContext<State>) => void | Promise<void>): this;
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
  const layout = layoutOf(options ?? {}, refuse);
  const { lateness, attempts, timeoutMs } = options;
  const windowing = new Windowing(name, layout, lateness, { attempts, timeoutMs });
  const made: Window<State> = {
    ...(windowing.live as UnitDefinition),
    windows: {
      held: () => ({ ...(windowing.held as UnitDefinition), windows: made.windows }),
      end: windowing.end,
      areOpen: (ledger) => (ledger as WindowStates).nextEndMs < Infinity,
    },
    on(event, handler) {
      if (typeof handler !== 'function') throw refuse('.on takes an event and a function');
      windowing.take(event, handler);
      return made;
    },
    close(handler) {
      if (typeof handler !== 'function' || windowing.onClose) throw refuse('.close takes one function, once');
      windowing.onClose = handler;
      return made;
    },
  };
  return made;
}

/** The same app, but its windows stay open, and no event is late, until `closeWindows`. */
export function holdingWindows(app: App): App {
  const units = [...app.units.values()].map((unit) => unit.windows?.held() ?? unit);
  return { ...app, ...defineApp({ units, topics: [...app.topics.values()] }) };
}

function layoutOf(options: WindowOptions<unknown>, refuse: (cause: string) => SlotmeshError): Layout {
  const { size, slide, gap, lateness, state } = options;
  for (const [option, value] of Object.entries({ size, slide, gap, lateness })) {
    const least = option === 'lateness' ? 0 : 1;
    if (value === undefined || (Number.isSafeInteger(value) && value >= least)) continue;
    throw refuse(`${option} must be a whole number of milliseconds, ${least} or more, found ${shown(value)}`);
  }
  if (typeof state !== 'function') throw refuse('state must be a function, such as () => ({})');
  if (Object.values(state() ?? {}).some((field) => field instanceof Collection)) {
    throw refuse("a window's state cannot hold map() or list(); use a Map or an array");
  }
  if (gap !== undefined && size === undefined && slide === undefined) return new GapWindows(gap, state);
  if (gap !== undefined || size === undefined) throw refuse('it takes either size, with or without slide, or gap');
  if (slide !== undefined && (slide > size || size / slide > limits.overlap)) {
    throw refuse(`slide must be at most size, and an event may be in ${limits.overlap} windows at most`);
  }
  return new AlignedWindows(size, slide ?? size, state);
}
