import { checkName } from '../app/name.ts';
import type { Cancel, Clock } from '../base/world.ts';
import { feedTag } from '../wire/entry.ts';
import { type FeedReport, timekeeperSlot } from '../wire/event-time.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';

/** How the package's own parts reach a client's feeds, without the member showing up for users. */
export const feedsOf = Symbol.for('slotmesh.feeds');

/** What a feed's owner knows of its progress. */
export interface FeedProgress {
  /** See `FeedReport`. */
  readonly isShared?: boolean;
  /** Returns what tells when all that has been read by now is acknowledged. Without it, the feed holds time until it ends. */
  mark?(): () => boolean;
  /** Whether it has nothing to send, and its input has not ended. */
  isWaiting?(): boolean;
  /** Called before each report. */
  beforeReport?(): void;
}

/** Between reports: where windows wait for them, and where only `status` does. */
const reportMs = 100;
const statusReportMs = 1000;
/** Where no window goes by event time, feeds without a name are not told of for this long. */
const unwantedMs = 5000;

/** A source, a `sendAll` or a bulk body, while it runs. It holds back the time of the windows that it reaches. */
export class OpenFeed {
  readonly number: number;
  readonly name: string | undefined;
  end: FeedReport['end'];

  readonly #feeds: Feeds;
  readonly #event: string;
  readonly #progress: FeedProgress;
  readonly #startMs: number;
  #caughtUp: number | undefined;
  #step: { readonly round: number; readonly isFlushed: () => boolean } | undefined;
  #wasWaiting = false;

  constructor(feeds: Feeds, number: number, name: string | undefined, event: string, progress: FeedProgress) {
    this.#feeds = feeds;
    this.number = number;
    this.name = name;
    this.#event = event;
    this.#progress = progress;
    this.#startMs = feeds.clock.now();
  }

  get ageMs(): number {
    return this.#feeds.clock.now() - this.#startMs;
  }

  /** For its events. */
  tag(isBacklog: boolean): number {
    return feedTag(this.number, isBacklog);
  }

