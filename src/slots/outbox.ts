import { eventId } from '../base/ids.ts';
import { Reader } from '../base/reader.ts';
import type { Clock } from '../base/world.ts';
import type { Tally } from '../container/surroundings.ts';
import { Courier } from '../delivery/courier.ts';
import { Mark, Parcel, Sheets } from '../delivery/parcel.ts';
import type { Journal } from '../replication/journal.ts';
import type { Note } from '../storage/contract.ts';
import type { Connection } from '../wire/connection.ts';
import { Entry, isClient, type Trace, writeHead } from '../wire/entry.ts';
import type { Tallies } from './tallies.ts';

/** Past these, no client's event is let in. */
const fullEvents = 8192;
const fullBytes = 4 * 1024 * 1024;
/** Past this many times as much, no handler runs: events wait in mailboxes, on disk. */
const congestedFactor = 16;
/** Receivers keep a receipt for each number above the floor, so one stuck event must not let those pile up for ever. */
const spanMax = 8_000_000;
/** How long another node's word that it has a backlog counts. */
const backlogMs = 100;

/** A slot's outbox notes of an earlier owner. Nobody raises that sender's floor now, so they are dropped by name. */
class Legacy implements Tally {
  readonly slot: number;
  readonly sender: string;
  last = 0;
  left = 0;

  constructor(slot: number, sender: string) {
    this.slot = slot;
    this.sender = sender;
  }

  add(count: number): void {
    this.left += count;
  }
}

export interface OutboxParts {
  readonly clock: Clock;
  readonly sender: string;
  readonly journal: Journal;
  readonly tallies: Tallies;
  connect(address: string): Connection<unknown>;
  /** Some events were delivered. */
  onProgress(): void;
}

/**
 * The events that handlers have emitted. Each commits as a note in its source slot, which holds the slot that it
 * goes to and its entry, and is sent from then on until it is acknowledged.
 */
export class Outbox {
  readonly courier: Courier<Tally>;

  readonly #parts: OutboxParts;
  readonly #sheets = new Sheets();
  readonly #legacies = new Set<Legacy>();
  #inBatch: Parcel<Tally>[] = [];
  #lastNumber = 0;
  #uncommittedEvents = 0;
  #uncommittedBytes = 0;
  #backlogUntilMs = 0;

  constructor(parts: OutboxParts) {
    const { clock, sender, connect } = parts;
    this.#parts = parts;
    this.courier = new Courier<Tally>({
      clock,
      sender,
      connect,
      onAnswer: (parcel) => parcel.ticket.add(-1),
      onProgress: (backlogged) => {
        if (backlogged) this.#backlogUntilMs = clock.now() + backlogMs;
        parts.onProgress();
      },
    });
  }

  get count(): number {
    return this.courier.count + this.#uncommittedEvents;
  }

  get floor(): number {
    return this.courier.unfinished.floor;
  }

  get isFull(): boolean {
    return (
      this.#exceeds(1) || this.#lastNumber - this.floor > spanMax || this.#parts.clock.now() < this.#backlogUntilMs
    );
  }

  get isCongested(): boolean {
    return this.#exceeds(congestedFactor);
  }

  emit(from: number, to: number, name: string, trace: Trace, source: Buffer, start: number, end: number): number {
    const { sender, journal, tallies } = this.#parts;
    const number = ++this.#lastNumber;
    const writer = this.#sheets.next();
    const noteStart = writer.length;
    writer.u16(to);
    writeHead(writer, name, trace);
    writer.bytes(source, start, end);
    journal.note('outbox', from, sender, number, writer.buffer, noteStart, writer.length);
    this.#stage(new Parcel(sender, number, to, writer.buffer, noteStart + 2, writer.length, tallies.of(trace)));
    return number;
  }

  /** Takes over what earlier owners of these slots had not delivered. It is sent before all that follows it. */
  inherit(notes: readonly Note[]): void {
    const legacies = new Map<string, Legacy>();
    const seen = new Set<string>();
    for (const { kind, slot, sender, number, value } of notes) {
      if (kind !== 'outbox' || isClient(sender)) continue;
      // This life's own events stayed with the courier while their slot was away.
      if (sender === this.#parts.sender || seen.has(eventId(sender, number))) continue;
      seen.add(eventId(sender, number));
      const legacy = legacies.get(eventId(sender, slot)) ?? new Legacy(slot, sender);
      legacies.set(eventId(sender, slot), legacy);
      legacy.last = Math.max(legacy.last, number);
      const reader = new Reader(value);
      const to = reader.u16();
      const tally = this.#parts.tallies.of(new Entry(reader, sender, number));
      const both: Tally = {
        add: (count) => {
          legacy.add(count);
          tally.add(count);
        },
      };
      const parcel = new Parcel(sender, number, to, value, 2, value.length, both);
      parcel.mark(Mark.inDoubt | Mark.suspect | Mark.mayHang);
      this.#stage(parcel);
    }
    for (const legacy of legacies.values()) this.#legacies.add(legacy);
  }

  release(leaves: (slot: number) => boolean): void {
    for (const legacy of this.#legacies) if (leaves(legacy.slot)) this.#legacies.delete(legacy);
  }

  /** Within a batch: drops inherited notes that have all been delivered. */
  tidy(): void {
    for (const legacy of this.#legacies) {
      if (legacy.left > 0) continue;
      this.#legacies.delete(legacy);
      this.#parts.journal.draftOf(legacy.slot).dropOutbox(legacy.slot, legacy.sender, legacy.last);
    }
  }

  /** Ends a batch. The returned function sends its events. */
  endBatch(): (() => void) | undefined {
    const parcels = this.#inBatch;
    if (parcels.length === 0) return undefined;
    this.#inBatch = [];
    return () => {
      for (const parcel of parcels) {
        this.#uncommittedBytes -= parcel.end - parcel.start;
        this.courier.post(parcel);
      }
      this.#uncommittedEvents -= parcels.length;
    };
  }

  #stage(parcel: Parcel<Tally>): void {
    parcel.ticket.add(1);
    this.#inBatch.push(parcel);
    this.#uncommittedEvents++;
    this.#uncommittedBytes += parcel.end - parcel.start;
  }

  #exceeds(factor: number): boolean {
    return this.count > factor * fullEvents || this.courier.bytes + this.#uncommittedBytes > factor * fullBytes;
  }
}
