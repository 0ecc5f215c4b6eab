import { windowCallId } from '../../base/ids.ts';
import type { Context, HandlerLog } from '../context.ts';
import type { Pane } from './ledger.ts';

type Shared = 'key' | 'id' | 'subject' | 'now' | 'state' | 'signal' | 'log' | 'publish' | 'attempt' | 'get';

/** What a window's handlers see. `state` is that of this key and this window. */
export interface WindowContext<State> extends Pick<Context<State>, Shared> {
  /** The window is from `start` up to, but not including, `end`, in epoch milliseconds. */
  readonly start: number;
  readonly end: number;
  /** The event's time; in `close`, the window's last millisecond. */
  readonly time: number;
  readonly emit: Context<State>['emit'];
}

export interface CloseContext<State> extends WindowContext<State> {
  /** 0 at the first close. With `reviseMs`, one more each time that late events have changed the window. */
  readonly revision: number;
}

/** What `.late` and a join's handlers see. `time` is the event's; in `.match`, the later of the two. */
export type EventContext = Omit<WindowContext<never>, 'state' | 'start' | 'end'>;

export class PaneContext implements CloseContext<unknown> {
  readonly time: number;
  readonly #ctx: Context<unknown>;
  readonly #pane: Pane;
  readonly #keptEvent: number | undefined;

  /** `keptEvent` is the event's place among those that are applied when their window closes. */
  constructor(ctx: Context<unknown>, pane: Pane, time: number, keptEvent?: number) {
    this.time = time;
    this.#ctx = ctx;
    this.#pane = pane;
    this.#keptEvent = keptEvent;
  }

  get start(): number {
    return this.#pane.start;
  }

  get end(): number {
    return this.#pane.end;
  }

  get revision(): number {
    return (this.#pane as { revision?: number }).revision ?? 0;
  }

  get state(): unknown {
    return this.#pane.state;
  }

  set state(state: unknown) {
    this.#pane.state = state;
  }

  get key(): string {
    return this.#ctx.key;
  }

  /** One event may run a handler for several windows, so the event's own id would not tell the calls apart. */
  get id(): string {
    return windowCallId(this.#ctx.id, this.start, this.#keptEvent);
  }

  get subject(): string | undefined {
    return this.#ctx.subject;
  }

  get now(): number {
    return this.#ctx.now;
  }

  get attempt(): number {
    return this.#ctx.attempt;
  }

  get get(): Context<unknown>['get'] {
    return this.#ctx.get;
  }

  get signal(): AbortSignal {
    return this.#ctx.signal;
  }

  get log(): HandlerLog {
    return this.#ctx.log;
  }

  get emit(): Context<unknown>['emit'] {
    return this.#ctx.emit;
  }

  get publish(): Context<unknown>['publish'] {
    return this.#ctx.publish;
  }
}

/** For a handler that has no window. `place` tells apart the calls that one event causes. */
export function eventContext(ctx: Context<unknown>, time: number, place: number): EventContext {
  return new PaneContext(ctx, { start: time, end: time + 1, state: undefined }, time, place);
}
