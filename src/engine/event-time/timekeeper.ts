import { shownNameIn, storedName } from '../../app/renames.ts';
import { tickMs } from '../../app/windows/event-time.ts';
import { type Clock, earliestWall } from '../../base/world.ts';
import {
  type FeedStatus,
  type Holdup,
  type PollAnswer,
  type TimekeepingCalls,
  timekeeperSlot,
} from '../../wire/event-time.ts';
import type { BatchLoop } from '../batch-loop.ts';
import type { Code } from '../code.ts';
import type { Served } from '../served.ts';
import { type Rows, Table } from '../tables/rows.ts';
import type { Feed, StoredFeed } from './feed.ts';
import { type ClientReport, FeedRegistry } from './feed-registry.ts';
import type { LocalTime } from './local-time.ts';
import { Reach } from './reach.ts';
import { UnitClocks } from './unit-clocks.ts';

/** Part of the stored format. */
interface Stored {
  readonly feeds: readonly StoredFeed[];
  readonly emits: ReadonlyMap<string, ReadonlySet<string>>;
  /** When the cluster was last known to take events, if any window was open. */
  readonly servingMs: number | undefined;
}

const rowName = 'timekeeper';
/** Progress is stored this often. A timekeeper that takes over starts from there, which only holds windows longer. */
const storeEveryMs = 2000;
/** Rounds that are further apart than this tell of an outage. */
const outageMinMs = 3000;
/** Rounds follow a wall clock that is set back by more than this. */
const setBackMs = 60_000;
/** One round adds no more to a sender's silence: the timekeeper may have been the one that was away. */
const silenceStepMaxMs = 1000;
/** Events that are under way for longer are named. */
const holdupMinMs = 5000;

export interface TimekeeperParts {
  readonly clock: Clock;
  readonly code: Code;
  readonly rows: Rows;
  readonly served: Served;
  readonly loop: BatchLoop;
  readonly localTime: LocalTime;
  /** False where the clock jumps by design and no sender is ever lost, as in the test kit. */
  readonly hasOutages: boolean;
  /** Gives the answer of every owner of a slot, or nothing if one cannot be had. */
  pollAll(args: Parameters<TimekeepingCalls['pollTime']>[0]): Promise<PollAnswer[] | undefined>;
}

/** Keeps the cluster's event time, for as long as its node serves the timekeeper's slot. See `docs/event-time.md`. */
export class Timekeeper {
  /** The last in which every owner answered. */
  round = 0;
  /** The earliest time on the wall clock at which an alarm may come due. */
  nextAlarmMs = Infinity;

  readonly #parts: TimekeeperParts;
  readonly #feeds: FeedRegistry;
  readonly #reach: Reach;
  readonly #clocks = new UnitClocks();
  #reports: ClientReport[] = [];
  #lastRound = 0;
  #lastEpoch: number | undefined;
  #oldest: ReadonlyMap<string, number> = new Map();
  #servingMs: number | undefined;
  #hasOpenWindows: boolean;
  #stored: { readonly atMs: number; readonly hadOpenWindows: boolean };
  #hasLearned = false;
  #agedMs: number;

  constructor(parts: TimekeeperParts) {
    const stored = parts.rows.getValue<Stored>(timekeeperSlot, Table.slot, rowName);
    this.#parts = parts;
    this.#feeds = new FeedRegistry(stored?.feeds);
    this.#reach = new Reach(stored?.emits);
    this.#servingMs = stored?.servingMs;
    this.#hasOpenWindows = stored?.servingMs !== undefined;
    this.#agedMs = parts.clock.now();
    this.#stored = { atMs: this.#agedMs, hadOpenWindows: this.#hasOpenWindows };
  }

  get feeds(): FeedStatus[] {
    const { code, localTime } = this.#parts;
    const wallMs = this.#wallMs;
    return [...this.#feeds.all].map((feed) => {
      const { name, event = '', client, number, atMs, timeMs, isFinished } = feed.stored;
      const units = [...localTime.clocked.keys()].filter((unit) => this.#reach.mayReach(code.app, feed.stored, unit));
      const time = Math.floor(timeMs);
      const heldMs =
        units.length === 0 ? 0 : Math.max(0, Math.round(wallMs - (isFinished ? time : Math.min(atMs, time))));
      const isLasting = name !== undefined;
      return {
        name: name ?? `${event}@${client}.${number}`,
        state: feed.stateAt(wallMs),
        time,
        event: shownNameIn(code.app.routes, event),
        isLasting,
        units: units.map((unit) => shownNameIn(code.app.units, unit)),
        heldMs,
      };
    });
  }

  get holdups(): Holdup[] {
    const clockMs = (units: readonly string[]): number =>
      Math.max(...units.map((it) => this.#clocks.clocks.get(it)?.atMs ?? 0));
    return [...this.#oldest].flatMap(([event, round]) => {
      const { code, localTime } = this.#parts;
      const units = [...localTime.clocked.keys()].filter((unit) => this.#reach.mayLeadTo(code.app, event, unit));
      const heldMs = Math.round(this.round - (round || clockMs(units) || this.round));
      const shown = {
        event: shownNameIn(code.app.routes, event),
        units: units.map((it) => shownNameIn(code.app.units, it)),
      };
      return units.length > 0 && heldMs > holdupMinMs ? [{ ...shown, heldMs }] : [];
    });
  }

  /** It counts from the next round. */
  report(report: ClientReport): void {
    this.#feeds.check(report);
    const { routes } = this.#parts.code.app;
    this.#reports.push({
      ...report,
      feeds: report.feeds.map((it) => ({ ...it, event: storedName(routes, it.event) })),
    });
  }

