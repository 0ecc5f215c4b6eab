// What the layers above know of storage. It keeps two things for each slot, and never looks inside either:
// rows, which stay until they are deleted, and notes, which are numbered and fall away below a low watermark.
import type { Reader } from '../base/reader.ts';
import type { RowName } from './row-name.ts';

/** A point in a slot's history: the epoch in which a record was written, and its writer's count of batches. */
export interface Position {
  readonly epoch: number;
  readonly batch: number;
}

/** Of a slot that holds nothing. */
export const emptyPosition: Position = { epoch: 0, batch: 0 };

/** Of a slot that is halfway through being copied: below every other, and no record's. */
export const brokenPosition: Position = { epoch: -1, batch: 0 };

export function comparePositions(a: Position, b: Position): number {
  return a.epoch - b.epoch || a.batch - b.batch;
}

/** Within a slot, a row is named by its table and its name. */
export interface RowId {
  /** 0 to 255. */
  readonly table: number;
  readonly name: string;
}

export interface Row extends RowId {
  readonly value: Buffer;
}

/**
 * A `receipt` is a dedup record: it says that an event was taken in, and holds its answer. An `outbox` note holds an
 * event to send. Both words are part of the stored format.
 */
export type NoteKind = 'receipt' | 'outbox';

export interface Note {
  readonly kind: NoteKind;
  readonly slot: number;
  readonly sender: string;
  readonly number: number;
  readonly value: Buffer;
  /** Of the record that first wrote it, also after it has been copied. */
  readonly position: Position;
}

export interface RowRange {
  readonly slot: number;
  /** Both ends are included. All tables by default. */
  readonly tables?: readonly [first: number, last: number];
  /** Starts after this row. Rows come by table, then by the bytes of their names. */
  readonly after?: RowId | undefined;
  /** Stops after the row that reaches this many bytes. */
  readonly maxBytes: number;
}

export interface Page {
  readonly rows: readonly Row[];
  /** Where to go on, if there may be more. */
  readonly next: RowId | undefined;
}

/** Some slots at one instant. */
export interface Cut {
  scan(range: RowRange): Promise<Page>;
  readonly notes: readonly Note[];
  readonly lowWatermarks: ReadonlyMap<string, number>;
  close(): Promise<void>;
}

export interface Storage {
  /** Random, and new whenever the data was lost. */
  readonly copy: string;

  /** Logs a record built by a `WriteBatch`. Reads see it at once. The bytes must not change afterwards. */
  append(record: Buffer): void;
  /**
   * A write batch whose rows can be read with `get` and `peek` as soon as they are added. Seal it and hand the record
   * to `appendOwn` before the event loop goes on.
   */
  ownWriteBatch(): OwnWriteBatch;
  appendOwn(record: Buffer): void;
  /** Calls back once all that was appended is on disk: in order of asking, and at once if it already is. */
  sync(done: () => void): void;
  /** True while a checkpoint or a spill lags so far that writers should wait. */
  readonly congested: boolean;

  get(slot: number, table: number, name: string): Buffer | undefined;
  /** A `get` without the copy: points the reader at the value, which stays as it is until the row is next written. */
  peek(slot: number, table: number, name: RowName, reader: Reader): boolean;
  /** A hint that some row of this table in each slot will be read in a moment. */
  foresee(slots: readonly number[], table: number): void;
  /** Hands `use` the rows as they are at the instant when it is called, so that nothing can be appended between. */
  scan<T>(range: RowRange, use: (page: Page) => T): Promise<T>;
  cut(slots: ReadonlySet<number>): Cut;

  position(slot: number): Position;
  /**
   * For each slot, the rows written or deleted since the given position. A slot is left out where that position is
   * not in its history as far back as the log reaches. Covers at least all that was appended before the call.
   */
  changedSince(positions: ReadonlyMap<number, Position>): Promise<Map<number, RowId[]>>;

  /** The sender has finished with every number below this. 0 for an unknown sender. */
  lowWatermark(sender: string): number;
  lowWatermarks(): ReadonlyMap<string, number>;
  /** The slots' notes that are at or above their senders' low watermarks, by position and then in the order written. */
  notes(slots: ReadonlySet<number>): Note[];
  /** At least the highest number of any dedup record held for the sender; 0 if there is none. */
  highestDedupRecord(sender: string): number;
  /** The sender's dedup records from `first` to `last` by number, in slots for which `wanted` holds. */
  dedupRecords(sender: string, first: number, last: number, wanted: (slot: number) => boolean): Map<number, Buffer>;

  /**
   * A crash marker of bytes that survives the death of the process as soon as the call returns, though not a power cut.
   * `lastCrashMarker` is what the previous process left, or nothing if that cannot be read.
   */
  writeCrashMarker(bytes: Uint8Array): void;
  readonly lastCrashMarker: Buffer | undefined;

  /**
   * Takes out of every file what was deleted, overwritten or dropped before the call, while writes go on. It waits for
   * the cuts that are open. Resolves with false if the disk has no room for a copy of the store.
   */
  purge(epoch: number): Promise<boolean>;
  /** The highest `epoch` of a purge that has ended, also in an earlier process. Infinite where nothing is on disk. */
  readonly purgedEpoch: number;
  readonly purgeWaitsForCut: boolean;

  close(): Promise<void>;
}

/**
 * Builds one record: what one batch did to some slots. A record is applied whole or not at all, and moves every
 * slot that it writes to its position.
 */
export interface WriteBatch {
  /** Bytes so far; 0 while nothing has been added. */
  readonly length: number;
  put(slot: number, table: number, name: string | RowName, source: Uint8Array, start: number, end: number): void;
  delete(slot: number, table: number, name: string): void;
  note(
    kind: NoteKind,
    slot: number,
    sender: string,
    number: number,
    source: Uint8Array,
    start: number,
    end: number,
  ): void;
  /** Drops the sender's notes below this number, in every slot. Low watermarks only rise. Moves no slot. */
  lowWatermark(sender: string, number: number): void;
  /** Drops the slot's outbox notes of this sender, up to and including this number. */
  dropOutbox(slot: number, sender: string, last: number): void;
  /**
   * Of clients' notes whose values end in these bytes, in every slot: empties the dedup records, and drops the outbox
   * notes. Moves the given slots.
   */
  redactNotes(slots: Iterable<number>, ending: Buffer): void;

  /** Starts a copy: drops the slot's notes, and its rows too if `wipe`. Its position stays broken until `endCopy`. */
  beginCopy(slot: number, wipe: boolean): void;
  /** Adds a note under the position that it had. */
  copyNote(note: Note): void;
  endCopy(slot: number, position: Position): void;

  /** The record, after which the write batch is empty. Steps apply in the order in which they were added. */
  seal(position: Position): Buffer;
}

/** Its rows are entered ahead of its other steps, so it cannot hold a copy. */
export type OwnWriteBatch = Omit<WriteBatch, 'beginCopy' | 'copyNote' | 'endCopy'>;

const hourMs = 60 * 60 * 1000;

/** The ids of clients start with `c`; all others are nodes. */
export function isClientSender(sender: string): boolean {
  return sender.startsWith('c');
}

/** How long a silent sender's low watermark and dedup records are kept. */
export function senderKeepMs(sender: string): number {
  return isClientSender(sender) ? 2 * hourMs : 30 * 24 * hourMs;
}
