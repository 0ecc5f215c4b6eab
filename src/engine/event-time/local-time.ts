import type { App } from '../../app/app.ts';
import { storedName } from '../../app/renames.ts';
import type { Clocked } from '../../app/unit.ts';
import { tickMs, type UnitClock } from '../../app/windows/event-time.ts';
import { decode } from '../../base/codec.ts';
import { type Clock, earliestWall } from '../../base/world.ts';
import type { Row } from '../../storage/contract.ts';
import { type Entry, feedNumberOf, isOwnEvent, ownEvents } from '../../wire/entry.ts';
import type { PollAnswer, Sighting } from '../../wire/event-time.ts';
import type { Batch } from '../batch.ts';
import type { Code } from '../code.ts';
import type { Counter } from '../in-flight.ts';
import { Table } from '../tables/rows.ts';

/** The events of one kind, from flows of one round, that are in the outbox or in mailboxes. */
class RoundCount implements Counter {
  count = 0;
  hasChanged = false;

  add(count: number): void {
    this.count += count;
    this.hasChanged = true;
  }
}

/** Reached only while no timekeeper asks. A feed that is still open then tells of itself. */
const sightingsMax = 10_000;
/** Another node may hear of a round before this one, but not by so much. */
const roundAheadMaxMs = 60_000;

const emitsRow = (slot: number): string => `emits ${slot}`;

const stopped: UnitClock = { atMs: Number.NEGATIVE_INFINITY, untilMs: Number.NEGATIVE_INFINITY };

/** One node's part in event time: it keeps the units' clocks, and notes what the timekeeper will ask. */
export class LocalTime {
  /** The last that it has heard of. */
  round = 0;

  readonly #clock: Clock;
  readonly #code: Code;
  #known: { readonly app: App; readonly clocked: ReadonlyMap<string, Clocked> } | undefined;
  #clocks: ReadonlyMap<string, UnitClock> = new Map();
  readonly #counts = new Map<string, Map<number, RoundCount>>();
  readonly #emits = new Map<string, Set<string>>();
  #hasLearned = false;
  #sightings = new Map<string, Sighting>();
  #lastSighting: Sighting | undefined;
  /** Those of answers that the timekeeper may not have taken. */
  #told: Sighting[] = [];

  constructor(clock: Clock, code: Code) {
    this.#clock = clock;
    this.#code = code;
  }

  /** The units that close by event time. */
  get clocked(): ReadonlyMap<string, Clocked> {
    const { app } = this.#code;
    if (this.#known?.app !== app) {
      const units = [...app.units.values()].map(({ name, windows }) => [name, windows?.clocked()] as const);
      this.#known = { app, clocked: new Map(units.filter((pair): pair is [string, Clocked] => !!pair[1])) };
    }
    return this.#known.clocked;
  }

  /** In an app without event time, nothing is noted. */
  get isOn(): boolean {
    return this.clocked.size > 0;
  }

  /** The round of a flow that begins now. */
  get stamp(): number | undefined {
    return this.isOn ? this.round : undefined;
  }

  /** A node that has only just been given slots has heard of no recent round. */
  vouchedMs(wallMs: number): number {
    return Math.max(this.round, wallMs) + tickMs;
  }

  clockOf(unit: string): UnitClock {
    if (this.clocked.has(unit)) return this.#clocks.get(unit) ?? stopped;
    // A deploy has taken its event time away, or the unit. Then its alarms wait for a rollback.
    return this.#code.app.units.has(unit) ? { atMs: earliestWall(this.#clock), untilMs: Infinity } : stopped;
  }