  async forget(name: string): Promise<void> {
    this.#feeds.forget(name);
    await this.#store();
  }

  /** Takes in the feeds' reports, polls the owners, and moves the clocks that they will hear with the next round. */
  async keepTime(): Promise<void> {
    const { clock, localTime, hasOutages } = this.#parts;
    const nowMs = clock.now();
    if (hasOutages) this.#feeds.age(Math.min(nowMs - this.#agedMs, silenceStepMaxMs));
    this.#agedMs = nowMs;
    const heard = this.#reports.splice(0).flatMap((report) => this.#feeds.hear(report, this.#wallMs, localTime.isOn));
    const round = this.#nextRound();
    if (localTime.isOn) await this.#poll(round);
    else this.round = round;
    for (const feed of heard) feed.answer(this.round);
    const isMoving = this.#hasOpenWindows || [...this.#feeds.all].some(({ isOpen }: Feed) => isOpen);
    const isDue = isMoving && nowMs - this.#stored.atMs > storeEveryMs;
    const hasChanged =
      this.#feeds.hasChanged || this.#hasLearned || this.#hasOpenWindows !== this.#stored.hadOpenWindows;
    if (isDue || hasChanged) await this.#store();
  }

  get #wallMs(): number {
    return earliestWall(this.#parts.clock);
  }

  #nextRound(): number {
    const wallMs = this.#wallMs;
    const lastMs = Math.max(this.#lastRound, this.#parts.localTime.round);
    this.#lastRound = lastMs > wallMs + setBackMs ? wallMs : Math.max(wallMs, lastMs + tickMs);
    return this.#lastRound;
  }

  async #poll(round: number): Promise<void> {
    const { code, localTime, pollAll, hasOutages } = this.#parts;
    const answered = this.round;
    const answers = await pollAll({ round, answered, clocks: new Map(this.#clocks.clocks) });
    const epoch = answers?.[0]?.epoch;
    if (!answers?.every((answer) => answer.isSteady && answer.epoch === epoch)) {
      this.#lastEpoch = undefined;
      this.#clocks.interrupt();
      return;
    }
    const wallMs = this.#wallMs;
    const [oldest, starts, ends] = [new Map<string, number>(), new Map<string, number>(), new Map<string, number>()];
    const lower = (map: Map<string, number>, name: string, value: number): unknown =>
      map.set(name, Math.min(value, map.get(name) ?? Infinity));
    this.nextAlarmMs = Infinity;
    for (const answer of answers) {
      this.#hasLearned = this.#reach.learn(answer.emits) || this.#hasLearned;
      for (const [event, stamp] of answer.oldest) lower(oldest, event, stamp);
      for (const [unit, { startMs, endMs, nextAtMs }] of answer.alarms) {
        lower(starts, unit, startMs);
        lower(ends, unit, endMs);
        this.nextAlarmMs = Math.min(this.nextAlarmMs, nextAtMs);
      }
    }
    const sightings = answers.flatMap((answer) => answer.sightings);
    const entering = sightings.filter(({ event }) => event !== undefined);
    for (const sighting of new Set([...entering, ...sightings])) this.#feeds.sight(sighting, wallMs);
    const outageMs = wallMs - (this.#servingMs ?? wallMs);
    if (hasOutages && outageMs > outageMinMs) this.#clocks.resume(localTime.clocked, outageMs, wallMs);
    // One round can miss an event that moves from a node not yet asked to one asked already. Two in a row cannot.
    const followsOn = epoch === this.#lastEpoch && answers.every(({ previous }) => previous === answered);
    const { all: feeds } = this.#feeds;
    this.#clocks.take({
      round,
      app: code.app,
      clocked: localTime.clocked,
      reach: this.#reach,
      feeds,
      starts,
      ends,
      oldest: followsOn ? oldest : undefined,
    });
    this.round = round;
    this.#lastEpoch = epoch;
    this.#oldest = oldest;
    this.#hasOpenWindows = starts.size > 0;
    this.#servingMs = wallMs;
  }

  #store(): Promise<void> {
    const { clock, loop, served } = this.#parts;
    this.#feeds.hasChanged = false;
    this.#hasLearned = false;
    this.#stored = { atMs: clock.now(), hadOpenWindows: this.#hasOpenWindows };
    return loop.write((batch) => {
      served.require(timekeeperSlot);
      const feeds = [...this.#feeds.all].map(({ stored }) => stored);
      const servingMs = this.#hasOpenWindows ? this.#servingMs : undefined;
      batch.putValue(timekeeperSlot, Table.slot, rowName, {
        feeds,
        emits: this.#reach.emits,
        servingMs,
      } satisfies Stored);
    });
  }
}
