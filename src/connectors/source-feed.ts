import type { Client } from '../client/client.ts';
import { type Feeds, feedsOf, type OpenFeed } from '../client/feeds.ts';
import type { FeedReport } from '../wire/event-time.ts';
import type { Source } from './source.ts';

/** Sources that start together must all be known before the first of them lets any window close. */
const togetherMs = 2000;
/** A source that does not tell when it is caught up counts as that once it has given nothing for so long. */
const quietMs = 1000;
/** Its records are a backlog unless it had been caught up this recently when it read them. */
const liveMs = 3000;

/** One attempt's records. */
class Reading {
  pulled = 0;
  committed = 0;
  /** So many were pulled by the last that was part of a backlog. */
  backlogEnd = 0;
  /** When the last was committed, or the reading began. */
  busyMs: number;
  /** What to call once so many are committed. */
  atEnd: { readonly count: number; readonly tell: () => void } | undefined;

  constructor(nowMs: number) {
    this.busyMs = nowMs;
  }
}

/** Tells the cluster how far a source has got, so that its windows wait while it is behind or down. */
export class SourceFeed {
  readonly #feeds: Feeds;
  readonly #feed: OpenFeed;
  readonly #tellsCaughtUp: boolean;
  #reading: Reading | undefined;
  #caughtUpMs = Number.NEGATIVE_INFINITY;

  constructor(client: Client, source: Source, name: string, event: string) {
    this.#feeds = client[feedsOf];
    this.#tellsCaughtUp = source.tellsCaughtUp === true;
    this.#feed = this.#feeds.open(name, event, {
      isShared: true,
      mark: () => {
        const reading = this.#reading;
        const count = reading?.pulled ?? 0;
        // What a failed attempt had read is read again by the next, which has no events in the cluster beyond it.
        return () => !reading || reading !== this.#reading || reading.committed >= count;
      },
      beforeReport: () => this.#guessCaughtUp(),
    });
  }

  /** For the batch that is sent now. */
  get tag(): number {
    const { committed = 0, backlogEnd = 0 } = this.#reading ?? {};
    return this.#feed.tag(committed < backlogEnd);
  }

  /** Call it before each attempt to read. Returns what to call if that attempt comes to the source's end. */
  async begin(signal: AbortSignal): Promise<() => void> {
    await this.#feeds.reportWithin({ signal });
    const reading = new Reading(this.#nowMs);
    this.#reading = reading;
    signal.addEventListener('abort', () => {
      if (this.#reading === reading) this.#reading = undefined;
    });
    return this.#feed.atEnd();
  }

  /** For the attempt that has just begun. One that has failed may go on reading for a moment. */
  listeners(): { onPulled(): void; onCaughtUp(agoMs?: number): void } {
    const reading = this.#reading ?? new Reading(0);
    return {
      onPulled: () => {
        reading.pulled++;
        if (this.#nowMs - this.#caughtUpMs > liveMs) reading.backlogEnd = reading.pulled;
      },
      onCaughtUp: (agoMs = 0) => void (reading === this.#reading && this.#caughtUp(reading, agoMs)),
    };
  }

  committed(count: number): void {
    const reading = this.#reading;
    if (!reading) return;
    reading.committed += count;
    reading.busyMs = this.#nowMs;
    if (!reading.atEnd || reading.committed < reading.atEnd.count) return;
    reading.atEnd.tell();
    reading.atEnd = undefined;
  }

  close(end: FeedReport['end']): Promise<void> {
    return this.#feeds.close(this.#feed, end);
  }

  get #nowMs(): number {
    return this.#feeds.clock.now();
  }

  /** So long ago, the source had no more than what has been pulled. */
  #caughtUp(reading: Reading, agoMs = 0): void {
    this.#caughtUpMs = this.#nowMs - agoMs;
    if (this.#feed.ageMs - agoMs < togetherMs) return;
    if (reading.committed === reading.pulled) this.#feed.atEnd(agoMs)();
    else reading.atEnd ??= { count: reading.pulled, tell: this.#feed.atEnd(agoMs) };
  }

  #guessCaughtUp(): void {
    const reading = this.#reading;
    if (this.#tellsCaughtUp || !reading || reading.committed < reading.pulled) return;
    if (this.#nowMs - reading.busyMs >= quietMs) this.#caughtUp(reading);
  }
}
