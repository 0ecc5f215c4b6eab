import { Writer } from '../../base/writer.ts';
import type { Note, NoteKind, Position, WriteBatch } from '../contract.ts';
import { NoteBlockWriter } from '../dedup/note-block.ts';
import type { RowName } from '../row-name.ts';
import { frameHeadBytes, sealFrame } from './frame.ts';
import { noteFlags, RowCursor, stepTags } from './record.ts';

/** About what a block of notes takes before its first note, besides the sender's id. */
const blockHeadBytes = 12;

export interface RowSource {
  /** The rows that were added since the last call. */
  takeRows(): RowCursor;
}

/** Takes a write batch's rows before it is sealed. */
export interface RowSink {
  /** Called before each row is added. */
  ready(slot: number): void;
  expect(writeBatch: RowSource): void;
  enterWriteBatches(): void;
}

/**
 * Gathers rows, notes and the slots that they move apart from each other, so that each kind can be applied in bulk.
 * They become steps when the record is sealed, or before a step whose order among them matters.
 */
export class RecordBuilder implements WriteBatch, RowSource {
  readonly #steps = new Writer();
  readonly #rows = new Writer();
  readonly #moves = new Writer();
  /** A bit for each slot in `#moves`. */
  readonly #moved = new Int32Array(2 ** 16 / 32);
  /** The first `#blockCount` are in use; the rest wait to be used again. */
  readonly #blocks: NoteBlockWriter[] = [];
  #blockCount = 0;
  readonly #dedupRecords = new Map<string, NoteBlockWriter>();
  readonly #outboxes = new Map<string, NoteBlockWriter>();
  #lastDedupRecords: NoteBlockWriter | undefined;
  #lastOutbox: NoteBlockWriter | undefined;
  /** Of the gathered notes, if they are copied ones. */
  #notePosition: Position | undefined;
  #noteCount = 0;
  #noteBytes = 0;

  readonly #sink: RowSink | undefined;
  #cursor = new RowCursor(this.#rows.buffer, 0, 0);
  /** How much of `#rows` the sink has taken. */
  #takenBytes = 0;

  constructor(sink?: RowSink) {
    this.#sink = sink;
  }

  get length(): number {
    return this.#steps.length + this.#rows.length + this.#moves.length + this.#noteBytes;
  }

  put(slot: number, table: number, name: string | RowName, source: Uint8Array, start: number, end: number): void {
    this.#startRow(slot, table, name);
    this.#rows.uint(end - start + 1);
    this.#rows.raw(source, start, end);
  }

  delete(slot: number, table: number, name: string): void {
    this.#startRow(slot, table, name);
    this.#rows.uint(0);
  }