  /** Call it when the input is found to have had no more `agoMs` ago. Call what it returns once all that was read by then is committed. */
  atEnd(agoMs = 0): () => void {
    const round = this.#feeds.roundAgo(agoMs);
    return () => {
      if (round > (this.#caughtUp ?? 0)) this.#caughtUp = round;
    };
  }

  /** Returns the report, and what takes the round of its answer. */
  report(): [FeedReport, (round: number) => void] {
    const { mark, isWaiting, beforeReport, isShared = false } = this.#progress;
    beforeReport?.();
    const flushed = this.#step?.isFlushed() ? this.#step.round : undefined;
    const startsStep = mark !== undefined && (flushed !== undefined || !this.#step);
    // Twice in a row, since a reader that is merely between two reads also has nothing to send.
    const wasWaiting = this.#wasWaiting;
    this.#wasWaiting = isWaiting?.() ?? false;
    const { number, name, ageMs, end } = this;
    const progress = { caughtUp: this.#caughtUp, flushed, startsStep, isWaiting: wasWaiting && this.#wasWaiting };
    const onAnswer = (round: number): void => {
      if (startsStep) this.#step = { round, isFlushed: mark() };
    };
    return [{ number, name, event: this.#event, ageMs, isShared, end, ...progress }, onAnswer];
  }
}

/** Tells the timekeeper of a client's feeds: how far each has got, and when it ends. */
export class Feeds {
  readonly clock: Clock;

  readonly #peers: Peers;
  readonly #open = new Set<OpenFeed>();
  #lastNumber = 0;
  /** The last round that the timekeeper has answered with, and when. */
  #heard = { round: 0, atMs: 0 };
  /** Whether a feed has ended since the last report was made. */
  #hasNews = false;
  #unwantedUntilMs = Number.NEGATIVE_INFINITY;
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  #cancelTimer: Cancel | undefined;
  #isClosed = false;

  constructor(peers: Peers) {
    this.#peers = peers;
    this.clock = peers.world.clock;
  }

  /** Whether it has anything to report. */
  get isActive(): boolean {
    return !this.#isClosed && (this.#open.size > 0 || this.#hasNews);
  }

  /** A time on the timekeeper's clock that had surely come so long ago. */
  roundAgo(agoMs: number): number {
    const { round, atMs } = this.#heard;
    return round - Math.max(0, atMs - (this.clock.now() - agoMs));
  }

  /** A feed with a name should `report` before it sends, since only that can tell that it has one. */
  open(name: string | undefined, event: string, progress: FeedProgress): OpenFeed {
    if (name !== undefined) checkName("a feed's name", name, 'BAD_INPUT');
    const feed = new OpenFeed(this, ++this.#lastNumber, name, event, progress);
    this.#open.add(feed);
    this.#reportLater();
    return feed;
  }

  /** Resolves once the timekeeper knows, if the feed has a name, or after a short while. */
  async close(feed: OpenFeed, end: FeedReport['end']): Promise<void> {
    feed.end = end;
    if (feed.name === undefined) this.#open.delete(feed);
    this.#hasNews = true;
    if (feed.name !== undefined) await this.#atMost(unwantedMs, this.report());
    else if (this.#isWanted) this.report().catch(() => {});
  }

  /** Resolves once a report that is made from now on has its answer. */
  report(): Promise<void> {
    this.#next ??= this.#running.then(() => this.#send());
    this.#running = this.#next.catch(() => {});
    return this.#next;
  }

  /** Like `report`, within a call's time and signal. */
  reportWithin(options: WaitOptions): Promise<void> {
    return this.#peers.within(options, (deadline) => deadline.race(this.report()));
  }

  /** Tells of the feeds that have ended, so that they need not be missed first. */
  async drain(withinMs: number): Promise<void> {
    for (const feed of this.#open) feed.end ??= 'stopped';
    this.#hasNews ||= this.#open.size > 0;
    if (withinMs > 0 && this.#hasNews && this.#isWanted) await this.#atMost(withinMs, this.report());
    this.#isClosed = true;
    this.#cancelTimer?.();
  }

  get #isWanted(): boolean {
    return this.clock.now() >= this.#unwantedUntilMs || [...this.#open].some(({ name }) => name !== undefined);
  }

  async #send(): Promise<void> {
    this.#next = undefined;
    const feeds = [...this.#open].filter(({ name, end }) => name !== undefined || end === undefined);
    const reports = feeds.map((feed) => feed.report());
    const args = {
      slot: timekeeperSlot,
      client: this.#peers.id,
      lastNumber: this.#lastNumber,
      feeds: reports.map(([it]) => it),
    };
    try {
      const { round, hasEventTime } = await this.#peers.askOwner('reportFeeds', args, { timeoutMs: Infinity });
      this.#heard = { round, atMs: this.clock.now() };
      this.#unwantedUntilMs = hasEventTime ? Number.NEGATIVE_INFINITY : this.clock.now() + unwantedMs;
      this.#hasNews = this.#next !== undefined;
      for (const [index, [{ end }, onAnswer]] of reports.entries()) {
        if (end) this.#open.delete(feeds[index]!);
        else onAnswer(round);
      }
    } catch (error) {
      for (const feed of feeds) if (feed.end) this.#open.delete(feed);
      throw error;
    } finally {
      this.#reportLater();
    }
  }

  #reportLater(): void {
    if (this.#cancelTimer || this.#isClosed || this.#open.size === 0) return;
    const delayMs = this.clock.now() < this.#unwantedUntilMs ? statusReportMs : reportMs;
    this.#cancelTimer = this.clock.after(delayMs, () => {
      this.#cancelTimer = undefined;
      if (this.#open.size > 0 && this.#isWanted) this.report().catch(() => {});
      else this.#reportLater();
    });
  }

  #atMost(waitMs: number, task: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const cancel = this.clock.after(waitMs, resolve);
      void task
        .catch(() => {})
        .then(cancel)
        .then(resolve);
    });
  }
}
