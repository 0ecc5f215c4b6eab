// Notes of one kind and sender, packed so that they can be kept and dropped unread.
import { Reader } from '../../base/reader.ts';
import { Writer } from '../../base/writer.ts';
import type { NoteKind, Position } from '../contract.ts';

export interface NoteBlock {
  readonly kind: NoteKind;
  readonly sender: string;
  readonly position: Position;
  readonly lowest: number;
  readonly highest: number;
  readonly bytes: Buffer;
}

export class NoteBlockWriter {
  /** Each note: its slot, the rise in its ordinal, the change in its number (doubled, and odd if it falls), and its value. */
  readonly notes = new Writer();
  kind: NoteKind = 'receipt';
  sender = '';
  lowest = 0;
  highest = 0;
  #ordinal = 0;
  #number = 0;

  start(kind: NoteKind, sender: string, first: number): this {
    this.notes.length = 0;
    this.kind = kind;
    this.sender = sender;
    this.lowest = first;
    this.highest = first;
    this.#number = 0;
    this.#ordinal = 0;
    return this;
  }

  /** `ordinal` counts the notes of the whole record, which keeps their order across blocks. */
  add(slot: number, ordinal: number, number: number, source: Uint8Array, start: number, end: number): void {
    const { notes } = this;
    notes.u16(slot);
    notes.uint(ordinal - this.#ordinal);
    notes.uint(number < this.#number ? 2 * (this.#number - number) - 1 : 2 * (number - this.#number));
    notes.bytes(source, start, end);
    this.#ordinal = ordinal;
    this.#number = number;
    if (number > this.highest) this.highest = number;
    else if (number < this.lowest) this.lowest = number;
  }
}

/** Steps through a block without making an object for each note. */
export class NoteCursor {
  slot = 0;
  ordinal = 0;
  number = 0;
  start = 0;
  end = 0;
  readonly #reader: Reader;

  constructor(block: NoteBlock) {
    this.#reader = new Reader(block.bytes);
  }

  next(): boolean {
    const reader = this.#reader;
    if (reader.done) return false;
    this.slot = reader.u16();
    this.ordinal += reader.uint();
    const change = reader.uint();
    this.number += change % 2 === 0 ? change / 2 : -(change + 1) / 2;
    this.start = reader.skip(reader.uint());
    this.end = reader.at;
    return true;
  }

  value(): Buffer {
    return this.#reader.buffer.subarray(this.start, this.end);
  }
}

/** The block with only the notes that pass: the same block if all do, and none if none does. */
export function filterBlock(block: NoteBlock, keep: (note: NoteCursor) => boolean): NoteBlock | undefined {
  let kept: NoteBlockWriter | undefined;
  let isWhole = true;
  for (const note = new NoteCursor(block); note.next(); ) {
    if (keep(note)) {
      kept ??= new NoteBlockWriter().start(block.kind, block.sender, note.number);
      kept.add(note.slot, note.ordinal, note.number, block.bytes, note.start, note.end);
    } else {
      isWhole = false;
    }
  }
  if (isWhole) return block;
  return kept && { ...block, lowest: kept.lowest, highest: kept.highest, bytes: kept.notes.take() };
}

/** The block with no values in the notes that are `chosen`. */
export function emptyNotes(block: NoteBlock, chosen: (note: NoteCursor) => boolean): NoteBlock {
  const writer = new NoteBlockWriter().start(block.kind, block.sender, block.lowest);
  for (const note = new NoteCursor(block); note.next(); ) {
    writer.add(note.slot, note.ordinal, note.number, block.bytes, note.start, chosen(note) ? note.start : note.end);
  }
  return { ...block, bytes: writer.notes.take() };
}
