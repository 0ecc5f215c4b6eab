import { decode, encode } from '../base/codec.ts';
import type { Reader } from '../base/reader.ts';
import type { Cancel } from '../base/world.ts';
import { copyOf } from '../base/writer.ts';
import type { Draft, Storage } from '../storage/contract.ts';
import { RowName } from '../storage/row-name.ts';

/** What a slot holds. Part of the stored format. */
export const Table = {
  mail: 1,
  timer: 2,
  /** Facts about the slot itself. */
  slot: 4,
  /** Ids of cleared collections, whose entries have yet to be deleted. */
  trash: 5,
  partition: 6,
  state: 8,
  entry: 9,
  once: 10,
  letter: 11,
  publication: 12,
} as const;

const tableCount = 16;

/** The tables that are read when a slot arrives. The others stay on disk until a row is needed. */
export const arrivingTables = [1, 7] as const;

/** Joins the parts of a row's name. Only a key may hold it too, and a name has one key at most. */
export const separator = '\0';

/** Rows as the open batch sees them: storage, and on top what the batch has written. No two slots share a name. */
export class Rows {
  /** The size of all that `get` has returned. */
  readBytes = 0;

  readonly #storage: Storage;
  readonly #draftOf: (slot: number) => Draft;
  readonly #written = new Array<Map<string, Buffer | undefined> | undefined>(tableCount).fill(undefined);
  readonly #name = new RowName();
  readonly #watchers = new Map<string, Set<() => void>>();

  constructor(storage: Storage, draftOf: (slot: number) => Draft) {
    this.#storage = storage;
    this.#draftOf = draftOf;
  }

  get(slot: number, table: number, name: string): Buffer | undefined {
    const written = this.#written[table];
    const value = written?.has(name) ? written.get(name) : this.#storage.get(slot, table, name);
    if (value) this.readBytes += value.length;
    return value;
  }

  /** A state's row, without a copy: the bytes stay as they are until it is next written. Its name is in two parts. */
  peekState(slot: number, prefix: string, key: string, reader: Reader): boolean {
    const written = this.#written[Table.state];
    if (!written?.has(prefix + key)) return this.#storage.peek(slot, Table.state, this.#name.set(prefix, key), reader);
    const value = written.get(prefix + key);
    if (value) reader.over(value, 0, value.length);
    return value !== undefined;
  }

  /** `putLast` for a state's row. */
  putLastState(slot: number, prefix: string, key: string, source: Buffer, start: number, end: number): void {
    this.#draftOf(slot).put(slot, Table.state, this.#name.set(prefix, key), source, start, end);
    if (this.#watchers.size > 0) this.#changed(prefix + key);
  }

  put(slot: number, table: number, name: string, source: Buffer, start = 0, end: number = source.length): void {
    this.putLast(slot, table, name, source, start, end);
    this.#remember(table, name, copyOf(source, start, end));
  }

  /** A cheaper `put`, for a row that this batch will not read again. */
  putLast(slot: number, table: number, name: string, source: Buffer, start: number, end: number): void {
    this.#draftOf(slot).put(slot, table, name, source, start, end);
    this.#changed(name);
  }

  delete(slot: number, table: number, name: string): void {
    this.#draftOf(slot).delete(slot, table, name);
    this.#remember(table, name, undefined);
    this.#changed(name);
  }

  getValue<Value>(slot: number, table: number, name: string): Value | undefined {
    const bytes = this.get(slot, table, name);
    return bytes && decode<Value>(bytes);
  }

  putValue(slot: number, table: number, name: string, value: unknown): void {
    this.put(slot, table, name, encode(value));
  }

  /** What was written is in storage now. */
  sealed(): void {
    this.#written.fill(undefined);
  }

  /** Calls the listener, within the batch, whenever a row of this name is written. */
  watch(name: string, listener: () => void): Cancel {
    const listeners = this.#watchers.get(name) ?? new Set();
    this.#watchers.set(name, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#watchers.delete(name);
    };
  }

  #remember(table: number, name: string, value: Buffer | undefined): void {
    this.#written[table] ??= new Map();
    this.#written[table].set(name, value);
  }

  #changed(name: string): void {
    if (this.#watchers.size > 0) for (const listener of this.#watchers.get(name) ?? []) listener();
  }
}
