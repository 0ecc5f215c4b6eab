import type { UnitClock } from '../../app/windows/event-time.ts';
import type { FeedReport, FeedState, Times } from '../../wire/event-time.ts';

/** What the timekeeper stores of a feed. Part of the stored format. */
export interface StoredFeed {
  /** A feed with a name outlasts its sender. */
  readonly name: string | undefined;
  /** Of the sender that ran it last. */
  client: string;
  number: number;
  event: string | undefined;
  /** On the wall clock. What came before this is not part of a backlog that it is halfway through. */
  atMs: number;
  /** The event time that it has got to. Until it `hasTime`, that is when it began. */
  timeMs: number;
  hasTime: boolean;
  /** It has sent all that it had, so the latest time among those events is its own. */
  isFinished: boolean;
  /** It last ran while the app had no event time, so nothing was learned of where its events go. */
  isUntracked: boolean;
}

/** One whose time is this recent counts as caught up. */
const caughtUpMs = 5000;
const downMs = 3000;

/**
 * How far one feed has got. Its events' times move it on only where they can be taken to be in order: while they are
 * newer than all that it had got to, as a live stream's are, or while it waits for input. A backlog may be in any
 * order, so it holds its windows until it ends.
 */
export class Feed {
  readonly stored: StoredFeed;
  /** The timekeeper's own working time for which its sender has not reported. */
  silentMs = 0;
  isOpen = true;
  #isWaiting = false;
  /** It has gone back in time by more than a lateness. */
  #isUnordered = false;
  /** What has been seen since the last step began. */
  #seen: Times | undefined;
  /** What was seen before that. It counts once all is acknowledged that the sender had read by the step's round. */
  #step: { round: number | undefined; readonly times: Times | undefined } | undefined;
  #latestMs = Number.NEGATIVE_INFINITY;

  constructor(stored: StoredFeed) {
    this.stored = stored;
  }

  get isSilent(): boolean {
    return this.silentMs > downMs;
  }

  get isDown(): boolean {
    return !this.isOpen || this.isSilent;
  }

  stateAt(wallMs: number): FeedState {
    const { hasTime, timeMs } = this.stored;
    if (this.isDown) return 'down';
    if (hasTime && wallMs - timeMs < caughtUpMs) return 'caught-up';
    return this.#isWaiting ? 'paused' : 'behind';
  }

  /** The most that it lets the clock of a unit with this lateness show. */
  hold(latenessMs: number): UnitClock {
    const { atMs, timeMs } = this.stored;
    return { atMs: this.#isClear ? Infinity : atMs, untilMs: timeMs - latenessMs };
  }

  /** Its first report may have been held up by an outage, and then tells of too late a start. */
  beganBy(startMs: number): void {
    const { stored } = this;
    if (!stored.hasTime) stored.atMs = Math.min(stored.atMs, startMs);
  }

  see(times: Times, wallMs: number): void {
    this.#seen = joined(this.#seen, times);
    this.#latestMs = Math.max(this.#latestMs, times.latestMs);
    // Its last events may still have been between hops when it ended.
    if (this.stored.isFinished) this.#reach(Math.min(this.#latestMs, wallMs));
  }

  hear({ isWaiting, flushed, caughtUp, startsStep, end }: FeedReport, wallMs: number): void {
    const { stored } = this;
    this.#isWaiting = isWaiting;
    if (flushed !== undefined && flushed === this.#step?.round) this.#takeStep(flushed);
    if (caughtUp !== undefined) {
      this.#reach(Math.min(caughtUp, wallMs + 1));
      stored.atMs = Math.max(stored.atMs, Math.min(caughtUp, wallMs + 1));
    }
    if (startsStep) {
      this.#step = { round: undefined, times: joined(this.#step?.times, this.#seen) };
      this.#seen = undefined;
    }
    this.isOpen = end === undefined;
    stored.isFinished = end === 'finished';
    if (stored.isFinished) this.#reach(Math.min(this.#latestMs, wallMs));
  }

  /** The sender is about to hear of this round. */
  answer(round: number): void {
    if (this.#step) this.#step.round ??= round;
  }

  /** Another run under the same name goes on from the time of the last, and may bring a backlog. */
  restart(client: string, number: number, startMs: number): void {
    const { stored } = this;
    Object.assign(stored, { client, number, atMs: this.#isClear ? startMs : Math.min(stored.atMs, startMs) });
    this.#isUnordered = false;
    this.#step = undefined;
  }

  /** One that has finished with no events may yet bring any time, so it holds all that comes meanwhile. */
  get #isClear(): boolean {
    return this.stored.isFinished && this.stored.hasTime;
  }

  #takeStep(round: number): void {
    const { stored } = this;
    const { times } = this.#step!;
    this.#step = undefined;
    const isLive = times !== undefined && times.earliestMs >= stored.timeMs - times.latenessMs;
    this.#isUnordered ||= times !== undefined && !isLive && stored.hasTime;
    const isInOrder = this.#isWaiting && !this.#isUnordered;
    if (!isLive && !isInOrder) return;
    // One clock that is ahead must not speak for the feed, so a stream goes by the earliest of its latest events.
    if (times) this.#reach(Math.min(isInOrder ? times.latestMs : times.earliestMs, round));
    if (stored.hasTime) stored.atMs = Math.max(stored.atMs, round);
  }

  #reach(timeMs: number): void {
    const { stored } = this;
    if (timeMs === -Infinity) return;
    stored.timeMs = stored.hasTime ? Math.max(stored.timeMs, timeMs) : timeMs;
    stored.hasTime = true;
  }
}

function joined(one: Times | undefined, other: Times | undefined): Times | undefined {
  if (!one || !other) return one ?? other;
  return {
    earliestMs: Math.min(one.earliestMs, other.earliestMs),
    latestMs: Math.max(one.latestMs, other.latestMs),
    latenessMs: Math.min(one.latenessMs, other.latenessMs),
  };
}
