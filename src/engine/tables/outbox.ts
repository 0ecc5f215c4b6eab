import { eventId } from '../../base/ids.ts';
import { Reader } from '../../base/reader.ts';
import type { Clock } from '../../base/world.ts';
import { Arena, Mark, PendingEvent } from '../../delivery/pending-event.ts';
import { Producer } from '../../delivery/producer.ts';
import type { Note } from '../../storage/contract.ts';
import type { Connection } from '../../wire/connection.ts';
import { Entry, isClient, type Trace, writeHead } from '../../wire/entry.ts';
import type { Batch, Outputs } from '../batch.ts';
import type { Counter, InFlightCounts } from '../in-flight.ts';

/** A slot's outbox notes of an earlier owner. Nobody raises that sender's low watermark now, so they are dropped by name. */
interface Legacy {
  readonly slot: number;
  readonly sender: string;
  last: number;
  left: number;
}

export interface OutboxParts {
  readonly clock: Clock;
  readonly sender: string;
  readonly inFlight: InFlightCounts;
  connect(address: string): Connection<unknown>;
  /** Some events were delivered, to a node whose mailboxes are full of these clients' events. */
  onProgress(backlogged: readonly string[]): void;
}

/**
 * The events that handlers have emitted. Each commits as a note in its source slot, which holds the slot that it
 * goes to and its entry, and is sent from then on until it is acknowledged.
 */
export class Outbox {
  /** The id under which this incarnation numbers what it sends. */
  readonly sender: string;
  readonly producer: Producer<Counter>;
  lastNumber = 0;

  readonly #inFlight: InFlightCounts;
  readonly #arena = new Arena();
  readonly #legacies = new Set<Legacy>();
  /** For the next batch. */
  readonly #inherited: PendingEvent<Counter>[] = [];
  #uncommittedEvents = 0;
  #uncommittedBytes = 0;
  #spreadLowWatermark = 1;

  constructor({ clock, sender, inFlight, connect, onProgress }: OutboxParts) {
    this.sender = sender;
    this.#inFlight = inFlight;
    const onAnswer = ({ completion }: PendingEvent<Counter>): void => completion.add(-1);
    this.producer = new Producer<Counter>({ clock, sender, connect, onAnswer, onProgress });
  }

  get count(): number {
    return this.producer.count + this.#uncommittedEvents;
  }

  get bytes(): number {
    return this.producer.bytes + this.#uncommittedBytes;
  }

  /** How many events it has had since the oldest that is not delivered. */
  get span(): number {
    return this.lastNumber - this.producer.unfinished.lowWatermark;
  }

  startBatch(batch: Batch): void {
    batch.lowWatermark(this.sender, this.producer.unfinished.lowWatermark);
    if (this.#inherited.length > 0) for (const pending of this.#inherited.splice(0)) batch.prompt.emits.push(pending);
  }

  /** Puts an event in the outbox of slot `from`, and returns its number. */
  emit(
    batch: Batch,
    from: number,
    to: number,
    name: string,
    trace: Trace,
    source: Buffer,
    start: number,
    end: number,
  ): number {
    const { sender } = this;
    const number = ++this.lastNumber;
    const writer = this.#arena.next();
    const noteStart = writer.length;
    writer.u16(to);
    writeHead(writer, name, trace);
    writer.bytes(source, start, end);
    batch.note('outbox', from, sender, number, writer.buffer, noteStart, writer.length);
    const pending = new PendingEvent(
      sender,
      number,
      to,
      writer.buffer,
      noteStart + 2,
      writer.length,
      this.#inFlight.of(trace),
    );
    this.#count(pending);
    // A late one is listed twice: the sender must know all numbers in order, or its low watermark could pass one.
    batch.prompt.emits.push(pending);
    if (batch.lag?.slots.has(from)) batch.late.emits.push(pending);
    return number;
  }

  /** Sends what has been committed. */
  release(batch: Batch, outputs: Outputs): void {
    const { producer } = this;
    if (outputs !== batch.prompt) {
      for (const pending of outputs.emits) producer.send(pending);
      return;
    }
    const late = batch.lag ? batch.late.emits : [];
    let nextLate = 0;
    for (const pending of outputs.emits) {
      this.#uncommittedBytes -= pending.end - pending.start;
      producer.keep(pending);
      if (nextLate < late.length && pending === late[nextLate]) nextLate++;
      else producer.send(pending);
    }
    this.#uncommittedEvents -= outputs.emits.length;
  }

  /** Takes over what earlier owners of these slots had not delivered. It is sent before all that follows it. */
  inherit(notes: readonly Note[]): void {
    const legacies = new Map<string, Legacy>();
    const seen = new Set<string>();
    for (const { kind, slot, sender, number, value } of notes) {
      if (kind !== 'outbox' || isClient(sender)) continue;
      // This incarnation's own events stayed with the producer while their slot was away.
      if (sender === this.sender || seen.has(eventId(sender, number))) continue;
      seen.add(eventId(sender, number));
      const legacy = legacies.get(eventId(sender, slot)) ?? { slot, sender, last: 0, left: 0 };
      legacies.set(eventId(sender, slot), legacy);
      legacy.last = Math.max(legacy.last, number);
      const reader = new Reader(value);
      const to = reader.u16();
      const counter = this.#inFlight.of(new Entry(reader, to, sender, number));
      const both: Counter = {
        add: (count) => {
          legacy.left += count;
          counter.add(count);
        },
      };
      const pending = new PendingEvent(sender, number, to, value, 2, value.length, both);
      pending.mark(Mark.inDoubt | Mark.suspect | Mark.mayHang);
      this.#count(pending);
      this.#inherited.push(pending);
    }
    for (const legacy of legacies.values()) this.#legacies.add(legacy);
  }

  forget(slots: ReadonlySet<number>): void {
    for (const legacy of this.#legacies) if (slots.has(legacy.slot)) this.#legacies.delete(legacy);
  }

  /** Has every copy of the slots drop the notes that have been delivered. */
  tidy(batch: Batch, slots: ReadonlySet<number>): void {
    for (const legacy of this.#legacies) {
      if (legacy.left > 0) continue;
      this.#legacies.delete(legacy);
      batch.dropOutbox(legacy.slot, legacy.sender, legacy.last);
    }
    const { lowWatermark } = this.producer.unfinished;
    if (lowWatermark > this.#spreadLowWatermark) batch.lowWatermark(this.sender, lowWatermark, slots);
    this.#spreadLowWatermark = lowWatermark;
  }

  #count(pending: PendingEvent<Counter>): void {
    pending.completion.add(1);
    this.#uncommittedEvents++;
    this.#uncommittedBytes += pending.end - pending.start;
  }
}
