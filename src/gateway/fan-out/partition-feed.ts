import { SlotmeshError } from '../../base/errors.ts';
import type { Cursor } from '../../client/cursor.ts';
import type { PartitionRead, Publications } from '../../wire/calls.ts';
import { isSameGeneration, type Place, placeBefore, type Span } from '../../wire/generations.ts';
import type { FanOutLimits } from './limits.ts';
import type { Subscriber } from './subscriber.ts';
import { compare, type Kept, type KeptPages, TopicPage } from './topic-page.ts';

/** What a partition needs of its topic. */
export interface PartitionHost {
  readonly limits: FanOutLimits;
  readonly keptPages: KeptPages;
  read(partition: number, read: PartitionRead, signal?: AbortSignal): Promise<Publications>;
  /** The subscriber's places, and those of the shared reads wherever it has none of its own. */
  cursorOf(subscriber?: Subscriber): Cursor;
}

/** A key, or nothing for all of them. */
type Wanted = string | undefined;

/**
 * Feeds one partition of a topic to its subscribers, by two reads at most. The **shared read** follows the partition's
 * end, and waits for nobody. The **catch-up read** serves those who are before that. Each subscriber is one of these:
 *
 * - in step: it has no place but the shared read's, so the publications of other keys cost it nothing;
 * - ahead: it waits for the shared read to reach its place;
 * - behind: it waits for a catch-up read;
 * - paused: its listener was not ready for the next publication.
 */
export class PartitionFeed {
  /** Of the shared read. */
  place: Place;
  readonly #partition: number;
  readonly #host: PartitionHost;
  /** Counts all that follow, in step or not. */
  readonly #wanted = new Map<Wanted, number>();
  readonly #inStep = new Map<Wanted, Set<Subscriber>>();
  readonly #ahead = new Set<Subscriber>();
  /** In the order of their turns. */
  readonly #behind = new Set<Subscriber>();
  readonly #paused = new Map<Subscriber, Kept | undefined>();
  /** The shared read's call that is under way. */
  #shared: { readonly keys: readonly string[] | undefined; readonly ending: AbortController } | undefined;
  #isCatchingUp = false;

  constructor(partition: number, place: Place, host: PartitionHost) {
    this.place = place;
    this.#partition = partition;
    this.#host = host;
  }

  /** Call `read` once all who start together have been added. */
  add(subscriber: Subscriber, span: Span): void {
    const { key } = subscriber;
    if (!subscriber.ending) {
      this.#wanted.set(key, (this.#wanted.get(key) ?? 0) + 1);
      this.#follow(span);
    }
    this.#sort(subscriber);
  }

