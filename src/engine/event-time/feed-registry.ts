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

  /** By name. Each kind of event has its own, and so has each `sendAll` that runs beside another. */
  readonly #named = new Map<string, Set<Feed>>();
  readonly #senders = new Map<string, Sender>();

  constructor(stored: readonly StoredFeed[] = []) {
    for (const each of stored) this.#add(each).isOpen = !each.isFinished;
    this.hasChanged = false;
  }

  /** A feed's events may come before its sender's first report. */
  sight({ client, number, event, round, times }: Sighting, wallMs: number): void {
    const sender = this.#senderOf(client);
    let feed = sender.feeds.get(number);
    // On a later hop, they may be what is left of one that ended under an earlier timekeeper.
    if (!feed && (number <= sender.lastNumber || event === undefined)) return;
    feed ??= this.#add(beginning(undefined, client, number, round));
    feed.beganBy(round);
    feed.stored.event ??= event;
    if (times) feed.see(times, wallMs);
    this.#dropOvertaken(feed);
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
  hear({ client, lastNumber, feeds }: ClientReport, wallMs: number, isTracked: boolean): Feed[] {
    const sender = this.#senderOf(client);
    sender.silentMs = 0;
    const heard = feeds.map((report) => {
      const feed = this.#feedOf(sender, client, report, wallMs);
      const { isFinished } = feed.stored;
      feed.silentMs = 0;
      Object.assign(feed.stored, { event: report.event, isUntracked: !isTracked });
      feed.hear(report, wallMs);
      if (report.end === 'abandoned' && !feed.stored.hasTime) this.#remove(feed);
      this.hasChanged ||= isFinished !== feed.stored.isFinished;
      this.#dropOvertaken(feed);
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
      const { isSilent } = feed;
      feed.silentMs += elapsedMs;
      if (feed.isSilent && !isSilent) this.#dropOvertaken(feed);
      if (feed.stored.name === undefined && feed.silentMs > goneMs) this.#remove(feed);
    }
    for (const [client, sender] of this.#senders) {
      sender.silentMs += elapsedMs;
      const isHeld = [...sender.feeds.values()].some(({ stored }) => stored.name === undefined);
      if (sender.silentMs > clientKeptMs && !isHeld) this.#senders.delete(client);
    }
  }

  forget(name: string): void {
    const feeds = [...(this.#named.get(name) ?? [])];
    const shown = JSON.stringify(name);
    if (feeds.length === 0)
      throw new SlotmeshError('NOT_FOUND', `there is no feed named ${shown}; slotmesh feeds lists them`);
    if (!feeds.every(({ isDown }) => isDown)) {
      throw new SlotmeshError('BAD_INPUT', `the feed ${shown} is running, and would come back; stop it first`);
    }
    for (const feed of feeds) this.#remove(feed);
  }

  #feedOf(sender: Sender, client: string, { name, number, event, ageMs, isShared }: FeedReport, wallMs: number): Feed {
    const known = sender.feeds.get(number);
    if (known && known.stored.name === name && this.all.has(known)) return known;
    if (known) this.#remove(known);
    const startMs = Math.min(wallMs - ageMs, known?.stored.atMs ?? Infinity);
    const earlier = this.#runsOf(name, event).find((feed) => isShared || feed.isDown);
    if (!earlier) return this.#add(beginning(name, client, number, startMs));
    // The copies of a source go on reporting to one record. Any other run that comes back is a run of its own.
    if (!isShared) this.#senders.get(earlier.stored.client)?.feeds.delete(earlier.stored.number);
    earlier.restart(client, number, startMs);
    sender.feeds.set(number, earlier);
    this.hasChanged = true;
    return earlier;
  }

  #runsOf(name: string | undefined, event: string | undefined): Feed[] {
    return [...((name !== undefined && this.#named.get(name)) || [])].filter(({ stored }) => stored.event === event);
  }

  /** Of runs that overlapped, one that is down holds nothing that another has got past. */
  #dropOvertaken(feed: Feed): void {
    const runs = this.#runsOf(feed.stored.name, feed.stored.event);
    const rank = ({ stored }: Feed): number => (stored.hasTime ? stored.timeMs : -Infinity);
    for (const run of runs) {
      const isOvertaken = runs.some((other) => other !== run && this.all.has(other) && rank(other) >= rank(run));
      // The times of one that has just finished may be yet to be seen.
      if (isOvertaken && (run.isSilent || (run.isDown && run.stored.hasTime))) this.#remove(run);
    }
  }

  #add(stored: StoredFeed): Feed {
    const feed = new Feed(stored);
    this.all.add(feed);
    if (stored.name !== undefined) this.#named.set(stored.name, (this.#named.get(stored.name) ?? new Set()).add(feed));
    this.#senderOf(stored.client).feeds.set(stored.number, feed);
    this.hasChanged = true;
    return feed;
  }

  #remove(feed: Feed): void {
    const { name, client, number } = feed.stored;
    if (!this.all.delete(feed)) return;
    if (name !== undefined && this.#named.get(name)!.delete(feed) && this.#named.get(name)!.size === 0)
      this.#named.delete(name);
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
  const progress = { atMs: startMs, timeMs: startMs, isFinished: false, hasTime: false, isUntracked: false };
  return { name, client, number, event: undefined, ...progress };
}
