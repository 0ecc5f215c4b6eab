import type { BigList } from './big-list.ts';
import type { BigMap } from './big-map.ts';
import type { EventType } from './event.ts';
import type { Topic } from './topic.ts';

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
  /** The owner's wall clock, in epoch milliseconds. */
  readonly now: number;
  /** The event's own time if it names one, else `now`. */
  readonly time: number;
  readonly state: Frozen<State>;
  /** Aborts when an async handler times out or its slot moves away. */
  readonly signal: AbortSignal;
  /** Writes to the node's log, with the unit and the key. */
  readonly log: HandlerLog;
}

/** What a handler sees. All that it does through here commits together, or not at all. */
export interface Context<State, Reply = never> extends Omit<QueryContext<State>, 'state'> {
  /** This unit's state for this key. Change it in place, or assign a new one. */
  state: State;
  /** Forgets this unit's state for this key. Timers stay. */
  clear(): void;
  /**
   * Sends an event on, as part of this flow.
   *
   * @example
   * ctx.emit(Word, { word: 'be' });
   */
  emit<Payload>(event: EventType<unknown, Payload, Reply>, payload: NoInfer<Payload>): void;
  /** Answers the client that started this flow. */
  reply(value: Reply): void;
  publish<Value>(topic: Topic<Value>, value: NoInfer<Value>): void;
  /**
   * Sends an event later, as a new flow. The name is this unit's and key's own; setting it again replaces the timer.
   *
   * @example
   * ctx.timer('silence', 60_000, Silent, { device: ctx.key });
   */
  timer<Payload>(
    name: string,
    delayMs: number,
    event: EventType<unknown, Payload, unknown>,
    payload: NoInfer<Payload>,
  ): void;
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
