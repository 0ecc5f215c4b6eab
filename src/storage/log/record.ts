// A record is a frame that holds its position and then steps. `RecordBuilder` writes one, and this file reads it.
import { viewOf } from '../../base/bytes.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { Reader } from '../../base/reader.ts';
import type { Position } from '../contract.ts';
import type { NoteBlock } from '../dedup/note-block.ts';
import { bodyOf, frameHeadBytes } from './frame.ts';

export const stepTags = {
  moves: 1,
  rows: 2,
  notes: 3,
  lowWatermark: 4,
  dropOutbox: 5,
  beginCopy: 6,
  endCopy: 7,
  redactNotes: 8,
} as const;

/** Flags of a `notes` step. */
export const noteFlags = { outbox: 1, ownPosition: 2 } as const;

/** `moves` holds two bytes for each slot; `rows` is read by a `RowCursor`. Both are ranges of the record. */
export type Step =
  | { readonly type: 'moves' | 'rows'; readonly start: number; readonly end: number }
  | { readonly type: 'notes'; readonly block: NoteBlock }
  | { readonly type: 'lowWatermark'; readonly sender: string; readonly number: number }
  | { readonly type: 'dropOutbox'; readonly slot: number; readonly sender: string; readonly last: number }
  | { readonly type: 'redactNotes'; readonly ending: Buffer }
  | { readonly type: 'beginCopy'; readonly slot: number; readonly wipe: boolean }
  | { readonly type: 'endCopy'; readonly slot: number; readonly position: Position };

export interface ParsedRecord {
  readonly bytes: Buffer;
  readonly position: Position;
  readonly steps: readonly Step[];
}

/** One table of one slot, as one number. */
export function partitionOf(slot: number, table: number): number {
  return (slot << 8) | table;
}

export const slotOfPartition = (id: number): number => id >>> 8;
export const tableOfPartition = (id: number): number => id & 0xff;

/** Steps through rows without making an object for each. */
export class RowCursor {
  readonly bytes: Buffer;
  readonly view: DataView;
  partition = 0;
  nameStart = 0;
  nameEnd = 0;
  valueStart = 0;
  /** -1 for a deletion. */
  valueLength = 0;
  readonly #reader: Reader;

  constructor(bytes: Buffer, start: number, end: number) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
    this.#reader = new Reader(bytes, start, end);
  }

  over(start: number, end: number): this {
    this.#reader.at = start;
    this.#reader.end = end;
    return this;
  }

  next(): boolean {
    const reader = this.#reader;
    if (reader.done) return false;
    this.partition = partitionOf(reader.u16(), reader.u8());
    this.nameStart = reader.skip(reader.uint());
    this.nameEnd = reader.at;
    this.valueLength = reader.uint() - 1;
    this.valueStart = this.valueLength < 0 ? reader.at : reader.skip(this.valueLength);
    return true;
  }
}

/** Parses a record from outside. Throws `BAD_FRAME` unless all of it can be applied. */
export function checkRecord(bytes: Buffer): ParsedRecord {
  if (bodyOf(bytes)?.length !== bytes.length - frameHeadBytes) throw malformed('does not match its checksum');
  const record = parseRecord(bytes);
  for (const step of record.steps) {
    if (step.type === 'moves' && (step.end - step.start) % 2 !== 0) throw malformed('names half a slot');
    if (step.type === 'rows') for (const row = new RowCursor(bytes, step.start, step.end); row.next(); );
  }
  return record;
}

export function parseRecord(bytes: Buffer): ParsedRecord {
  const reader = new Reader(bytes, frameHeadBytes);
  const position = readPosition(reader);
  const steps: Step[] = [];
  while (!reader.done) steps.push(readStep(reader, position));
  return { bytes, position, steps };
}

function readStep(reader: Reader, recordPosition: Position): Step {
  switch (reader.u8()) {
    case stepTags.moves:
      return { type: 'moves', start: reader.skip(reader.uint()), end: reader.at };
    case stepTags.rows:
      return { type: 'rows', start: reader.skip(reader.uint()), end: reader.at };
    case stepTags.notes: {
      const flags = reader.u8();
      const kind = flags & noteFlags.outbox ? 'outbox' : 'receipt';
      const position = flags & noteFlags.ownPosition ? readPosition(reader) : recordPosition;
      const sender = reader.text();
      const lowest = reader.uint();
      const highest = lowest + reader.uint();
      // A copy, since a view would keep the whole record in memory.
      return { type: 'notes', block: { kind, sender, position, lowest, highest, bytes: Buffer.from(reader.bytes()) } };
    }
    case stepTags.lowWatermark:
      return { type: 'lowWatermark', sender: reader.text(), number: reader.uint() };
    case stepTags.dropOutbox:
      return { type: 'dropOutbox', slot: reader.u16(), sender: reader.text(), last: reader.uint() };
    case stepTags.redactNotes:
      return { type: 'redactNotes', ending: reader.bytes() };
    case stepTags.beginCopy:
      return { type: 'beginCopy', slot: reader.u16(), wipe: reader.u8() === 1 };
    case stepTags.endCopy:
      return { type: 'endCopy', slot: reader.u16(), position: readPosition(reader) };
    default:
      throw malformed('holds a step of an unknown kind');
  }
}

/** Epochs are written one higher, to make room for the broken position. */
function readPosition(reader: Reader): Position {
  return { epoch: reader.uint() - 1, batch: reader.uint() };
}

function malformed(finding: string): SlotmeshError {
  return new SlotmeshError('BAD_FRAME', `a record ${finding}`);
}
