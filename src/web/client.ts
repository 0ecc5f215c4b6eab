import type { AnyEvent, Key } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { type KnownOptions, refuseUnknown } from '../app/options.ts';
import type { Topic } from '../app/topic.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { SlotmeshError } from '../base/errors.ts';
import { checkPlain } from '../base/plain.ts';
import { closed, Deadline, type WaitOptions } from '../client/deadline.ts';
import type { Publication, SubscribeOptions } from '../client/publication.ts';
import { pack, pageLimits } from '../wire/page-messages.ts';
import { type ConnectionState, Session } from './session.ts';
import { Subscription, Watch } from './streams.ts';
import type { TokenSource } from './tokens.ts';
import type { AnyApp, InputOf, Known, ReplyOf, StateOf, ValueOf } from './types.ts';
import type { WebWorld } from './world.ts';

export interface WebCallOptions extends WaitOptions {
  /** An idempotency key of this subject's own, for a call that the page itself may repeat, as after a reload. */
  readonly id?: string | undefined;
}

export interface LeaveOptions extends WaitOptions {
  /** Called if the event has been sent because the page was away for too long, and the page has come back after all. */
  readonly onSent?: (() => void) | undefined;
}

const waitOptions: KnownOptions<WaitOptions> = { timeoutMs: true, signal: true };
const callOptions: KnownOptions<WebCallOptions> = { ...waitOptions, id: true };
const leaveOptions: KnownOptions<LeaveOptions> = { ...waitOptions, onSent: true };
const subscribeOptions: KnownOptions<SubscribeOptions> = {
  ...waitOptions,
  key: true,
  from: true,
  follow: true,
  skipExpired: true,
  onStart: true,
};

/** How long `close` waits for calls that have no answer yet. */
const drainMs = 5000;

/**
 * A connection to a cluster for a page, under a grant. Its calls take effect once and in order, and its subscriptions
 * have no gap and no repeat, whatever becomes of its WebSocket.
 */
export class WebClient<App = AnyApp> {
  readonly #session: Session;
  #closing: Promise<void> | undefined;

  /** Users call `connect`. */
  static async open<App>(
    world: WebWorld,
    urls: readonly string[],
    options: WaitOptions & { readonly token: TokenSource },
  ): Promise<WebClient<App>> {
    const deadline = new Deadline(world.clock, options);
    if (deadline.reason) throw deadline.reason;
    const session = new Session(world, urls, options.token);
    const opened = new Promise<void>((resolve, reject) => {
      session.watchers.add((state, cause) => (state === 'connected' ? resolve() : reject(cause)));
    });
    try {
      await deadline.race(opened);
      return new WebClient(session);
    } catch (error) {
      const { trouble } = session.link;
      session.close();
      const { code, message } = error as SlotmeshError;
      throw code === 'TIMEOUT' && trouble ? new SlotmeshError(code, `${message}: ${trouble.message}`) : error;
    } finally {
      deadline.end();
      session.watchers.clear();
    }
  }

  private constructor(session: Session) {
    this.#session = session;
  }

  /** That of its grant. */
  get subject(): string {
    return this.#session.link.subject!;
  }

  /** While it is `'reconnecting'`, calls are queued and streams wait. */
  get state(): ConnectionState {
    return this.#session.state;
  }

  /**
   * Calls back at each change of `state`, with the cause unless it was `close`. Returns what stops that.
   *
   * @example
   * web.onState((state) => { banner.hidden = state === 'connected'; });
   */
  onState(listener: (state: ConnectionState, cause: SlotmeshError | undefined) => void): () => void {
    this.#session.watchers.add(listener);
    return () => void this.#session.watchers.delete(listener);
  }

  /**
   * Resolves once the event is committed. The cluster carries it on from there.
   *
   * @example
   * await web.send('say', { room, text: 'hello' });
   */
  async send<Event extends string | AnyEvent>(
    event: Known<App, Event, AnyEvent>,
    payload: NoInfer<InputOf<App, Event>>,
    options?: WebCallOptions,
  ): Promise<void> {
    await this.#session.call('send', fieldsOf(event, payload, options?.id), known(options, callOptions));
  }

  /**
   * The first committed reply from any hop. Rejects with `NO_REPLY` if the flow ends without one.
   *
   * @example
   * const { seat } = await web.request('join', { room });
   */
  async request<Event extends string | AnyEvent>(
    event: Known<App, Event, AnyEvent>,
    payload: NoInfer<InputOf<App, Event>>,
    options?: WebCallOptions,
  ): Promise<ReplyOf<App, Event>> {
    return this.#session.call('request', fieldsOf(event, payload, options?.id), known(options, callOptions));
  }

