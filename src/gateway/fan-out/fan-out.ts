import { toKey } from '../../app/event.ts';
import type { StateChange } from '../../base/state-change.ts';
import type { Clock } from '../../base/world.ts';
import type { Client } from '../../client/client.ts';
import { closed } from '../../client/deadline.ts';
import { type Extent, followingOf } from '../../client/following.ts';
import type { Publication } from '../../client/publication.ts';
import { type FanOutLimits, fanOutLimits } from './limits.ts';
import type { Listener, Listening, ListenOptions } from './listener.ts';
import { Recipient } from './recipient.ts';
import { StateFeed } from './state-feed.ts';
import { Subscriber } from './subscriber.ts';
import { TopicFeed, type TopicFeedParts } from './topic-feed.ts';
import { KeptPages } from './topic-page.ts';

/** Gives topics' publications and states' changes to the listeners on one node, who share its reads of the cluster. */
export class FanOut {
  readonly #parts: TopicFeedParts;
  readonly #open = new Set<Pick<Recipient<never>, 'end'>>();
  /** By stored name. */
  readonly #topics = new Map<string, TopicFeed>();
  /** By the name that they gave: those who wait for the next look at a topic's extent, while one is due or under way. */
  readonly #starting = new Map<string, Subscriber[]>();
  readonly #states = new Map<string, StateFeed>();
  /** What listeners have asked for in this turn of the event loop. */
  #tasks: (() => void)[] = [];
  readonly #joined = new Set<StateFeed>();
  #isClosed = false;

  constructor(client: Client, clock: Clock, limits: FanOutLimits = fanOutLimits) {
    this.#parts = { following: client[followingOf], clock, limits, keptPages: new KeptPages(clock, limits) };
  }

  subscribe(topic: string, options: ListenOptions, listener: Listener<Publication<unknown>>): Listening {
    const recipient = new Recipient(listener, this.#open);
    let subscriber: Subscriber | undefined;
    this.#soon(recipient, () => {
      subscriber = new Subscriber(recipient, options.key === undefined ? undefined : toKey(options.key), options);
      if (this.#starting.get(topic)?.push(subscriber)) return;
      this.#starting.set(topic, [subscriber]);
      queueMicrotask(() => void this.#startAll(topic));
    });
    return { resume: () => this.#soon(recipient, () => subscriber?.resume?.()), stop: () => recipient.stop() };
  }

  watch(unit: string, key: string, listener: Listener<StateChange>): Listening {
    const recipient = new Recipient(listener, this.#open);
    let feed: StateFeed | undefined;
    const join = (): void =>
      this.#soon(recipient, () => {
        feed ??= this.#stateFeedFor(recipient, unit, toKey(key));
        feed.join(recipient);
        this.#joined.add(feed);
      });
    join();
    return { resume: join, stop: () => recipient.stop() };
  }

  /** Ends every listener with `CLOSED`, and those that come later too. */
  close(): void {
    this.#isClosed = true;
    for (const recipient of [...this.#open]) recipient.end(closed());
    this.#parts.keptPages.clear();
  }

  /** So that no listener is called from within its own call, and those who come together share their reads. */
  #soon<Item>(recipient: Recipient<Item>, task: () => void): void {
    if (this.#tasks.length === 0) this.#parts.clock.soon(() => this.#runTasks());
    this.#tasks.push(() => {
      try {
        if (this.#isClosed) throw closed();
        if (recipient.isOpen) task();
      } catch (error) {
        recipient.fail(error);
      }
    });
  }

  #runTasks(): void {
    const tasks = this.#tasks;
    this.#tasks = [];
    for (const task of tasks) task();
    for (const feed of this.#joined) feed.read();
    this.#joined.clear();
  }

  /** A look that began before a subscriber came cannot tell it what `now` is, so that one waits for the next. */
  async #startAll(topic: string): Promise<void> {
    const { following, limits } = this.#parts;
    const waiting = this.#starting.get(topic)!;
    while (waiting.length > 0) {
      const subscribers = waiting.splice(0);
      await following.extent(topic, { timeoutMs: limits.reachMs }).then(
        (extent) => this.#topicFeedOf(extent).start(subscribers, extent),
        (error) => {
          for (const { recipient } of subscribers) recipient.fail(error);
        },
      );
    }
    this.#starting.delete(topic);
  }

  #topicFeedOf(extent: Extent): TopicFeed {
    const { topic } = extent;
    const feed = this.#topics.get(topic) ?? new TopicFeed(this.#parts, extent, () => this.#topics.delete(topic));
    this.#topics.set(topic, feed);
    return feed;
  }

  #stateFeedFor(recipient: Recipient<StateChange>, unit: string, key: string): StateFeed {
    const { following, limits } = this.#parts;
    const name = JSON.stringify([unit, key]);
    const feed = this.#states.get(name) ?? new StateFeed(following.watcher(unit, key), key, limits);
    this.#states.set(name, feed);
    feed.count++;
    recipient.onClose = () => {
      feed.remove(recipient);
      if (--feed.count === 0) this.#states.delete(name);
    };
    return feed;
  }
}