  takeRows(): RowCursor {
    const { buffer, length } = this.#rows;
    if (this.#cursor.bytes !== buffer) this.#cursor = new RowCursor(buffer, 0, 0);
    this.#cursor.over(this.#takenBytes, length);
    this.#takenBytes = length;
    return this.#cursor;
  }

  note(
    kind: NoteKind,
    slot: number,
    sender: string,
    number: number,
    source: Uint8Array,
    start: number,
    end: number,
  ): void {
    if (this.#notePosition) this.#flushNotes();
    this.#addNote(kind, slot, sender, number, source, start, end);
  }

  lowWatermark(sender: string, number: number): void {
    this.#steps.u8(stepTags.lowWatermark);
    this.#steps.text(sender);
    this.#steps.uint(number);
  }

  dropOutbox(slot: number, sender: string, last: number): void {
    this.#move(slot);
    if (this.#outboxes.has(sender)) this.#flushNotes();
    this.#steps.u8(stepTags.dropOutbox);
    this.#steps.u16(slot);
    this.#steps.text(sender);
    this.#steps.uint(last);
  }

  redactNotes(slots: Iterable<number>, ending: Buffer): void {
    for (const slot of slots) this.#move(slot);
    this.#flushNotes();
    this.#steps.u8(stepTags.redactNotes);
    this.#steps.bytes(ending);
  }

  beginCopy(slot: number, wipe: boolean): void {
    this.#flush();
    this.#steps.u8(stepTags.beginCopy);
    this.#steps.u16(slot);
    this.#steps.u8(wipe ? 1 : 0);
  }

  copyNote({ kind, slot, sender, number, value, position }: Note): void {
    if (this.#notePosition?.epoch !== position.epoch || this.#notePosition.batch !== position.batch) {
      this.#flushNotes();
      this.#notePosition = position;
    }
    this.#addNote(kind, slot, sender, number, value, 0, value.length);
  }

  endCopy(slot: number, position: Position): void {
    this.#flush();
    this.#steps.u8(stepTags.endCopy);
    this.#steps.u16(slot);
    writePosition(this.#steps, position);
  }

  seal(position: Position): Buffer {
    this.#flush();
    const steps = this.#steps;
    // Empty after the flush, so it can hold the position for a moment.
    const head = this.#rows;
    writePosition(head, position);
    const record = Buffer.allocUnsafe(frameHeadBytes + head.length + steps.length);
    for (let at = 0; at < head.length; at++) record[frameHeadBytes + at] = head.buffer[at]!;
    record.set(steps.view(), frameHeadBytes + head.length);
    head.length = 0;
    steps.length = 0;
    this.#noteCount = 0;
    return sealFrame(record);
  }

  #move(slot: number): void {
    const word = this.#moved[slot >>> 5]!;
    const bit = 1 << (slot & 31);
    if (word & bit) return;
    this.#moved[slot >>> 5] = word | bit;
    this.#moves.u16(slot);
  }

  #startRow(slot: number, table: number, name: string | RowName): void {
    const rows = this.#rows;
    this.#sink?.ready(slot);
    if (rows.length === this.#takenBytes) this.#sink?.expect(this);
    this.#move(slot);
    rows.u16(slot);
    rows.u8(table);
    if (typeof name === 'string') rows.text(name);
    else rows.bytes(name.bytes, 0, name.length);
  }

  #addNote(
    kind: NoteKind,
    slot: number,
    sender: string,
    number: number,
    source: Uint8Array,
    start: number,
    end: number,
  ): void {
    this.#move(slot);
    let block = kind === 'receipt' ? this.#lastDedupRecords : this.#lastOutbox;
    if (block?.sender !== sender) block = this.#blockFor(kind, sender, number);
    const before = block.notes.length;
    block.add(slot, this.#noteCount++, number, source, start, end);
    this.#noteBytes += block.notes.length - before;
  }

  #blockFor(kind: NoteKind, sender: string, number: number): NoteBlockWriter {
    const open = kind === 'receipt' ? this.#dedupRecords : this.#outboxes;
    let block = open.get(sender);
    if (block === undefined) {
      if (this.#blockCount === this.#blocks.length) this.#blocks.push(new NoteBlockWriter());
      block = this.#blocks[this.#blockCount++]!.start(kind, sender, number);
      open.set(sender, block);
      this.#noteBytes += blockHeadBytes + sender.length;
    }
    if (kind === 'receipt') this.#lastDedupRecords = block;
    else this.#lastOutbox = block;
    return block;
  }

  #flush(): void {
    const moves = this.#moves;
    this.#sink?.enterWriteBatches();
    this.#takenBytes = 0;
    for (let at = 0; at < moves.length; at += 2)
      this.#moved[(moves.buffer[at]! | (moves.buffer[at + 1]! << 8)) >>> 5] = 0;
    this.#flushSection(stepTags.rows, this.#rows);
    this.#flushSection(stepTags.moves, moves);
    this.#flushNotes();
  }

  #flushSection(tag: number, section: Writer): void {
    if (section.length === 0) return;
    this.#steps.u8(tag);
    this.#steps.bytes(section.buffer, 0, section.length);
    section.length = 0;
  }

  #flushNotes(): void {
    const steps = this.#steps;
    const position = this.#notePosition;
    for (let index = 0; index < this.#blockCount; index++) {
      const { kind, sender, lowest, highest, notes } = this.#blocks[index]!;
      steps.u8(stepTags.notes);
      steps.u8((kind === 'outbox' ? noteFlags.outbox : 0) | (position ? noteFlags.ownPosition : 0));
      if (position) writePosition(steps, position);
      steps.text(sender);
      steps.uint(lowest);
      steps.uint(highest - lowest);
      steps.bytes(notes.buffer, 0, notes.length);
    }
    if (this.#lastDedupRecords) this.#dedupRecords.clear();
    if (this.#lastOutbox) this.#outboxes.clear();
    this.#lastDedupRecords = undefined;
    this.#lastOutbox = undefined;
    this.#notePosition = undefined;
    this.#blockCount = 0;
    this.#noteBytes = 0;
  }
}

function writePosition(writer: Writer, position: Position): void {
  writer.uint(position.epoch + 1);
  writer.uint(position.batch);
}