  /**
   * Registers an event that is sent once: on `close`, or a few seconds after this client is gone. Resolves with what
   * takes it back.
   *
   * @example
   * await web.onLeave('leave', { room });
   */
  async onLeave<Event extends string | AnyEvent>(
    event: Known<App, Event, AnyEvent>,
    payload: NoInfer<InputOf<App, Event>>,
    options?: LeaveOptions,
  ): Promise<() => Promise<void>> {
    const session = this.#session;
    const registered = session.call('onLeave', fieldsOf(event, payload), known(options, leaveOptions));
    const id = session.lastId;
    const cancel = async (): Promise<void> => {
      session.leaves.delete(id);
      await session.call('cancelLeave', `,${id}`, undefined);
    };
    session.confirmedLeave ??= 0;
    session.leaves.set(id, options?.onSent);
    await registered.catch((error: SlotmeshError) => {
      session.leaves.delete(id);
      // Its caller takes it for not registered, and has no way to take it back.
      if (error.outcome === 'unknown') cancel().catch(() => {});
      throw error;
    });
    return cancel;
  }

  /** A key's committed state, or `undefined` if it has none. */
  async get<Unit extends string | UnitDefinition>(
    unit: Known<App, Unit, UnitDefinition>,
    key: Key,
    options?: WaitOptions,
  ): Promise<StateOf<App, Unit> | undefined> {
    return this.#session.call(
      'get',
      `,${JSON.stringify(nameOf(unit))},${pack(checked(key))}`,
      known(options, waitOptions),
    );
  }

  /**
   * A key's state now, and then as it changes. A watcher that is slower than the changes skips some.
   *
   * @example
   * for await (const state of web.watch('room', room)) draw(state);
   */
  watch<Unit extends string | UnitDefinition>(
    unit: Known<App, Unit, UnitDefinition>,
    key: Key,
    options?: WaitOptions,
  ): AsyncIterableIterator<StateOf<App, Unit> | undefined> {
    return this.#session.open(
      new Watch<StateOf<App, Unit> | undefined>(nameOf(unit), checked(key)),
      known(options, waitOptions),
    );
  }

  /**
   * A topic's publications, in order for each publishing key.
   *
   * @example
   * for await (const { value } of web.subscribe('messages', { key: room, from: 'start' })) show(value);
   */
  subscribe<Given extends string | Topic>(
    topic: Known<App, Given, Topic>,
    options: SubscribeOptions = {},
  ): AsyncIterableIterator<Publication<ValueOf<App, Given>>> {
    checked(known(options, subscribeOptions).key);
    return this.#session.open(new Subscription<ValueOf<App, Given>>(nameOf(topic), options), options);
  }

  /** Ends the streams, sends the leaves, waits a few seconds for calls that have no answer yet, and fails the rest. */
  close({ timeoutMs = drainMs }: Pick<WaitOptions, 'timeoutMs'> = {}): Promise<void> {
    this.#closing ??= this.#close(timeoutMs);
    return this.#closing;
  }

  async #close(timeoutMs: number): Promise<void> {
    const session = this.#session;
    session.endStreams();
    // If it does not get through, the leaves are sent once the page is missed.
    const isKnown = session.leaves.size > 0 || (session.hasSent && session.state === 'connected');
    if (isKnown) void (async () => session.call('close', '', { timeoutMs }))().catch(() => {});
    session.refusal ??= closed();
    await session.drain(timeoutMs);
    session.close();
  }
}

/** An `id` under another name would let a payment through twice. */
function known<Options extends object | undefined>(options: Options, names: Record<string, true>): Options {
  if (options === undefined) return options;
  if (typeof options !== 'object' || options === null)
    throw new SlotmeshError('BAD_INPUT', `options must be an object, found ${shown(options)}`);
  refuseUnknown<object>('the call', options, names, 'BAD_INPUT');
  return options;
}

function nameOf(part: string | { readonly name: string }): string {
  const name = typeof part === 'string' ? part : part?.name;
  if (typeof name === 'string' && name.isWellFormed()) return name;
  throw new SlotmeshError('BAD_INPUT', `an event, unit or topic must be given by its name, found ${shown(part)}`);
}

function checked<Value>(value: Value, what = 'a key'): Value {
  checkPlain(value, what, pageLimits.messageBytes);
  return value;
}

function fieldsOf(event: string | AnyEvent, payload: unknown, id?: string): string {
  if (id !== undefined && !(typeof id === 'string' && id.isWellFormed()))
    throw new SlotmeshError('BAD_INPUT', `an idempotency key must be a text, found ${shown(id)}`);
  return `,${JSON.stringify(nameOf(event))},${pack(checked(payload, 'payload'))},${JSON.stringify(id ?? null)}`;
}
