import { SlotmeshError } from '../../base/errors.ts';
import type { FeedCalls, FeedReport, Sighting } from '../../wire/event-time.ts';
import { Feed, type StoredFeed } from './feed.ts';

export type ClientReport = Parameters<FeedCalls['reportFeeds']>[0];

/** A feed without a name lets go once its sender has been silent for this long. Far longer than a failover. */
const goneMs = 15_000;
/** By then no node has a sighting left of the client's ended feeds. */
const clientKeptMs = 60_000;
/** They are stored in one row. */
export const namedFeedsMax = 10_000;

/** A client's earlier runs of a named feed are told from the next for this many of its feeds. */
const runsKept = 100;

interface Sender {
  /** Its feeds up to this number that are not in `feeds` have ended. */
  lastNumber: number;
  readonly feeds: Map<number, Feed>;
  silentMs: number;
}

/** The feeds that the timekeeper knows of, from their senders' reports and from the nodes' sightings of their events. */
export class FeedRegistry {
  readonly all = new Set<Feed>();
  /** Whether one has come, gone or started over since this was last cleared. Mere progress need not be stored at once. */
  hasChanged = false;

  readonly #named = new Map<string, Feed>();
  readonly #senders = new Map<string, Sender>();

  constructor(stored: readonly StoredFeed[] = []) {
    for (const each of stored) this.#add(each).isOpen = each.name === undefined;
    this.hasChanged = false;
  }

  /** A feed's events may come before its sender's first report. */
  sight({ client, number, event, round, times }: Sighting, wallMs: number): void {
    const sender = this.#senderOf(client);
    let feed = sender.feeds.get(number);
    if (!feed && number <= sender.lastNumber) return;
    feed ??= this.#add(beginning(undefined, client, number, round || wallMs));
    feed.stored.event ??= event;
    if (times) feed.see(times, wallMs);
  }

  /** Throws if the report would add one named feed too many. */
  check({ feeds }: ClientReport): void {
    const isNew = feeds.some(({ name }) => name !== undefined && !this.#named.has(name));
    if (!isNew || this.#named.size < namedFeedsMax) return;
    throw new SlotmeshError(
      'TOO_LARGE',
      `the cluster has ${namedFeedsMax} named feeds; use slotmesh feeds --forget NAME`,
    );
  }

  /** Call it between rounds: a feed that has ended must still hold the round in which it sent its last events. */
  hear({ client, lastNumber, feeds }: ClientReport, wallMs: number): Feed[] {
    const sender = this.#senderOf(client);
    sender.silentMs = 0;
    const heard = feeds.map((report) => {
      const feed = this.#feedOf(sender, client, report, wallMs);
      const { isFinished } = feed.stored;
      feed.silentMs = 0;
      feed.stored.event = report.event;
      feed.hear(report, wallMs);
      if (report.end === 'abandoned' && !feed.stored.hasTime) this.#remove(feed);
      this.hasChanged ||= isFinished !== feed.stored.isFinished;
      return feed;
    });
    sender.lastNumber = Math.max(sender.lastNumber, lastNumber);
    for (const [number, feed] of sender.feeds) {
      if (number <= lastNumber && feed.stored.name === undefined && !heard.includes(feed)) this.#remove(feed);
    }
    return heard;
  }

  /** The timekeeper has been able to hear reports for this much longer. */
  age(elapsedMs: number): void {
    for (const feed of this.all) {
      feed.silentMs += elapsedMs;
      if (feed.stored.name === undefined && feed.silentMs > goneMs) this.#remove(feed);
    }
    for (const [client, sender] of this.#senders) {
      sender.silentMs += elapsedMs;
      const isHeld = [...sender.feeds.values()].some(({ stored }) => stored.name === undefined);
      if (sender.silentMs > clientKeptMs && !isHeld) this.#senders.delete(client);
    }
  }

  forget(name: string, wallMs: number): void {
    const feed = this.#named.get(name);
    if (!feed)
      throw new SlotmeshError('NOT_FOUND', `there is no feed named ${JSON.stringify(name)}; slotmesh feeds lists them`);
    if (feed.stateAt(wallMs) !== 'down') {
      throw new SlotmeshError(
        'BAD_INPUT',
        `the feed ${JSON.stringify(name)} is running, and would come back; stop it first`,
      );
    }
    this.#remove(feed);
  }

  #feedOf(sender: Sender, client: string, { name, number, ageMs }: FeedReport, wallMs: number): Feed {
    const known = sender.feeds.get(number);
    if (known && known.stored.name === name && this.all.has(known)) return known;
    if (known) this.#remove(known);
    const startMs = Math.min(wallMs - ageMs, known?.stored.atMs ?? Infinity);
    const named = name === undefined ? undefined : this.#named.get(name);
    if (!named) return this.#add(beginning(name, client, number, startMs));
    named.restart(client, number, startMs);
    sender.feeds.set(number, named);
    for (const [earlier, feed] of sender.feeds)
      if (feed === named && earlier < number - runsKept) sender.feeds.delete(earlier);
    this.hasChanged = true;
    return named;
  }

  #add(stored: StoredFeed): Feed {
    const feed = new Feed(stored);
    this.all.add(feed);
    if (stored.name !== undefined) this.#named.set(stored.name, feed);
    this.#senderOf(stored.client).feeds.set(stored.number, feed);
    this.hasChanged = true;
    return feed;
  }

  #remove(feed: Feed): void {
    const { name, client, number } = feed.stored;
    if (!this.all.delete(feed)) return;
    if (name !== undefined) this.#named.delete(name);
    this.#senders.get(client)?.feeds.delete(number);
    this.hasChanged = true;
  }

  #senderOf(client: string): Sender {
    const sender = this.#senders.get(client) ?? { lastNumber: 0, feeds: new Map(), silentMs: 0 };
    this.#senders.set(client, sender);
    return sender;
  }
}

function beginning(name: string | undefined, client: string, number: number, startMs: number): StoredFeed {
  const progress = { atMs: startMs, timeMs: startMs, isFinished: false, hasTime: false };
  return { name, client, number, event: undefined, ...progress };
}
