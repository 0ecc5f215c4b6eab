import { Reader } from '../base/reader.ts';
import { type Cancel, type Clock, every } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import { Status } from '../wire/answer.ts';
import type { Connection } from '../wire/connection.ts';
import { ownEvents, Tracking, writeHead } from '../wire/entry.ts';
import { readAnswersHead } from '../wire/events-frame.ts';
import { Lane } from './lane.ts';
import { Pacing } from './pacing.ts';
import { Mark, type Parcel } from './parcel.ts';
import { Unfinished } from './unfinished.ts';

/** A refusal usually ends within a few ms, when the new owner has the slot; later tries come ever more slowly. */
const retryFirstMs = 4;
const retryMaxMs = 100;
/** So a wait adds at most a fifth to the trouble that it outlasts. */
const retryGrowth = 1.2;
const tellFloorMs = 1000;

export interface CourierOptions<Ticket> {
  readonly clock: Clock;
  /** The id under which this courier's user numbers its events. */
  readonly sender: string;
  /** An open connection to the address, whose frames and closing the courier may listen to. */
  connect(address: string): Connection<unknown>;
  /** Called once for a parcel. What follows the status is in `source` from `start` to `end`. */
  onAnswer(parcel: Parcel<Ticket>, status: Status, source: Buffer, start: number, end: number): void;
  /** Called after each frame of answers. */
  onProgress(backlogged: readonly string[]): void;
}

/**
 * Takes events to their slots' owners, in order, and sends them again until they are answered. Clients and nodes
 * use it alike.
 *
 * Order rests on one rule: whenever a slot's events take a new path, they start over from the first unanswered one.
 * A receiver that refuses one event refuses the slot's later ones too, so it never sees a gap.
 */
export class Courier<Ticket> {
  readonly unfinished = new Unfinished<Ticket>();
  /** Parcels without an answer, inherited ones included, and their bytes. */
  count = 0;
  bytes = 0;

  readonly #options: CourierOptions<Ticket>;
  readonly #lanes = new Map<string, Lane<Ticket>>();
  /** Slots that wait for a path, with all of their parcels. */
  readonly #stalled = new Map<number, Parcel<Ticket>[]>();
  readonly #pacing: Pacing;
  readonly #stopTelling: Cancel;
  #addresses: readonly string[] = [];
  /** A short cut, for slots that are not stalled. */
  #laneBySlot: (Lane<Ticket> | undefined)[] = [];
  #lastOrder = 0;
  #flushing = false;
  #holds = 0;
  #givenUp = 0;
  /** Unsent frames may hold parcels that were given up. */
  #mustRepack = false;
  #retryMs = retryFirstMs;
  #lastRetryMs = 0;
  #cancelRetry: Cancel | undefined;
  #closed = false;

