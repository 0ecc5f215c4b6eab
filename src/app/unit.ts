import { SlotmeshError } from '../base/errors.ts';
import type { Reader } from '../base/reader.ts';
import type { Writer } from '../base/writer.ts';
import type { Context, Frozen, QueryContext } from './context.ts';
import { Defaults } from './defaults.ts';
import type { AnyEvent, EventType } from './event.ts';
import { type AnyIndexes, checkIndexes, type Indexes } from './indexes.ts';
import { checkFormerly, checkName, checkNumber } from './name.ts';
import { noteOptions } from './options.ts';
import { defaultPolicy, type Policy, type PolicyOptions, policyOf, policyOptions } from './policy.ts';
import type { FormerlyOption, Renamable } from './renames.ts';

export interface UnitOptions<State, Declared = Indexes<State>> extends PolicyOptions, FormerlyOption {
  /** Makes the state of a key that has none. Without it the unit is stateless. */
  readonly state?: () => State;
  /** Clears a key after this long without an event. Queries do not count, and pending timers postpone it. */
  readonly idleMs?: number;
  /** Events that it may emit. Windows then wait for its feeds even before it has emitted the first. */
  readonly emits?: readonly AnyEvent[];
  /** What `select` and `count` find keys by: for each name, a function of the state alone. */
  readonly indexes?: Declared & Indexes<NoInfer<State>>;
  /** Of the state's shape. 1 by default. Code refuses state of a higher version than its own. */
  readonly version?: number;
  /** Turns a state of an older version into this one, when its key is next used. */
  // biome-ignore lint/suspicious/noExplicitAny: the old shape is whatever the user declares it to be
  readonly migrate?: (old: any, version: number) => NoInfer<State>;
}

/** The union, unlike a bare `void`, refuses a handler that returns a value by mistake. */
export type Handler<Payload, State, Reply> = (payload: Payload, ctx: Context<State, Reply>) => void | Promise<void>;

export type Query<Payload, State, Reply> = (
  payload: Payload,
  ctx: QueryContext<State>,
) => Reply | Frozen<Reply> | Promise<Reply | Frozen<Reply>>;

export type FailedHandler<Payload, State, Reply> = (
  payload: Payload,
  error: Error,
  ctx: Context<State, Reply>,
) => void | Promise<void>;

export interface Tries {
  readonly attempt: number;
  readonly attempts: number;
}

/** What a payload says about how its handler is run. */
export interface Refinement {
  readonly policy?: Policy | undefined;
  /** The `traceparent` of the span that it follows from. */
  readonly parent?: string | undefined;
}

/** What a payload says about its handler's failure. */
export interface Description {
  /** Names the work in messages, in place of its unit and event. */
  readonly title?: string;
  /** For the log, if each attempt is an event of its own. */
  readonly tries?: Tries;
}

/** One `.on` or `.query`. */
export interface Binding {
  readonly event: AnyEvent;
  readonly isQuery: boolean;
  readonly handler: (payload: never, ctx: never) => unknown;
  readonly policy: Policy;
  readonly failed?: FailedHandler<never, never, never> | undefined;
  /** Its promise waits for nothing outside, so reads wait for it as for a plain handler. */
  readonly isBrief?: boolean;
  /** Runs without the unit's state, and so needs no key. */
  readonly isStateless?: boolean;
  /** These two are for private events. */
  readonly refine?: ((payload: never) => Refinement) | undefined;
  readonly describe?: ((payload: never) => Description) | undefined;
}

/** Takes the place of `Writer.value` and `Reader.value`. What it writes is MessagePack too, for code that lacks it. */
export interface StateCodec {
  write(writer: Writer, state: never): void;
  read(reader: Reader): unknown;
}

/** What a node needs of a unit. */
export interface UnitDefinition<State = unknown, Declared extends AnyIndexes = AnyIndexes> extends Renamable {
  readonly state: (() => State) | undefined;
  /** Goes with `state`. */
  readonly defaults: Defaults | undefined;
  readonly idleMs: number | undefined;
  /** When a state began to be idle, if that is not at its last event. Nothing while it must be kept. */
  readonly idleSince?: ((state: never) => number | undefined) | undefined;
  /** For states that have a quicker encoding than the general one. */
  readonly codec?: StateCodec | undefined;
  /** All states for which this holds have the same values in its indexes, and none is idle. It saves a run 1.5% of its CPU. */
  readonly isSteady?: ((state: never) => boolean) | undefined;
  readonly isWorkflow?: boolean;
  readonly emits: readonly AnyEvent[];
  readonly version: number;
  readonly migrate: ((old: unknown, version: number) => unknown) | undefined;
  readonly indexes: Declared;
  readonly bindings: readonly Binding[];
  /** What a client is shown of a key's state, if a built-in unit keeps more than that. */
  readonly view?: ((state: never) => unknown) | undefined;
  /** Only a `window` or a `join` has this. */
  readonly windows?: WindowControls | undefined;
}

