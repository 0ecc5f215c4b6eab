import { type Cancel, type Clock, every } from '../../base/world.ts';
import { Cursor } from '../../client/cursor.ts';
import { type Extent, type Following, longer } from '../../client/following.ts';
import { startIn } from '../../client/subscription.ts';
import type { PartitionRead, Publications } from '../../wire/calls.ts';
import { type Lineage, placeBefore } from '../../wire/generations.ts';
import { partitions } from '../../wire/partitions.ts';
import type { FanOutLimits } from './limits.ts';
import { PartitionFeed, type PartitionHost } from './partition-feed.ts';
import type { Subscriber } from './subscriber.ts';
import type { KeptPages } from './topic-page.ts';

export interface TopicFeedParts {
  readonly following: Following;
  readonly clock: Clock;
  readonly limits: FanOutLimits;
  readonly keptPages: KeptPages;
}

/** Feeds one topic to its subscribers on this node, for as long as it has any. */
export class TopicFeed implements PartitionHost {
  readonly limits: FanOutLimits;
  readonly keptPages: KeptPages;
  readonly #following: Following;
  readonly #topic: string;
  readonly #partitions: readonly PartitionFeed[];
  readonly #stopProgress: Cancel;
  readonly #onUnused: () => void;
  #lineage: Lineage;
  #users = 0;

  constructor({ following, clock, limits, keptPages }: TopicFeedParts, extent: Extent, onUnused: () => void) {
    const feeds = extent.spans.map((span, at) => new PartitionFeed(at, placeBefore(span, span.end), this));
    this.limits = limits;
    this.keptPages = keptPages;
    this.#following = following;
    this.#topic = extent.topic;
    this.#lineage = extent.lineage;
    this.#partitions = feeds;
    this.#onUnused = onUnused;
    // One partition at a time, so that thousands of sockets are not written to at once.
    let turn = 0;
    this.#stopProgress = every(clock, limits.progressMs / feeds.length, () =>
      feeds[turn++ % feeds.length]!.tellProgress(),
    );
  }

  /** The extent must have been asked for after they subscribed. */
  start(subscribers: readonly Subscriber[], extent: Extent): void {
    this.#lineage = longer(this.#lineage, extent.lineage);
    this.#users++;
    for (const subscriber of subscribers) {
      try {
        if (subscriber.recipient.isOpen) this.#start(subscriber, extent);
      } catch (error) {
        subscriber.recipient.fail(error);
      }
    }
    for (const feed of this.#partitions) feed.read();
    this.#release();
  }

  async read(partition: number, read: PartitionRead, signal?: AbortSignal): Promise<Publications> {
    const found = await this.#following.read(this.#topic, partition, read, { signal, timeoutMs: this.limits.reachMs });
    this.#lineage = longer(this.#lineage, found.lineage);
    return found;
  }

  cursorOf(subscriber?: Subscriber): Cursor {
    const places = this.#partitions.map(({ place }, partition) => subscriber?.places.get(partition) ?? place);
    return new Cursor(this.#topic, this.#lineage.clusters, places);
  }

  #start(subscriber: Subscriber, extent: Extent): void {
    const { recipient, key, options, places } = subscriber;
    const { cursor, unread } = startIn(extent, key, options);
    subscriber.tell(cursor.text());
    if (unread.length === 0) recipient.end();
    if (!recipient.isOpen) return;
    if (options.follow === false) subscriber.ending = { spans: extent.spans, left: unread.length };
    for (const partition of key === undefined ? partitions : unread) places.set(partition, cursor.place(partition));
    subscriber.toldChunk = cursor.place(unread[0]!).chunk;
    this.#attach(
      subscriber,
      unread.map((partition) => this.#partitions[partition]!),
    );
    for (const partition of unread) this.#partitions[partition]!.add(subscriber, extent.spans[partition]!);
  }

  /** Apart from `#start`, so that these closures hold on to nothing more. */
  #attach(subscriber: Subscriber, feeds: PartitionFeed[]): void {
    this.#users++;
    subscriber.resume = () => {
      // A slow listener may be full again after the first, so each has its turn at being that.
      feeds.push(feeds.shift()!);
      for (const feed of feeds) feed.resume(subscriber);
    };
    subscriber.recipient.onClose = () => {
      for (const feed of feeds) feed.remove(subscriber);
      this.#release();
    };
  }

  #release(): void {
    if (--this.#users > 0) return;
    this.#stopProgress();
    this.#onUnused();
  }
}