  /** Starts whichever reads are needed. */
  read(): void {
    const sifted = this.#shared?.keys;
    const lacksSome = sifted && [...this.#wanted.keys()].some((key) => key === undefined || !sifted.includes(key));
    if (lacksSome) this.#readShared();
    this.#catchUp();
  }

  remove(subscriber: Subscriber): void {
    const { key } = subscriber;
    this.#leaveStep(subscriber);
    this.#ahead.delete(subscriber);
    this.#behind.delete(subscriber);
    this.#paused.delete(subscriber);
    if (subscriber.ending) return;
    const count = this.#wanted.get(key)! - 1;
    if (count > 0) this.#wanted.set(key, count);
    else this.#wanted.delete(key);
    if (this.#wanted.size === 0) this.#stopShared();
  }

  resume(subscriber: Subscriber): void {
    const page = this.#paused.get(subscriber)?.page;
    if (!this.#paused.delete(subscriber)) return;
    if (page) this.#serve(subscriber, page);
    else this.#sort(subscriber);
    this.#catchUp();
  }

  /** Tells listeners to quiet keys how far the partition has been read for them, so that their cursors do not expire. */
  tellProgress(): void {
    let text: string | undefined;
    for (const [key, subscribers] of this.#inStep) {
      if (key === undefined) continue;
      for (const subscriber of subscribers) {
        if (subscriber.toldChunk === this.place.chunk || !subscriber.recipient.isReady) continue;
        text ??= this.#host.cursorOf().text();
        subscriber.toldChunk = this.place.chunk;
        subscriber.tell(text);
      }
    }
  }

  /** Starts the shared read at the span's end, unless it is running. */
  #follow(span: Span): void {
    if (this.#shared) return;
    this.place = placeBefore(span, span.end);
    this.#readShared();
  }

  #readShared(): void {
    this.#stopShared();
    if (this.#wanted.size === 0) return;
    const from = this.place;
    const shared = { keys: this.#sifted(this.#wanted), ending: new AbortController() };
    this.#shared = shared;
    this.#host.read(this.#partition, { from, keys: shared.keys, waits: true }, shared.ending.signal).then(
      (found) => this.#shared === shared && this.#onShared(this.#pageOf(from, found)),
      (error) => this.#shared === shared && this.#onSharedFailed(error),
    );
  }

  #stopShared(): void {
    this.#shared?.ending.abort();
    this.#shared = undefined;
  }

  #onShared(page: TopicPage): void {
    const ofAll = this.#inStep.get(undefined);
    for (let at = 0; at < page.items.length; at++) {
      const ofKey = this.#inStep.get(page.items[at]![0]);
      if (ofKey) this.#giveAll(ofKey, page, at);
      if (ofAll) this.#giveAll(ofAll, page, at);
    }
    this.place = page.next ?? this.place;
    for (const subscriber of [...this.#ahead]) if (this.#ahead.delete(subscriber)) this.#serve(subscriber, page);
    // The call has ended, and aborting its signal would only cost time.
    this.#shared = undefined;
    this.#readShared();
    this.#catchUp();
  }

  #giveAll(subscribers: ReadonlySet<Subscriber>, page: TopicPage, at: number): void {
    const publication = page.publication(at);
    const chunk = page.items[at]![2];
    for (const subscriber of subscribers) {
      const { recipient, places } = subscriber;
      if (recipient.isReady) {
        subscriber.toldChunk = chunk;
        recipient.give(places.size === 0 ? publication : page.publicationFor(at, this.#host.cursorOf(subscriber)));
      } else {
        this.#leaveStep(subscriber);
        places.set(this.#partition, page.placeBefore(at));
        this.#paused.set(subscriber, this.#host.keptPages.keep(page));
      }
    }
  }

  #onSharedFailed(error: unknown): void {
    this.#shared = undefined;
    const failed = [...this.#inStep.values()].flatMap((subscribers) => [...subscribers]);
    for (const subscriber of this.#ahead) {
      if (isOfPlace(error)) this.#behind.add(subscriber);
      else failed.push(subscriber);
    }
    this.#ahead.clear();
    for (const { recipient } of failed) recipient.fail(error);
    this.#catchUp();
  }

  #catchUp(): void {
    if (this.#isCatchingUp) return;
    for (const subscriber of this.#behind) {
      if (subscriber.recipient.isReady) continue;
      this.#behind.delete(subscriber);
      this.#paused.set(subscriber, undefined);
    }
    if (this.#behind.size > 0) void this.#readFor([...this.#behind]);
  }

  /** Reads from the place of the first, whose turn it is. All others that the page covers come along. */
  async #readFor(waiting: readonly Subscriber[]): Promise<void> {
    const from = this.#placeOf(waiting[0]!);
    const keys = this.#sifted(new Set(waiting.map(({ key }) => key)));
    this.#isCatchingUp = true;
    await this.#host.read(this.#partition, { from, keys, waits: false }).then(
      (found) => this.#onCaughtUp(waiting, this.#pageOf(from, found), found.span),
      (error) => {
        for (const { recipient } of isOfPlace(error) ? waiting.slice(0, 1) : waiting) recipient.fail(error);
      },
    );
    this.#isCatchingUp = false;
    this.#catchUp();
  }

  #onCaughtUp(waiting: readonly Subscriber[], page: TopicPage, span: Span): void {
    this.#follow(span);
    for (const subscriber of waiting) {
      const position = page.positionOf(this.#placeOf(subscriber));
      const isCovered = position && (!page.next || compare(position, page.next) < 0);
      if (isCovered && this.#behind.delete(subscriber)) this.#serve(subscriber, page);
    }
  }

  /** Gives a subscriber that is in no state what the page has for it, and puts it in the state that follows. */
  #serve(subscriber: Subscriber, page: TopicPage): void {
    const { recipient, key, places } = subscriber;
    const position = page.positionOf(this.#placeOf(subscriber));
    if (!position) {
      this.#behind.add(subscriber);
      return;
    }
    let cursor: Cursor | undefined;
    for (const at of page.after(position, key)) {
      if (!recipient.isReady) {
        if (!recipient.isOpen) return;
        places.set(this.#partition, page.placeBefore(at));
        this.#paused.set(subscriber, this.#host.keptPages.keep(page));
        return;
      }
      if (key === undefined) cursor ??= this.#host.cursorOf(subscriber);
      subscriber.toldChunk = page.items[at]![2];
      recipient.give(cursor ? page.publicationFor(at, cursor) : page.publication(at));
    }
    if (!recipient.isOpen) return;
    const { next } = page;
    if (next && compare(position, next) <= 0) places.set(this.#partition, next);
    const { ending } = subscriber;
    if (!ending || (next && next.chunk < ending.spans[this.#partition]!.end)) this.#sort(subscriber, !next);
    else if (--ending.left === 0) recipient.end();
  }

  /** Places of different generations cannot be compared, so only a read can tell that such a one `isAtEnd`. */
  #sort(subscriber: Subscriber, isAtEnd = false): void {
    const place = this.#placeOf(subscriber);
    const isFollowed = !subscriber.ending && this.#shared !== undefined;
    const lead = isSameGeneration(place.generation, this.place.generation) ? compare(place, this.place) : -1;
    if (!isFollowed || (lead < 0 && !isAtEnd)) this.#behind.add(subscriber);
    else if (lead !== 0) this.#ahead.add(subscriber);
    else {
      const { key, places } = subscriber;
      places.delete(this.#partition);
      this.#inStep.set(key, (this.#inStep.get(key) ?? new Set()).add(subscriber));
    }
  }

  #leaveStep(subscriber: Subscriber): void {
    const subscribers = this.#inStep.get(subscriber.key);
    if (subscribers?.delete(subscriber) && subscribers.size === 0) this.#inStep.delete(subscriber.key);
  }

  #placeOf({ places }: Subscriber): Place {
    return places.get(this.#partition) ?? this.place;
  }

  #pageOf(from: Place, found: Publications): TopicPage {
    return new TopicPage(this.#partition, from, found, () => this.#host.cursorOf());
  }

  #sifted(wanted: ReadonlySet<Wanted> | ReadonlyMap<Wanted, unknown>): string[] | undefined {
    if (wanted.has(undefined) || wanted.size > this.#host.limits.siftedKeys) return undefined;
    return [...wanted.keys()] as string[];
  }
}

/** Whether the error is about the place that was read from, and says nothing of other places. */
function isOfPlace(error: unknown): boolean {
  return error instanceof SlotmeshError && (error.code === 'CURSOR_EXPIRED' || error.code === 'BAD_INPUT');
}
