import { eventId } from '../../base/ids.ts';
import { Reader } from '../../base/reader.ts';
import type { Cancel, Clock } from '../../base/world.ts';
import { Arena, Mark, PendingEvent } from '../../delivery/pending-event.ts';
import { Producer } from '../../delivery/producer.ts';
import { SlowStart } from '../../delivery/slow-start.ts';
import type { Note } from '../../storage/contract.ts';
import type { Connection } from '../../wire/connection.ts';
import { Entry, isClient, type Trace, writeHead } from '../../wire/entry.ts';
import type { Limits } from '../admission.ts';
import type { Batch, Outputs } from '../batch.ts';
import type { Counter, InFlightCounts } from '../in-flight.ts';
import { EmitRun, runNote, type StagedRun, singleNotes, traceAt } from './emit-run.ts';

/** A slot's outbox notes of an earlier owner. Nobody raises that sender's low watermark now, so they are dropped by name. */
interface Legacy {
  readonly slot: number;
  readonly sender: string;
  last: number;
  left: number;
}

/** A long run of events, or one event behind it, that the producer has not been given yet. */
interface Waiting {
  readonly events: EmitRun | PendingEvent<Counter>;
  readonly counter: Counter;
  isCommitted: boolean;
  next: Waiting | undefined;
}

/** Waiting events go on at this pace while one node does not answer, so that the others get theirs. */
const feedAnywayMs = 20;
/** Waiting events go to the producer this many in a turn of the event loop, so that answers and syncs are not held up. */
const feedStepEvents = 1024;

export interface OutboxParts {
  readonly clock: Clock;
  readonly limits: Limits;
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

  readonly #clock: Clock;
  readonly #limits: Limits;
  readonly #inFlight: InFlightCounts;
  /** Waiting events go to the producer while it has fewer than this. */
  readonly #window: SlowStart;
  readonly #arena = new Arena();
  readonly #legacies = new Set<Legacy>();
  /** For the next batch. */
  readonly #inherited: PendingEvent<Counter>[] = [];
  #firstWaiting: Waiting | undefined;
  #lastWaiting: Waiting | undefined;
  #cancelFeed: Cancel | undefined;
  #isFeedDue = false;
  /** Of the events that the producer does not have yet. */
  #heldEvents = 0;
  #heldBytes = 0;
  #spreadLowWatermark = 1;

  constructor({ clock, limits, sender, inFlight, connect, onProgress }: OutboxParts) {
    this.#clock = clock;
    this.#limits = limits;
    this.sender = sender;
    this.#inFlight = inFlight;
    this.#window = new SlowStart(limits.outboxEvents);
    const onAnswer = ({ completion }: PendingEvent<Counter>): void => {
      completion.add(-1);
      this.#window.acknowledge();
    };
    const onAnswers = (backlogged: readonly string[]): void => {
      this.#feedIfHungry();
      onProgress(backlogged);
    };
    this.producer = new Producer<Counter>({ clock, sender, connect, onAnswer, onProgress: onAnswers });
  }

  get count(): number {
    return this.producer.count + this.#heldEvents;
  }

