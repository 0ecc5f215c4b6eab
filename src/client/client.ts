import { unknownName } from '../app/app.ts';
import type { Fetched } from '../app/context.ts';
import { type AnyEvent, type EventType, type Key, toKey } from '../app/event.ts';
import type { AnyIndexes } from '../app/indexes.ts';
import type { Topic } from '../app/topic.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { cancelEventOf } from '../app/workflows/definition.ts';
import { SlotmeshError } from '../base/errors.ts';
import { claimedId, senderId } from '../base/ids.ts';
import { randomId } from '../base/random.ts';
import type { World } from '../base/world.ts';
import type { Filter } from '../directory/records.ts';
import type { AppOutline, DeadLetter } from '../wire/calls.ts';
import { eventIn } from '../wire/calls.ts';
import { Tracking } from '../wire/entry.ts';
import { checkGrantRequest } from '../wire/grant-request.ts';
import { requireOutlinedScope } from '../wire/scopes.ts';
import { eventFrom } from './addressing.ts';
import { Admin } from './admin.ts';
import type { Runs } from './bulk.ts';
import { type ListOptions, listLetters } from './dead-letters.ts';
import { closed, type WaitOptions } from './deadline.ts';
import { type Failures, failuresOf } from './failures.ts';
import { Feeds, feedsOf } from './feeds.ts';
import { Following, followingOf } from './following.ts';
import { Gets } from './gets.ts';
import type { GrantOptions } from './grant.ts';
import type { CountOptions, SelectOptions } from './index-query.ts';
import type { KeyFailureOptions } from './key-failures.ts';
import { Peers } from './peers.ts';
import { type CallOptions, Posting, type SendAllOptions } from './posting.ts';
import type { Publication, SubscribeOptions } from './publication.ts';
import { allSlots, cellOf, type Named, nameOf, scanStates } from './reading.ts';
import { count, type Selected, select } from './select.ts';
import { Sender } from './sender.ts';
import { Sessions, sessionsOf } from './sessions.ts';
import { acknowledged, settle } from './settling.ts';
import type { ClusterStatus, DirectoryRecord, Whereabouts } from './status.ts';
import { stream } from './stream.ts';
import { Subscription } from './subscription.ts';
import { watchState } from './watching.ts';

/** How long `close` waits for events that have no answer yet. */
const drainMs = 5000;
const feedsDrainMs = 1000;

export interface CancelOptions extends WaitOptions {
  /** Gives up the run's calls and attempts that are under way. What they go on to do may stay done. */
  readonly force?: boolean | undefined;
}

/** A connection to a cluster. It sends each event straight to its key's owner, and follows slots as they move. */
export class Client {
  /** What only a holder of the cluster's secret may do. */
  readonly admin: Admin;
  readonly [feedsOf]: Feeds;
  readonly [failuresOf]: Failures;
  readonly [followingOf]: Following;
  readonly [sessionsOf]: Sessions;
  readonly #peers: Peers;
  readonly #sender: Sender;
  readonly #posting: Posting;
  readonly #gets: Gets;

  /** Users call `connect`. A holder of a token gives a random `claim`, which proves its id. */
  static async open(world: World, seeds: readonly string[], options?: WaitOptions, claim?: string): Promise<Client> {
    const id = claim === undefined ? senderId('c', randomId(world.random)) : claimedId(claim);
    const peers = new Peers(world, id, seeds, claim);
    try {
      await peers.open(options);
    } catch (error) {
      peers.close();
      throw error;
    }
    return new Client(peers);
  }

