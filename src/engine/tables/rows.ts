import { decode } from '../../base/codec.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Reader } from '../../base/reader.ts';
import type { Storage } from '../../storage/contract.ts';
import { RowName } from '../../storage/row-name.ts';
import { SavedTable } from '../../wire/saved-states.ts';

/** What a slot holds. Part of the stored format. */
export const Table = {
  mail: 1,
  timer: SavedTable.timer,
  /** Facts about the slot itself. */
  slot: 4,
  /** Ids of cleared collections, whose entries have yet to be deleted. */
  trash: 5,
  partition: 6,
  state: SavedTable.state,
  entry: SavedTable.entry,
  once: 10,
  letter: 11,
  publication: 12,
} as const;

/** The tables that are read when a slot arrives. The others are read a row at a time, as needed. */
export const arrivingTables = [1, 7] as const;

/** Joins the parts of a row's name. Only a key may hold it too, and a name has one key at most. */
export const separator = '\0';

/** Told of a state's row once it is written, or without `row` once it is deleted. */
export type StateListener = (
  slot: number,
  unit: string,
  key: string,
  row: Buffer | undefined,
  start: number,
  end: number,
) => void;

/** Told, within the batch, of each state and each entry of a collection that is written or deleted. */
export interface RowWatcher {
  onState(slot: number, unit: string, key: string): void;
  onEntry(slot: number, name: string): void;
}

/** Reads rows, also those that the open batch has written. No two slots share a name. */
export class Rows {
  /** The size of all that `get` has returned. */
  readBytes = 0;
  /** Set while some unit has indexes. */
  onState: StateListener | undefined;
  /** Set while some key is watched. */
  watcher: RowWatcher | undefined;

  /** `get` throws once `readBytes` is past it. */
  #readBytesMax = Number.POSITIVE_INFINITY;
  readonly #storage: Storage;
  readonly #name = new RowName(separator);

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  get(slot: number, table: number, name: string): Buffer | undefined {
    const value = this.#storage.get(slot, table, name);
    if (value) this.readBytes += value.length;
    if (this.readBytes > this.#readBytesMax) throw new SlotmeshError('TOO_LARGE', 'the read is too large');
    return value;
  }

  /** Stops a read that would take more than this much, before it fills the node's memory. */
  atMost<Result>(bytes: number, read: () => Result): Result {
    this.#readBytesMax = this.readBytes + bytes;
    try {
      return read();
    } finally {
      this.#readBytesMax = Number.POSITIVE_INFINITY;
    }
  }

  /** A hint that some state of each slot will be read in a moment. It saves a sixth of the counter's CPU on a node. */
  foreseeStates(slots: readonly number[]): void {
    this.#storage.foresee(slots, Table.state);
  }

  /** A state's row, without a copy: the bytes stay as they are until it is next written. */
  peekState(slot: number, unit: string, key: string, reader: Reader): boolean {
    return this.#storage.peek(slot, Table.state, this.#name.set(unit, key), reader);
  }

  getValue<Value>(slot: number, table: number, name: string): Value | undefined {
    const bytes = this.get(slot, table, name);
    return bytes && decode<Value>(bytes);
  }
}