  get bytes(): number {
    return this.producer.bytes + this.#heldBytes;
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
      this.#inFlight.of(trace, name),
    );
    this.#count(pending);
    if (this.#firstWaiting) {
      this.#wait(batch, from, pending, pending.completion);
      return number;
    }
    // A late one is listed twice: the sender must know all numbers in order, or its low watermark could pass one.
    batch.prompt.emits.push(pending);
    if (batch.lag?.slots.has(from)) batch.late.emits.push(pending);
    return number;
  }

  /** Puts a run of events in the outbox of slot `from`. */
  emitRun(batch: Batch, from: number, staged: StagedRun, source: Buffer, trace: Trace): void {
    if (staged.count <= this.#limits.burst) {
      const reader = new Reader(source, staged.start, staged.end);
      for (let place = 0; !reader.done; place++) {
        const to = reader.u16();
        const start = reader.skip(reader.uint());
        this.emit(batch, from, to, staged.name, traceAt(trace, place), source, start, reader.at);
      }
      return;
    }
    const note = runNote(staged, source, trace);
    this.lastNumber += staged.count;
    batch.note('outbox', from, this.sender, this.lastNumber, note, 0, note.length);
    const run = new EmitRun(note, this.lastNumber);
    const counter = this.#inFlight.of(trace, staged.name);
    counter.add(staged.count);
    this.#heldEvents += staged.count;
    this.#heldBytes += run.bytes;
    this.#wait(batch, from, run, counter);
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
      this.#heldBytes -= pending.end - pending.start;
      producer.keep(pending);
      if (nextLate < late.length && pending === late[nextLate]) nextLate++;
      else producer.send(pending);
    }
    this.#heldEvents -= outputs.emits.length;
  }

  /** Takes over what earlier owners of these slots had not delivered. It is sent before all that follows it. */
  inherit(notes: readonly Note[]): void {
    // A slot that comes back has later events than those of it that wait here.
    this.#feed(Number.POSITIVE_INFINITY);
    const legacies = new Map<string, Legacy>();
    const seen = new Set<string>();
    for (const { kind, slot, sender, number, value } of singleNotes(notes)) {
      if (kind !== 'outbox' || isClient(sender)) continue;
      // This incarnation's own events stayed with the producer while their slot was away.
      if (sender === this.sender || seen.has(eventId(sender, number))) continue;
      seen.add(eventId(sender, number));
      const legacy = legacies.get(eventId(sender, slot)) ?? { slot, sender, last: 0, left: 0 };
      legacies.set(eventId(sender, slot), legacy);
      legacy.last = Math.max(legacy.last, number);
      const reader = new Reader(value);
      const to = reader.u16();
      const entry = new Entry(reader, to, sender, number);
      const counter = this.#inFlight.of(entry, entry.name, true);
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

  /** Whether its own events up to this number have been delivered, and all that it has inherited. */
  hasDelivered(last: number): boolean {
    return this.producer.unfinished.lowWatermark > last && [...this.#legacies].every(({ left }) => left === 0);
  }

  /** A `tidy` that leaves no delivered note on any copy, also where only this node has heard of its delivery. */
  dropDelivered(batch: Batch, slots: ReadonlySet<number>, lowWatermarks: ReadonlyMap<string, number>): void {
    this.tidy(batch, slots);
    for (const [sender, number] of lowWatermarks) if (sender.startsWith('n')) batch.lowWatermark(sender, number, slots);
  }

  close(): void {
    this.#cancelFeed?.();
    this.#firstWaiting = undefined;
    this.producer.close();
  }

  #wait(batch: Batch, from: number, events: Waiting['events'], counter: Counter): void {
    const waiting: Waiting = { events, counter, isCommitted: false, next: undefined };
    if (this.#firstWaiting) this.#lastWaiting!.next = waiting;
    else this.#firstWaiting = waiting;
    this.#lastWaiting = waiting;
    batch.outputsOf(from).notices.push(() => {
      waiting.isCommitted = true;
      if (waiting === this.#firstWaiting) this.#feedIfHungry();
    });
  }

  #feedIfHungry(): void {
    if (this.#isFeedDue || !this.#firstWaiting?.isCommitted) return;
    this.#isFeedDue = true;
    this.#clock.soon(() => {
      const room = Math.floor(this.#window.events) - this.producer.count;
      this.#isFeedDue = false;
      this.#feed(Math.min(room, feedStepEvents));
      if (room > feedStepEvents) this.#feedIfHungry();
    });
  }

  /** Gives the producer up to so many of the waiting events. */
  #feed(count: number): void {
    for (let left = count; left > 0 && this.#firstWaiting?.isCommitted; left--) {
      const { events, counter, next } = this.#firstWaiting;
      const pending = events instanceof EmitRun ? this.#nextOf(events, counter) : events;
      if (!(events instanceof EmitRun) || events.isOver) this.#firstWaiting = next;
      this.#heldEvents--;
      this.#heldBytes -= pending.end - pending.start;
      this.producer.post(pending);
    }
    if (!this.#firstWaiting) this.#lastWaiting = undefined;
    if (count > 0) {
      this.#cancelFeed?.();
      this.#cancelFeed = undefined;
    }
    if (!this.#firstWaiting?.isCommitted) return;
    this.#cancelFeed ??= this.#clock.after(feedAnywayMs, () => this.#feed(Math.ceil(this.#window.events / 8)));
  }

  #nextOf(run: EmitRun, counter: Counter): PendingEvent<Counter> {
    const writer = this.#arena.next();
    const [number, start] = [run.number, writer.length + 2];
    const to = run.next(writer);
    return new PendingEvent(this.sender, number, to, writer.buffer, start, writer.length, counter);
  }

  #count(pending: PendingEvent<Counter>): void {
    pending.completion.add(1);
    this.#heldEvents++;
    this.#heldBytes += pending.end - pending.start;
  }
}
