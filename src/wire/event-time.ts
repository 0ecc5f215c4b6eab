// What feeds, the timekeeper and the nodes say to each other. The timekeeper runs on the owner of one slot.
import type { Alarm, UnitClock } from '../app/windows/event-time.ts';

export const timekeeperSlot = 0;

/**
 * - `caught-up`: all that it has is in the cluster.
 * - `behind`: it is reading a backlog.
 * - `paused`: it is waiting for input that may be old.
 * - `down`: its sender is not heard from, or has ended.
 */
export type FeedState = 'caught-up' | 'behind' | 'paused' | 'down';

export interface FeedStatus {
  /** One that was given none is named after its event and its client. */
  readonly name: string;
  readonly state: FeedState;
  /** In epoch milliseconds. Windows that it reaches do not close past this. */
  readonly time: number;
  readonly event: string;
  /** Whether it holds time back while it is down, until it is forgotten. */
  readonly isLasting: boolean;
  /** The windows and joins that it reaches. */
  readonly units: readonly string[];
  /** For how long it has kept their time from moving on; 0 if it reaches none. */
  readonly heldMs: number;
}

/** Events of one kind that have been under way for long, and so keep these windows and joins from closing. */
export interface Holdup {
  readonly event: string;
  readonly units: readonly string[];
  readonly heldMs: number;
}

/** What a client says of one of its feeds. Rounds are those that the timekeeper has answered with. */
export interface FeedReport {
  readonly number: number;
  readonly name: string | undefined;
  readonly event: string;
  readonly ageMs: number;
  /** All that run under its name read one stream from one position, as the copies of a source do. */
  readonly isShared: boolean;
  /** `finished` means that it sent all that it had, and that all is acknowledged. One that is `abandoned` could never run. */
  readonly end: 'finished' | 'stopped' | 'abandoned' | undefined;
  /** All that its source had after this round is committed. */
  readonly caughtUp: number | undefined;
  /** All that it had read when it heard of this round is acknowledged. */
  readonly flushed: number | undefined;
  /** It will tell when the round of this answer is `flushed`. */
  readonly startsStep: boolean;
  /** It has nothing to send, and its input has not ended. */
  readonly isWaiting: boolean;
}

/** Of some events that windows and joins have taken, with the least lateness of those. */
export interface Times {
  earliestMs: number;
  latestMs: number;
  latenessMs: number;
}

/** A feed's events that a node has met since the last round. */
export interface Sighting {
  readonly client: string;
  readonly number: number;
  /** Known only where its events enter. */
  event: string | undefined;
  /** The round in which the first came, or that time if the node had heard of none. */
  readonly round: number;
  times: Times | undefined;
}

export type Earliest = Pick<Alarm, 'startMs' | 'endMs'>;

export interface PollAnswer {
  readonly epoch: number;
  /** Whether it serves every slot that it owns in that epoch. */
  readonly isSteady: boolean;
  /** The round that it had heard of before this one. */
  readonly previous: number;
  /** By kind of event: the earliest round of a flow that has had one under way here since then. */
  readonly oldest: ReadonlyMap<string, number>;
  /** By kind of event that has run here: the kinds that it has emitted. */
  readonly emits: ReadonlyMap<string, ReadonlySet<string>>;
  readonly sightings: readonly Sighting[];
  /** By unit with alarms: the earliest of their `startMs` and of their `endMs`, and the earliest `atMs` still to come. */
  readonly alarms: ReadonlyMap<string, Earliest & { readonly nextAtMs: number }>;
}

/** Answered by the timekeeper, to any client. */
export interface FeedCalls {
  /** The client's feeds up to `lastNumber` that are not listed have ended. Answered after the next round. */
  reportFeeds(args: {
    slot: number;
    client: string;
    lastNumber: number;
    feeds: readonly FeedReport[];
  }): Promise<{ round: number; hasEventTime: boolean }>;
}

/** For holders of the secret only. */
export interface TimekeepingCalls {
  /** Answered by the timekeeper. */
  forgetFeed(args: { slot: number; name: string }): Promise<void>;
  /** Answered by any node. `answered` is the last round whose answer from it the timekeeper has taken. */
  pollTime(args: { round: number; answered: number; clocks: ReadonlyMap<string, UnitClock> }): Promise<PollAnswer>;
}
