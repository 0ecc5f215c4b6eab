import { windowCallId } from '../../base/ids.ts';
import type { Context, HandlerLog } from '../context.ts';
import type { Pane } from './ledger.ts';

type Shared = 'key' | 'id' | 'now' | 'state' | 'signal' | 'log' | 'publish';

/** What a window's handlers see. `state` is that of this key and this window. */
export interface WindowContext<State> extends Pick<Context<State>, Shared> {
  /** The window is from `start` up to, but not including, `end`, in epoch milliseconds. */
  readonly start: number;
  readonly end: number;
  /** The event's time; in `close`, the window's last millisecond. */
  readonly time: number;
  readonly emit: Context<State>['emit'];
}

export class PaneContext implements WindowContext<unknown> {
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

  get now(): number {
    return this.#ctx.now;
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
