// All back-pressure and fairness of a node is decided here. The rest of the engine asks, and obeys.
import type { Clock } from '../base/world.ts';
import type { InFlightCounts } from './in-flight.ts';

/** The simulator shrinks these, so that every limit is met amid faults. */
export const defaultLimits = {
  /** A batch's time for new events, for due timers and for mail. Each gets one turn at least. Mail must gain on the rest. */
  inboundMs: 8,
  timersMs: 2,
  mailMs: 6,
  /** How long one connection, or one class of mail, runs while others wait. */
  quantumMs: 1,
  /** Of each of the three kinds in one batch. More would gain little, and delay the first answers. */
  batchEvents: 4096,
  /** A record is sealed once it is this large, which keeps it within a frame. */
  recordBytes: 2 * 1024 * 1024,
  /** Reads that may wait for a batch. Their clients ask again. */
  reads: 200_000,
  /** About the bytes that name the changed entries of one watched key. A watcher who lacks more gets the whole state. */
  changeLogSize: 1024 * 1024,
  /** Past this many waiting bytes in all, or this long a wait, a client's events are refused rather than held. */
  inboundBytes: 64 * 1024 * 1024,
  inboundWaitMs: 2000,
  /** Work that may wait on one connection. Past it, slow events go to their mailboxes, so that quick ones get by. */
  headOfLineMs: 50,
  /** The outbox is full. */
  outboxEvents: 8192,
  outboxBytes: 4 * 1024 * 1024,
  /** Past this many times as much it is congested, and no handler that emits runs. */
  congestion: 16,
  /** Receivers keep a record of each number above the low watermark, so one stuck event must not let them pile up. */
  outboxSpan: 8_000_000,
  /** The mailboxes are full. An event counts once more for each kB. */
  backlog: 100_000,
  /** A client's events for a key with this long a backlog are refused, so that one stuck key does not fill them. */
  keyBacklog: 10_000,
  /** While the outbox or the mailboxes are full, only clients with less than this under way get events in. */
  fairShare: 256,
  /** An event that emits more than this is a burst, and runs only when there is room. */
  burst: 256,
  /** Async handlers at work on one kind of event. */
  running: 10_000,
  /** Reports that a client has not acknowledged. Past this its events are held, or if it is away, no more are kept. */
  reportBytes: 16 * 1024 * 1024,
  /** Pending timers. Each takes about 200 bytes of heap, so a node sets this by the size of its own. */
  timers: 2_000_000,
  /** Index entries. Past it, slots keep only their extents, and queries read their states. */
  indexBytes: 160 * 1024 * 1024,
  /** How long states are read for indexes between two batches. */
  indexMs: 6,
};

export type Limits = Readonly<typeof defaultLimits>;

/** How long another node's word that a client fills its mailboxes counts, unless it is repeated. */
const backloggedMs = 250;
const backloggedNamedMax = 16;
/** With this many times its limit in the mailboxes, a client gets in one event at a time. */
const overrun = 4;
/** Above what a quick handler takes when its state is on disk. A trip through the mailbox could double that. */
const worthQueueingMs = 0.5;
/** The turns over which a profile remembers times, and fan-outs. */
const timeMemory = 8;
const fanOutMemory = 64;

/** What a kind of event has cost lately. */
export class Profile {
  /** Not taken for quick until it has been timed. */
  turnMs = worthQueueingMs / 10;
  /** The most events that one has emitted. It fades with each turn. */
  fanOut = 0;
  /** Whether a handler has ever outlasted its batch. */
  isAsync = false;
  /** Its async handlers at work. */
  running = 0;
  #lastTurnMs = 0;
  #earlierTurnMs = 0;

  get emits(): boolean {
    return this.fanOut > 0.01;
  }