/** What the cluster needs to know of a window or a join. */
export interface WindowControls {
  /** Of its spans. */
  readonly signature: string;
  /** Closes all that a key has open. */
  readonly end: EventType<{ readonly key: string }>;
  /** Of the event that closes one window. */
  readonly closeName: string;
  /** Whether any of its handlers, and not only those of a close, may emit the time of an event that it has kept. */
  readonly emitsKept: boolean;
  /** Whether it keeps its events, under their names, until a window closes. */
  readonly keepsEvents: boolean;
  /** Whether it keeps them by the place of their kind among its handlers, as a join does. */
  readonly hasSides: boolean;
  /** Nothing unless it closes by a clock of event time. */
  clocked(): Clocked | undefined;
  /** The same unit, but only `end` closes its windows. */
  held(): UnitDefinition;
  areOpen(state: unknown): boolean;
  /** What a client is shown of a key's state; nothing if no window is open. */
  view(state: unknown): unknown;
}

export interface Clocked {
  readonly latenessMs: number;
  /** The earliest start of a window that an event of this time or later could open. */
  firstStart(time: number): number;
}

export interface Unit<State = unknown, Declared extends AnyIndexes = AnyIndexes>
  extends UnitDefinition<State, Declared> {
  /**
   * Handles an event. Units that take the same event run in the app's order and commit together.
   *
   * @example
   * tally.on(Word, (_, ctx) => { ctx.state.n += 1; });
   */
  on<Payload, Reply>(
    event: EventType<unknown, Payload, Reply>,
    handler: Handler<Payload, State, Reply>,
    options?: PolicyOptions,
  ): this;
  /**
   * Takes an event whose last attempt has failed in this unit, in place of a dead letter. The state is that from
   * before the event, and no other unit takes it.
   *
   * @example
   * billing.failed(Collect, (_, error, ctx) => { ctx.state.unpaid = error.message; });
   */
  failed<Payload, Reply>(
    event: EventType<unknown, Payload, Reply>,
    handler: FailedHandler<Payload, State, Reply>,
  ): this;
  /**
   * Answers an event with what the function returns. It works on a copy of the state, and writes nothing.
   *
   * @example
   * tally.query(Count, (_, ctx) => ctx.state.n);
   */
  query<Payload, Reply>(event: EventType<unknown, Payload, Reply>, query: Query<Payload, State, NoInfer<Reply>>): this;
}

/**
 * Declares a unit: handlers, and the state that they keep for each key.
 *
 * @example
 * const tally = unit('tally', { state: () => ({ n: 0 }) }).on(Word, (_, ctx) => { ctx.state.n += 1; });
 */
export function unit<State = undefined, Declared extends AnyIndexes = AnyIndexes>(
  name: string,
  options: UnitOptions<State, Declared> = {},
): Unit<State, Declared> {
  checkName("a unit's name", name);
  checkFormerly(`unit "${name}"`, name, options.formerly);
  const { state, idleMs, emits = [], version = 1, migrate } = options;
  const refuse = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `unit "${name}": ${cause}`);
  for (const [option, value] of Object.entries({ idleMs, version })) {
    checkNumber(`unit "${name}": ${option}`, value, 1);
  }
  if (!Number.isSafeInteger(version)) throw refuse('version must be a whole number');
  if (!Array.isArray(emits) || emits.some((it) => typeof it?.name !== 'string'))
    throw refuse('emits must be a list of events');
  if (state !== undefined && typeof state !== 'function') throw refuse('state must be a function, such as () => ({})');
  const { indexes = {} as Declared } = options;
  checkIndexes(name, indexes, state !== undefined);

  const unitPolicy = policyOf(`unit "${name}"`, options, defaultPolicy);
  const bindings: Binding[] = [];
  const bind = (
    event: AnyEvent,
    handler: Binding['handler'],
    isQuery: boolean,
    own?: PolicyOptions,
  ): Unit<State, Declared> => {
    if (typeof event?.name !== 'string' || typeof handler !== 'function') {
      throw refuse(`.${isQuery ? 'query' : 'on'} takes an event and a function`);
    }
    if (bindings.some((other) => other.event.name === event.name)) throw refuse(`it takes "${event.name}" twice`);
    const what = `unit "${name}" on "${event.name}"`;
    bindings.push({ event, handler, isQuery, policy: policyOf(what, own ?? {}, unitPolicy) });
    return noteOptions(made, what, own, policyOptions);
  };
  const bindFailed = (event: AnyEvent, failed: Binding['failed']): Unit<State, Declared> => {
    const at = bindings.findIndex((it) => it.event === event && !it.isQuery && !it.failed);
    if (at < 0 || typeof failed !== 'function') {
      throw refuse('.failed takes an event that .on has taken, and a function, once for each event');
    }
    bindings[at] = { ...bindings[at]!, failed };
    return made;
  };
  const made: Unit<State, Declared> = {
    name,
    formerly: options.formerly,
    state,
    defaults: state && new Defaults(state),
    idleMs,
    emits,
    version,
    migrate,
    indexes,
    bindings,
    on: (event, handler, own) => bind(event, handler, false, own),
    failed: (event, handler) => bindFailed(event, handler as Binding['failed']),
    query: (event, query, own?: object) => noteOptions(bind(event, query, true), `.query of unit "${name}"`, own, {}),
  };
  return noteOptions(made, `unit "${name}"`, options, {
    state: true,
    ...policyOptions,
    idleMs: true,
    emits: true,
    version: true,
    migrate: true,
    indexes: true,
    formerly: true,
  });
}