  private constructor(peers: Peers) {
    this.#peers = peers;
    this.#sender = new Sender(peers);
    this[failuresOf] = this.#sender.failures;
    this[feedsOf] = new Feeds(peers);
    this[followingOf] = new Following(peers);
    this[sessionsOf] = new Sessions(this.#sender, peers.id);
    this.#posting = new Posting(this.#sender, this[feedsOf], peers.world);
    this.#gets = new Gets(peers);
    this.admin = new Admin(peers, this.#sender, this.#posting);
  }

  /**
   * Resolves once the event is committed. The cluster carries it on from there.
   *
   * @example
   * await client.send(Line, { text: 'to be or not to be' });
   */
  send<Input>(
    event: EventType<Input, unknown, unknown>,
    payload: NoInfer<Input>,
    options?: CallOptions,
  ): Promise<void> {
    return this.#posting.call(Tracking.none, event, payload, options);
  }

  /**
   * The first committed reply from any hop. Rejects with `NO_REPLY` if the flow ends without one.
   *
   * @example
   * const count = await client.request(Count, { word: 'be' });
   */
  request<Input, Reply>(
    event: EventType<Input, unknown, Reply>,
    payload: NoInfer<Input>,
    options?: CallOptions,
  ): Promise<Reply> {
    return this.#posting.call(Tracking.first, event, payload, options);
  }

  /**
   * Every reply of the flow. A hop's replies come before those of the hops that it caused.
   *
   * @example
   * for await (const hit of client.replies(Search, { text: 'darcy' })) console.log(hit);
   */
  replies<Input, Reply>(
    event: EventType<Input, unknown, Reply>,
    payload: NoInfer<Input>,
    options?: CallOptions,
  ): AsyncIterableIterator<Reply> {
    return this.#posting.replies(event, payload, options);
  }

  /**
   * Sends all payloads, reading the source only as fast as the cluster takes them, and resolves with their number.
   * Once one is refused it sends no more, unless `onReject` is given; its `SendAllError` tells which were committed.
   * `timeoutMs` bounds a wait without progress.
   *
   * @example
   * await client.sendAll(Line, lines.map((text) => ({ text })));
   */
  async sendAll<Input>(
    event: EventType<Input, unknown, unknown>,
    payloads: Iterable<NoInfer<Input>> | AsyncIterable<NoInfer<Input>> | Runs<NoInfer<Input>>,
    options?: SendAllOptions,
  ): Promise<number> {
    return this.#posting.all(event, payloads, options);
  }

  /**
   * Resolves once all that this client has sent so far has run, on every hop. Rejects if any of it became a dead
   * letter that no call has told of.
   */
  settled(options?: WaitOptions): Promise<void> {
    return this.#peers.within(options, (deadline) => settle(this.#peers, this.#sender, deadline));
  }

  /**
   * A key's committed state, or `undefined` if it has none.
   *
   * @example
   * const state = await client.get(tally, 'be');
   */
  get<State>(unit: Named<UnitDefinition<State>>, key: Key, options?: WaitOptions): Promise<Fetched<State> | undefined> {
    try {
      return this.#gets.get(cellOf(this.#peers, unit, key), options) as Promise<Fetched<State> | undefined>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Fails a workflow's run, and resolves with whether it was under way. Its undos follow, once the calls and attempts
   * that it has begun have ended. With `force` it waits for none of them.
   *
   * @example
   * await client.cancel(checkout, 'order-7');
   */
  async cancel(
    workflow: Named<UnitDefinition>,
    key: Key,
    { force = false, ...options }: CancelOptions = {},
  ): Promise<boolean> {
    const name = nameOf(workflow);
    return this.request(cancelEventOf(name), { key: toKey(key), force }, options).catch(async (error) => {
      if (error.code !== 'UNKNOWN_EVENT') throw error;
      const workflows = (await this.outline(options)).units.filter(({ isWorkflow }) => isWorkflow).map((it) => it.name);
      const known = workflows.length > 0 ? `the app has ${workflows.join(', ')}` : 'the app has none';
      throw new SlotmeshError('UNKNOWN_UNIT', `unknown workflow "${name}": ${known}`);
    });
  }

  /**
   * Every key's state, in no order. Each is committed, but they are not all of one instant. If some cannot be read, it
   * gives all the others and then fails with their keys, unless `onFailure` hears of them.
   */
  scan<State>(
    unit: Named<UnitDefinition<State>>,
    options?: WaitOptions & KeyFailureOptions,
  ): AsyncIterableIterator<{ key: string; state: Fetched<State> }> {
    return scanStates(this.#peers, unit, options);
  }

  /**
   * One page of a unit's keys with their committed states, in the order of an index. Equal values come by key.
   *
   * @example
   * const { rows, cursor } = await client.select(customer, { by: 'usage', gte: 0.8, order: 'desc', limit: 20 });
   */
  select<State, Declared extends AnyIndexes>(
    unit: Named<UnitDefinition<State, Declared>>,
    options: NoInfer<SelectOptions<Declared>>,
  ): Promise<Selected<Fetched<State>>> {
    return select(this.#peers, nameOf(unit), options as SelectOptions);
  }

  /**
   * The number of keys that `select` would find with these bounds.
   *
   * @example
   * const owing = await client.count(customer, { by: 'unpaid', eq: ['pro'] });
   */
  count<Declared extends AnyIndexes>(
    unit: Named<UnitDefinition<unknown, Declared>>,
    options: NoInfer<CountOptions<Declared>>,
  ): Promise<number> {
    return count(this.#peers, nameOf(unit), options as CountOptions);
  }

  /** The keys for which a window unit has a window open, in no order. */
  openWindows(unit: Named<UnitDefinition>, options?: WaitOptions): AsyncIterableIterator<{ key: string }> {
    return allSlots(this.#peers, options, (slot, after, signal) =>
      this.#peers.askOwner('openWindows', { slot, unit: nameOf(unit), after }, { ...options, signal }),
    );
  }

  /** A key's state now, and then as it changes. A watcher that is slower than the changes skips some. */
  watch<State>(
    unit: Named<UnitDefinition<State>>,
    key: Key,
    options?: WaitOptions,
  ): AsyncIterableIterator<Fetched<State> | undefined> {
    return watchState(this[followingOf], nameOf(unit), key, options);
  }

  /**
   * A topic's publications, in order for each publishing key.
   *
   * @example
   * for await (const { key, value, cursor } of client.subscribe(Alerts, { from: 'start' })) console.log(key, value);
   */
  subscribe<Value>(
    topic: Named<Topic<Value>>,
    options: SubscribeOptions = {},
  ): AsyncIterableIterator<Publication<Value>> {
    return stream(options.signal, true, (signal) => {
      const subscription = new Subscription<Value>(this[followingOf], nameOf(topic), { ...options, signal });
      // What this client sends from here on comes after `now`. A caller with `onStart` sees to that itself.
      const release = (options.from ?? 'now') === 'now' && !options.onStart ? this.#sender.producer.hold() : () => {};
      subscription.started.then(release, release);
      return subscription.read();
    });
  }

  /**
   * The events that failed for good, in no order.
   *
   * @example
   * for await (const letter of client.deadLetters({ unit: 'billing', match: 'timed out' })) console.log(letter);
   */
  deadLetters(options?: ListOptions): AsyncIterableIterator<DeadLetter> {
    return listLetters(this.#peers, options);
  }

  /**
   * A token for a page or another runtime, which may do only what is listed, and only for a while.
   *
   * @example
   * const token = await client.grant({ subject: user.id, expiresInMs: 600_000, send: [{ event: Say, key: roomId }] });
   */
  async grant(grant: GrantOptions, options?: WaitOptions): Promise<string> {
    return this.#peers.askHolder('grant', checkGrantRequest(grant), options);
  }

  status(options?: WaitOptions): Promise<ClusterStatus> {
    return this.#peers.askPromptly('status', null, options);
  }

  /** A key's slot, and the nodes that hold it. */
  async where(key: Key, options?: WaitOptions): Promise<Whereabouts> {
    return this.#peers.askAny('where', { key: toKey(key) }, options);
  }

  /** A node's or a member's record, and the hops through the directory that reached it. */
  locate(id: string, options?: WaitOptions): Promise<DirectoryRecord & { readonly hops: number }> {
    return this.#peers.askPromptly('locate', { id }, options);
  }

  /**
   * The records of the live nodes and members that match, least loaded first.
   *
   * @example
   * const [best] = await client.find({ service: 'thumbnails' });
   */
  find(filter: Filter = {}, options?: WaitOptions): Promise<DirectoryRecord[]> {
    return this.#peers.askAny('find', filter, options);
  }

  /** The events, units and topics of the app that the cluster runs. */
  outline(options?: WaitOptions): Promise<AppOutline> {
    return this.#peers.askHolder('outline', null, options);
  }

  /** One of the running app's events, for a program that does not import the app. */
  async event(name: string, options?: WaitOptions): Promise<AnyEvent> {
    const app = await this.outline(options);
    const { events, switches } = app;
    const outline = eventIn({ events }, name);
    const names = events.map((event) => event.name);
    if (outline) return eventFrom(outline, switches);
    requireOutlinedScope(app, 'send', name);
    throw unknownName('event', name, names);
  }

  /** Waits a few seconds for events that have no answer yet, fails whatever is left, and closes the connections. */
  async close({ timeoutMs = drainMs }: Pick<WaitOptions, 'timeoutMs'> = {}): Promise<void> {
    await this.#peers.within({ timeoutMs }, (deadline) => acknowledged(this.#sender, deadline)).catch(() => {});
    this.#sender.close(closed('not-applied'));
    await this[feedsOf].drain(Math.min(timeoutMs, feedsDrainMs));
    this.#peers.close();
  }
}
