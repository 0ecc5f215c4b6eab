import type { BigList } from './big-list.ts';
import type { BigMap } from './big-map.ts';
import type { ScheduleOptions } from './cron.ts';
import type { EventType, Key } from './event.ts';
import type { Topic } from './topic.ts';
import type { UnitDefinition } from './unit.ts';

/** Takes a message, or fields and a message. */
export type HandlerLog = Record<
  'debug' | 'info' | 'warn' | 'error',
  (fieldsOrMessage: object | string, message?: string) => void
>;

/** What a query sees. */
export interface QueryContext<State> {
  /** The event's key; `''` for a keyless event. */
  readonly key: string;
  /** An idempotency key for outside calls: one for each event, unit and firing, and the same on every re-run or retry. */
  readonly id: string;
  /** The subject of the grant under which this flow began. `undefined` for timers, and for callers without a grant. */
  readonly subject: string | undefined;
  /** The owner's wall clock, in epoch milliseconds. */
  readonly now: number;
  /** The event's own time if it names one, else `now`. For a schedule's tick, when that was due. */
  readonly time: number;
  /** Counts from 1. */
  readonly attempt: number;
  readonly state: Frozen<State>;
  /** Aborts when an async handler times out or its slot moves away. */
  readonly signal: AbortSignal;
  /** Writes to the node's log, with the unit and the key. */
  readonly log: HandlerLog;
  /**
   * A copy of a key's committed state, or `undefined`. It waits for no handler, and may be stale by this one's commit.
   *
   * @example
   * const plan = await ctx.get(plans, ctx.state.plan);
   */
  get<Other>(unit: UnitDefinition<Other> | string, key: Key): Promise<Fetched<Other> | undefined>;
}

export interface EmitOptions {
  /** With `false`, the flow's caller neither waits for this event nor gets a reply from it or from what it causes. */
  readonly replies?: boolean;
}

/** What a handler sees. All that it does through here commits together, or not at all. */
export interface Context<State, Reply = never> extends Omit<QueryContext<State>, 'state'> {
  /** This unit's state for this key. Change it in place, or assign a new one. */
  state: State;
  /** For a schedule's tick, how many before it were left out because of an outage or a slow tick. Else 0. */
  readonly missed: number;
  /** Forgets this unit's state for this key. Timers stay. */
  clear(): void;
  /**
   * Sends an event on, as part of this flow.
   *
   * @example
   * ctx.emit(Word, { word: 'be' });
   */
  emit<Payload>(event: EventType<unknown, Payload, unknown>, payload: NoInfer<Payload>, options?: EmitOptions): void;
  /** Answers the client that started this flow. */
  reply(value: Reply): void;
  publish<Value>(topic: Topic<Value>, value: NoInfer<Value>): void;
  /**
   * Sends an event after a delay or at a Date, as a new flow. The name is this unit's and key's own; setting it again
   * replaces the timer.
   *
   * @example
   * ctx.timer('silence', 60_000, Silent, { device: ctx.key });
   */
  timer<Payload>(
    name: string,
    when: number | Date,
    event: EventType<unknown, Payload, unknown>,
    payload: NoInfer<Payload>,
  ): void;
  /**
   * A timer that repeats until it is cancelled. Setting it again with the same times loses no tick.
   *
   * @example
   * ctx.schedule('month', { cron: '0 0 1 * *', timeZone: 'Europe/Berlin' }, MonthEnd, { customer: ctx.key });
   */
  schedule<Payload>(
    name: string,
    options: ScheduleOptions,
    event: EventType<unknown, Payload, unknown>,
    payload: NoInfer<Payload>,
  ): void;
  /** Removes a timer or a schedule. */
  cancel(name: string): void;
}

/** A state as a query sees it. */
export type Frozen<Value> =
  Value extends BigMap<infer Item>
    ? Omit<BigMap<Frozen<Item>>, 'set' | 'delete' | 'clear'>
    : Value extends BigList<infer Item>
      ? Omit<BigList<Frozen<Item>>, 'set' | 'push' | 'pop' | 'shift' | 'unshift' | 'clear'>
      : Value extends Map<infer Name, infer Item>
        ? ReadonlyMap<Name, Frozen<Item>>
        : Value extends Set<infer Item>
          ? ReadonlySet<Frozen<Item>>
          : Value extends Date | Uint8Array
            ? Value
            : Value extends object
              ? { readonly [Field in keyof Value]: Frozen<Value[Field]> }
              : Value;

/** A state as a client gets it: a `map()` comes as a Map, and a `list()` as an array. */
export type Fetched<State> = State extends Map<unknown, unknown> | Set<unknown> | Date | Uint8Array | readonly unknown[]
  ? State
  : unknown extends State
    ? State
    : {
        [Field in keyof State]: State[Field] extends BigMap<infer Item>
          ? Map<string, Item>
          : State[Field] extends BigList<infer Item>
            ? Item[]
            : State[Field];
      };
