import { encode } from '../base/codec.ts';
import { invariant } from '../base/errors.ts';
import type { PendingEvent } from '../delivery/pending-event.ts';
import type { Journal, Lag } from '../replication/journal.ts';
import type { NoteKind, OwnWriteBatch } from '../storage/contract.ts';
import { RowName } from '../storage/row-name.ts';
import type { Counter } from './in-flight.ts';
import { type Rows, separator, Table } from './tables/rows.ts';

/** What may leave the node only after a commit. */
export class Outputs {
  readonly emits: PendingEvent<Counter>[] = [];
  /** Reports, the results of reads, and the arming of timers. */
  readonly notices: (() => void)[] = [];
  /** Last, so that a sender who has its answer has the reports that were committed with it. */
  readonly answers: (() => void)[] = [];

  release(): void {
    for (const send of this.notices) send();
    for (const send of this.answers) send();
  }
}

const stateName = new RowName(separator);

/**
 * All that one commit writes and sends. Whatever writes is handed the batch, and nothing else can seal a record. What
 * it writes can be read at once; what it sends leaves when every copy has it on disk.
 */
export class Batch {
  /** The slots that have a slow backup. Their outputs leave later, so that the others' need not wait. */
  readonly lag: Lag | undefined;
  readonly prompt = new Outputs();
  /** Leaves once all that the batch has seen is committed. The same as `prompt` while no backup is slow. */
  readonly late: Outputs;
  /** Whether it answers for slots to which it may have written nothing. */
  hasRead = false;

  readonly #journal: Journal;
  readonly #rows: Rows;
  readonly #recordBytes: number;
  readonly #beforeSeal: (() => void)[] = [];
  #phase: 'between events' | 'within an event' | 'committed' | 'dropped' = 'between events';

  constructor(journal: Journal, rows: Rows, recordBytes: number) {
    this.#journal = journal;
    this.#rows = rows;
    this.#recordBytes = recordBytes;
    this.lag = journal.startBatch();
    this.late = this.lag ? new Outputs() : this.prompt;
  }

  /** Whether it has written so much that further events should wait for the next. */
  get isFull(): boolean {
    return this.#journal.isSwollen;
  }

  outputsOf(slot: number): Outputs {
    return this.lag?.slots.has(slot) ? this.late : this.prompt;
  }

  put(slot: number, table: number, name: string, source: Buffer, start = 0, end: number = source.length): void {
    this.#journal.writeBatchOf(slot).put(slot, table, name, source, start, end);
    if (table === Table.state) this.#tellOfState(slot, name, source, start, end);
    else if (table === Table.entry) this.#rows.watcher?.onEntry(slot, name);
  }

  putState(
    slot: number,
    unit: string,
    key: string,
    source: Buffer,
    start: number,
    end: number,
    keepsIndexes = false,
  ): void {
    this.#journal.writeBatchOf(slot).put(slot, Table.state, stateName.set(unit, key), source, start, end);
    this.#rows.watcher?.onState(slot, unit, key);
    if (!keepsIndexes) this.#rows.onState?.(slot, unit, key, source, start, end);
  }

  putValue(slot: number, table: number, name: string, value: unknown): void {
    this.put(slot, table, name, encode(value));
  }

  delete(slot: number, table: number, name: string): void {
    this.#journal.writeBatchOf(slot).delete(slot, table, name);
    if (table === Table.state) this.#tellOfState(slot, name, undefined, 0, 0);
    else if (table === Table.entry) this.#rows.watcher?.onEntry(slot, name);
  }

  note(kind: NoteKind, slot: number, sender: string, number: number, source: Buffer, start: number, end: number): void {
    this.#journal.note(kind, slot, sender, number, source, start, end);
  }

  dropOutbox(slot: number, sender: string, last: number): void {
    this.#journal.writeBatchOf(slot).dropOutbox(slot, sender, last);
  }

  /** Has every copy of the slots take the replies that end in these tags out of its notes. */
  redactNotes(slots: Iterable<number>, tags: readonly Buffer[]): void {
    const groups = new Map<OwnWriteBatch, number[]>();
    for (const slot of slots) {
      const writeBatch = this.#journal.writeBatchOf(slot);
      if (!groups.get(writeBatch)?.push(slot)) groups.set(writeBatch, [slot]);
    }
    for (const [writeBatch, own] of groups) for (const tag of tags) writeBatch.redactNotes(own, tag);
  }

  /** The sender's low watermark goes with this batch's notes of it, and to every copy of `slots`. */
  lowWatermark(sender: string, number: number, slots?: Iterable<number>): void {
    if (slots) this.#journal.spreadLowWatermark(sender, number, slots);
    else this.#journal.lowWatermark(sender, number);
  }

  /** For what gathers several events into one row: `write` is called once, before their record is sealed. */
  beforeSeal(write: () => void): void {
    this.#beforeSeal.push(write);
  }

  /** All that is written from here to `endEvent` goes into one record, and so is kept whole or not at all. */
  beginEvent(): void {
    invariant(this.#phase === 'between events', 'an event begins between events');
    this.#phase = 'within an event';
  }

  endEvent(slot: number): void {
    invariant(this.#phase === 'within an event', 'only an event that has begun can end');
    this.#phase = 'between events';
    this.splitIfLarge(slot);
  }

  splitIfLarge(slot: number): void {
    invariant(this.#phase === 'between events', 'a record is sealed only between events');
    if (this.#journal.writeBatchOf(slot).length > this.#recordBytes) this.#seal();
  }

  /** `release` is called with `prompt`, and after that with `late` if that is another. */
  commit(release: (outputs: Outputs) => void): void {
    invariant(this.#phase === 'between events', 'a batch is committed once, between events');
    this.#seal();
    this.#phase = 'committed';
    this.#journal.commit(() => release(this.prompt), this.lag && (() => release(this.late)), this.hasRead);
  }

  /** For a batch that ends while a handler is at work. The earlier events are in memory, so the log needs them too. */
  abandon(): void {
    this.#seal();
    this.#phase = 'committed';
  }

  /** For a batch whose storage has failed. No further event can begin or end in it. */
  drop(): void {
    this.#phase = 'dropped';
  }

  #tellOfState(slot: number, name: string, row: Buffer | undefined, start: number, end: number): void {
    const split = name.indexOf(separator);
    this.#rows.watcher?.onState(slot, name.slice(0, split), name.slice(split + 1));
    this.#rows.onState?.(slot, name.slice(0, split), name.slice(split + 1), row, start, end);
  }

  #seal(): void {
    if (this.#beforeSeal.length > 0) for (const write of this.#beforeSeal.splice(0)) write();
    this.#journal.seal();
  }
}