  noteTime(turnMs: number): void {
    // A pause of the collector, or of a busy machine, must not make a quick handler look slow. Three slow turns in a row do.
    this.turnMs += (Math.min(turnMs, this.#lastTurnMs, this.#earlierTurnMs) - this.turnMs) / timeMemory;
    this.#earlierTurnMs = this.#lastTurnMs;
    this.#lastTurnMs = turnMs;
  }

  noteEmits(count: number): void {
    this.fanOut = count > 0 || this.emits ? Math.max(count, this.fanOut - this.fanOut / fanOutMemory) : 0;
  }
}

/** The sizes that admission goes by. */
export interface Load {
  readonly outbox: { readonly count: number; readonly bytes: number; readonly span: number };
  readonly mailboxes: { readonly weight: number; readonly weights: ReadonlyMap<string, number> };
  readonly reports: { readonly behind: ReadonlySet<string> };
  readonly permits: { readonly waiting: number };
  readonly inFlight: InFlightCounts;
}

/**
 * Events from other nodes are always taken in, so that flows in a circle cannot lock up. Pressure is met in two other
 * ways: heavy clients are held at the door, and events that would add to it wait in their mailboxes, on disk.
 */
export class Admission {
  readonly limits: Limits;
  readonly #clock: Clock;
  readonly #load: Load;
  readonly #profiles = new Map<string, Profile>();
  /** Events mostly come in rows of one kind. */
  #last: { readonly event: string; readonly profile: Profile } | undefined;
  /** By client: until when some node's mailboxes are full of its events. */
  readonly #backloggedUntilMs = new Map<string, number>();

  constructor(limits: Limits, clock: Clock, load: Load) {
    this.limits = limits;
    this.#clock = clock;
    this.#load = load;
  }

  profileOf(event: string): Profile {
    if (this.#last?.event === event) return this.#last.profile;
    let profile = this.#profiles.get(event);
    if (!profile) {
      profile = new Profile();
      this.#profiles.set(event, profile);
    }
    this.#last = { event, profile };
    return profile;
  }

  /** Whether anything may be held back at all. */
  get isPressed(): boolean {
    const hasWord = this.#backloggedUntilMs.size > 0 || this.#load.reports.behind.size > 0;
    return hasWord || this.#hasBacklog || this.#outboxExceeds(1);
  }

  /**
   * Whether a new flow may start: a client's event, or with the origin `''` and of any kind, a timer's. It is held only
   * if its origin has more than a fair share under way, and it would add to what is full.
   */
  admits(origin: string, event?: string): boolean {
    if (!this.isPressed) return true;
    const { inFlight, mailboxes, reports } = this.#load;
    const { backlog, burst, fairShare } = this.limits;
    if (reports.behind.has(origin)) return false;
    if (mailboxes.weight > overrun * backlog) return inFlight.totalOf(origin) === 0;
    const profile = event === undefined ? undefined : this.#profiles.get(event);
    const isBurst = profile !== undefined && profile.fanOut > burst;
    const fillsOutbox = event === undefined || (profile?.emits === true && !isBurst);
    const fillsMailboxes = !profile || profile.emits || profile.isAsync || profile.turnMs > worthQueueingMs;
    if (profile?.emits && this.#isBacklogged(origin)) return false;
    // Mail may wait hours for its permits, and holding timers would hold those of every other unit too.
    const hasBacklog = mailboxes.weight - (event === undefined ? this.#load.permits.waiting : 0) > backlog;
    const addsToIt = (fillsOutbox && this.#outboxExceeds(1)) || (fillsMailboxes && hasBacklog);
    return !addsToIt || inFlight.totalOf(origin) < fairShare;
  }

  /** Whether a new event, with `waiting` others behind it, should go to its mailbox so as not to hold them up. */
  isInTheWay(event: string, { turnMs }: Profile, waiting: number): boolean {
    if (turnMs <= worthQueueingMs || waiting === 0) return false;
    return turnMs * waiting > this.limits.headOfLineMs || (this.#load.mailboxes.weights.get(event) ?? 0) > 0;
  }

  /**
   * Whether a handler may run now. An event is urgent if it is new or a caller waits for its reply. It is the last
   * resort if no other mail can run or is under way: then only it can shorten the backlog.
   */
  mayRun(profile: Profile, origin: string, isUrgent: boolean, isLastResort = false): boolean {
    if (profile.running >= this.limits.running) return false;
    if (!profile.emits) return true;
    if (isUrgent && profile.fanOut <= this.limits.burst) return !this.#outboxExceeds(this.limits.congestion);
    if (this.#outboxExceeds(1)) return false;
    if (profile.fanOut <= 1) return true;
    // A node with a backlog of its own does not wait for another's, or two could wait for each other.
    return this.#hasBacklog ? isLastResort || !this.#hasBacklogDownstream() : !this.#isBacklogged(origin);
  }

  /**
   * What mail gets besides its slice, when new events that will take so long have queued behind it. Queueing is quicker
   * than running, so without this a busy node that has once fallen behind would go on storing every event first.
   */
  extraMailMs(queuedMs: number): number {
    return Math.min(queuedMs, 3 * this.limits.mailMs);
  }

  /** Whether an async handler that has ended with so many outputs may commit now. */
  mayCommit(outputs: number): boolean {
    return outputs <= this.limits.burst || !this.#outboxExceeds(1);
  }

  /** The clients that the nodes which feed this one should hold back. */
  backlogged(): readonly string[] {
    return this.#hasBacklog ? this.#load.inFlight.heaviest(backloggedNamedMax, this.limits.fairShare) : [];
  }

  hearOfBacklog(origins: readonly string[]): void {
    for (const origin of origins) this.#backloggedUntilMs.set(origin, this.#clock.now() + backloggedMs);
  }

  /** Call it before each batch. */
  expire(nowMs: number): void {
    if (this.#backloggedUntilMs.size === 0) return;
    for (const [origin, untilMs] of this.#backloggedUntilMs)
      if (untilMs <= nowMs) this.#backloggedUntilMs.delete(origin);
  }

  get #hasBacklog(): boolean {
    return this.#load.mailboxes.weight > this.limits.backlog;
  }

  /** Whether the mailboxes would be full without the events that multiply. Those cannot wait for themselves. */
  #hasBacklogDownstream(): boolean {
    let weight = 0;
    for (const [event, own] of this.#load.mailboxes.weights) if (this.profileOf(event).fanOut <= 1) weight += own;
    return weight > this.limits.backlog;
  }

  #isBacklogged(origin: string): boolean {
    return this.#backloggedUntilMs.size > 0 && this.#backloggedUntilMs.has(origin);
  }

  #outboxExceeds(factor: number): boolean {
    const { count, bytes, span } = this.#load.outbox;
    const { outboxEvents, outboxBytes, outboxSpan } = this.limits;
    return count > factor * outboxEvents || bytes > factor * outboxBytes || span > factor * outboxSpan;
  }
}