  constructor(options: CourierOptions<Ticket>) {
    this.#options = options;
    this.#pacing = new Pacing(options.clock);
    let earlierFloor = 0;
    this.#stopTelling = every(options.clock, tellFloorMs, () => {
      this.#tellFloor(earlierFloor);
      earlierFloor = this.unfinished.floor;
      this.unfinished.trim();
    });
  }

  /** By slot: where it is served, or `''` while it is served nowhere. */
  route(addresses: readonly string[]): void {
    this.#addresses = addresses;
    this.#laneBySlot = addresses.map(() => undefined);
    const serving = new Set(addresses);
    for (const [address, lane] of this.#lanes) {
      this.#stall(lane.takeBack((slot) => addresses[slot] !== address, !serving.has(address)));
    }
    this.#retryMs = retryFirstMs;
    this.#resume();
  }

  post(parcel: Parcel<Ticket>): void {
    this.keep(parcel);
    this.send(parcel);
  }

  /** The first half of `post`: the parcel counts as unfinished, and can be given up. */
  keep(parcel: Parcel<Ticket>): void {
    if (parcel.sender === this.#options.sender) this.unfinished.add(parcel);
    this.count++;
    this.bytes += parcel.end - parcel.start;
  }

  /** The second half. */
  send(parcel: Parcel<Ticket>): void {
    parcel.order = ++this.#lastOrder;
    const lane = this.#laneBySlot[parcel.slot];
    if (lane) lane.add(parcel);
    else if (this.#stalled.has(parcel.slot)) this.#stall([parcel]);
    else this.#dispatch(parcel);
    this.#flushSoon();
  }

  /** Stops sending a parcel. Returns whether it may have been applied all the same. */
  giveUp(parcel: Parcel<Ticket>): boolean {
    this.#givenUp++;
    this.#mustRepack = true;
    if (!parcel.mayHaveArrived) {
      this.#finish(parcel);
      return false;
    }
    this.bytes += voidEntry.length - (parcel.end - parcel.start);
    [parcel.source, parcel.start, parcel.end] = [voidEntry, 0, voidEntry.length];
    return true;
  }

  /** Drops given-up parcels that nothing older waits for: from then on the floor keeps them from being applied. */
  sweep(): void {
    const { unfinished } = this;
    while (unfinished.find(unfinished.floor)?.source === voidEntry) this.#finish(unfinished.find(unfinished.floor)!);
    if (this.#givenUp === 0) return;
    this.#givenUp = 0;
    for (const [slot, parcels] of this.#stalled) this.#stalled.set(slot, parcels.filter(isUnfinished));
  }

  /** Sends nothing until the returned function is called. */
  hold(): Cancel {
    this.#holds++;
    return () => {
      this.#holds--;
      this.#flushSoon();
    };
  }

  close(): void {
    if (this.#closed) return;
    this.#tellFloor(this.unfinished.floor);
    this.#closed = true;
    this.#stopTelling();
    this.#cancelRetry?.();
  }

  #dispatch(parcel: Parcel<Ticket>): void {
    const address = this.#addresses[parcel.slot];
    if (!address) {
      this.#stall([parcel]);
      return;
    }
    const lane = this.#laneTo(address);
    this.#laneBySlot[parcel.slot] = lane;
    lane.add(parcel);
    this.#flushSoon();
  }

  #laneTo(address: string): Lane<Ticket> {
    const known = this.#lanes.get(address);
    if (known) return known;
    const lane = new Lane<Ticket>(this.#options.connect(address), this.#options.clock);
    this.#lanes.set(address, lane);
    lane.connection.onFrame = (frame) => this.#pacing.add(lane.connection, () => this.#answered(lane, frame));
    lane.connection.onClose(() => {
      this.#pacing.takeAll();
      this.#lanes.delete(address);
      this.#laneBySlot.fill(undefined);
      this.#stall(lane.takeBack(() => true, true));
      this.#retryLater();
    });
    return lane;
  }

  #flushSoon(): void {
    if (this.#flushing) return;
    this.#flushing = true;
    this.#options.clock.soon(this.#flush);
  }

  readonly #flush = (): void => {
    this.#flushing = false;
    this.#pacing.endTurn();
    if (this.#holds > 0 || this.#closed) return;
    if (this.#mustRepack) for (const lane of this.#lanes.values()) lane.repack();
    this.#mustRepack = false;
    for (const lane of this.#lanes.values()) lane.flush(this.#options.sender, this.unfinished.floor);
  };

  #tellFloor(reached: number): void {
    for (const lane of this.#lanes.values()) {
      if (lane.toldFloor < reached) lane.tellFloor(this.#options.sender, this.unfinished.floor);
    }
  }

  /** Returns how many events the frame is about. */
  #answered(lane: Lane<Ticket>, frame: Buffer): number {
    const reader = new Reader(frame);
    const head = readAnswersHead(reader);
    const parcels = lane.parcelsOf(head.frame);
    let refused: Set<number> | undefined;
    while (!reader.done) {
      const index = reader.uint();
      const start = reader.skip(reader.uint());
      const parcel = parcels[index];
      if (!parcel) continue;
      const status = frame[start] as Status;
      if (status >= Status.refused) {
        refused ??= new Set();
        refused.add(parcel.slot);
        parcel.mark(Mark.metBacklog, status === Status.busy);
        continue;
      }
      parcels[index] = undefined;
      if (parcel.is(Mark.finished)) continue;
      this.#finish(parcel);
      if (parcel.source !== voidEntry) this.#options.onAnswer(parcel, status, frame, start + 1, reader.at);
    }
    if (refused) {
      this.#stall(lane.takeBack((slot) => refused.has(slot), false, head.frame));
      this.#retryLater();
    }
    if (!head.partial) lane.finish(head.frame);
    else if (head.deferred) lane.defer(head.frame);
    this.#flushSoon();
    this.#options.onProgress(head.backlogged);
    return parcels.length;
  }

  #finish(parcel: Parcel<Ticket>): void {
    parcel.mark(Mark.finished);
    if (parcel.sender === this.#options.sender) this.unfinished.remove(parcel);
    this.count--;
    this.bytes -= parcel.end - parcel.start;
  }

  #stall(parcels: readonly Parcel<Ticket>[]): void {
    for (const parcel of parcels) {
      this.#laneBySlot[parcel.slot] = undefined;
      const waiting = this.#stalled.get(parcel.slot);
      if (waiting) waiting.push(parcel);
      else this.#stalled.set(parcel.slot, [parcel]);
    }
  }

  #retryLater(): void {
    if (this.#cancelRetry || this.#closed) return;
    const { clock } = this.#options;
    // The longer the trouble has lasted, the longer the wait. After a calm it starts short again.
    if (clock.now() - this.#lastRetryMs > 2 * retryMaxMs) this.#retryMs = retryFirstMs;
    this.#lastRetryMs = clock.now();
    this.#cancelRetry = clock.after(this.#retryMs, () => this.#resume());
    this.#retryMs = Math.min(this.#retryMs * retryGrowth, retryMaxMs);
  }

  #resume(): void {
    this.#cancelRetry?.();
    this.#cancelRetry = undefined;
    if (this.#closed) return;
    const parcels: Parcel<Ticket>[] = [];
    for (const [slot, waiting] of this.#stalled) {
      const address = this.#addresses[slot];
      if (!address) continue;
      this.#stalled.delete(slot);
      this.#laneTo(address).resumed.add(slot);
      for (const parcel of waiting) if (!parcel.is(Mark.finished)) parcels.push(parcel);
    }
    for (const parcel of parcels.sort((a, b) => a.order - b.order)) this.#dispatch(parcel);
  }
}

const isUnfinished = (parcel: Parcel): boolean => !parcel.is(Mark.finished);

const voidEntry = ((): Buffer => {
  const writer = new Writer();
  const trace = { tracking: Tracking.none, depth: 0, origin: '', flow: 0, era: 0, once: undefined, home: undefined };
  writeHead(writer, ownEvents.void, trace);
  writer.value(null, 'payload', 1);
  return writer.take();
})();
