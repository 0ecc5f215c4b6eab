// Notes of one kind and sender with rising numbers, packed so that they can be kept and dropped unread.
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import type { NoteKind, Position } from './contract.ts';

export interface NoteBlock {
  readonly kind: NoteKind;
  readonly sender: string;
  readonly position: Position;
  readonly lowest: number;
  readonly highest: number;
  readonly bytes: Buffer;
}

export class NoteBlockWriter {
  /** Each note: its slot, the rise in its ordinal, the rise in its number, and its value. */
  readonly notes = new Writer();
  kind: NoteKind = 'receipt';
  sender = '';
  lowest = 0;
  highest = 0;
  #ordinal = 0;

  start(kind: NoteKind, sender: string, lowest: number): this {
    this.notes.length = 0;
    this.kind = kind;
    this.sender = sender;
    this.lowest = lowest;
    this.highest = lowest;
    this.#ordinal = 0;
    return this;
  }

  /** `ordinal` counts the notes of the whole record, which keeps their order across blocks. */
  add(slot: number, ordinal: number, number: number, source: Uint8Array, start: number, end: number): void {
    const { notes } = this;
    notes.u16(slot);
    notes.uint(ordinal - this.#ordinal);
    notes.uint(number - this.highest);
    notes.bytes(source, start, end);
    this.#ordinal = ordinal;
    this.highest = number;
  }
}

/** Steps through a block without making an object for each note. */
export class NoteCursor {
  slot = 0;
  ordinal = 0;
  number: number;
  start = 0;
  end = 0;
  readonly #reader: Reader;

  constructor(block: NoteBlock) {
    this.#reader = new Reader(block.bytes);
    this.number = block.lowest;
  }

  next(): boolean {
    const reader = this.#reader;
    if (reader.done) return false;
    this.slot = reader.u16();
    this.ordinal += reader.uint();
    this.number += reader.uint();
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