  /** For a client's events, as they come in. */
  enter(events: readonly Entry[]): void {
    if (!this.#mayBeOn) return;
    for (const event of events) {
      event.round = this.round;
      const sighting = this.#sightingOf(event);
      if (sighting && event.name !== ownEvents.feed) sighting.event = storedName(this.#code.app.routes, event.name);
    }
  }

  sawTime(event: Entry, time: number, latenessMs: number): void {
    const sighting = this.#sightingOf(event);
    if (!sighting) return;
    sighting.times ??= { earliestMs: time, latestMs: time, latenessMs };
    const { times } = sighting;
    times.earliestMs = Math.min(times.earliestMs, time);
    times.latestMs = Math.max(times.latestMs, time);
    times.latenessMs = Math.min(times.latenessMs, latenessMs);
  }

  /** Without `emitted`, it notes only that one of the kind has succeeded. */
  learn(event: string, emitted?: string): void {
    let emits = this.#emits.get(event);
    if (!emits) {
      emits = new Set();
      this.#emits.set(event, emits);
    }
    if (emitted === undefined || emits.has(emitted)) return;
    emits.add(emitted);
    this.#hasLearned = true;
  }

  /** Call it as an event commits. Were a new path lost in a crash and its first event not, a window could close short. */
  keepLearned(batch: Batch, slot: number): void {
    if (!this.#hasLearned) return;
    this.#hasLearned = false;
    batch.putValue(slot, Table.slot, emitsRow(slot), this.#emits);
  }

  adopt(slot: number, rows: readonly Row[]): void {
    const row = rows.find(({ name }) => name === emitsRow(slot));
    for (const [event, emitted] of row ? decode<Map<string, Set<string>>>(row.value) : []) {
      this.#emits.set(event, new Set([...(this.#emits.get(event) ?? []), ...emitted]));
    }
  }

  /** An event with no round, or with one that is yet to come, was stored before the rounds that count now. */
  counterOf(event: string, round: number | undefined, mayWait: boolean): Counter | undefined {
    // One that waits may still be there when a deploy brings the first window.
    if (!(mayWait || this.#mayBeOn) || isOwnEvent(event)) return undefined;
    const known = round === undefined || round > this.round + roundAheadMaxMs ? 0 : round;
    const byRound = this.#counts.get(event) ?? new Map<number, RoundCount>();
    let count = byRound.get(known);
    if (!count) {
      count = new RoundCount();
      this.#counts.set(event, byRound.set(known, count));
    }
    return count;
  }

  /** Begins a round, and says what has been under way since the last. */
  poll(
    round: number,
    answered: number,
    clocks: ReadonlyMap<string, UnitClock>,
  ): Pick<PollAnswer, 'previous' | 'oldest' | 'emits' | 'sightings'> {
    const previous = this.round;
    const oldest = new Map<string, number>();
    for (const [event, byRound] of this.#counts) {
      for (const [stamp, count] of byRound) {
        if (count.count > 0 || count.hasChanged) oldest.set(event, Math.min(stamp, oldest.get(event) ?? Infinity));
        if (count.count === 0) byRound.delete(stamp);
        count.hasChanged = false;
      }
    }
    this.#told = [...(answered === previous ? [] : this.#told), ...this.#sightings.values()].slice(-sightingsMax);
    this.#sightings = new Map();
    this.#lastSighting = undefined;
    this.round = round;
    this.#clocks = clocks;
    return { previous, oldest, emits: this.#emits, sightings: this.#told };
  }

  /** A node opens its slots, and takes events in, before it has loaded the cluster's code. */
  get #mayBeOn(): boolean {
    return this.isOn || this.#code.isStale || this.#code.isMissing;
  }

  #sightingOf({ feed = 0, origin: client }: Entry): Sighting | undefined {
    const number = feedNumberOf(feed);
    if (number === 0) return undefined;
    if (this.#lastSighting?.number === number && this.#lastSighting.client === client) return this.#lastSighting;
    const name = `${client} ${number}`;
    const sighting = this.#sightings.get(name) ?? {
      client,
      number,
      event: undefined,
      // A node that has just started takes events in before it hears of any round.
      round: this.round || earliestWall(this.#clock),
      times: undefined,
    };
    if (this.#sightings.size < sightingsMax) this.#sightings.set(name, sighting);
    this.#lastSighting = sighting;
    return sighting;
  }
}
