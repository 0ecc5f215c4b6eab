import { shownName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { Bug, messageOf } from '../../base/errors.ts';
import type { RowId, RowRange, Storage } from '../../storage/contract.ts';
import type { IndexTrouble } from '../../wire/index-calls.ts';
import { EntryWriter } from '../../wire/index-entry.ts';
import { KeyedState, type StateSource, stateRowName } from '../execute/keyed-state.ts';
import { Table } from '../tables/rows.ts';
import { SlotIndex } from './slot-index.ts';

const pageBytes = 64 * 1024;
const causeLengthMax = 300;

const entry = new EntryWriter();

export interface UnitIndexesParts extends StateSource {
  readonly storage: Storage;
  readonly slotCount: number;
  /** Keeps senders from choosing keys that collide. */
  readonly seed: number;
  /** Gives a promise if reading states has had its share of the thread for now. */
  pause(): Promise<void> | undefined;
  /** Whether the entries of all units take more memory than they may. */
  isOverfull(): boolean;
  onFailure(from: UnitIndexes, index: string, key: string, cause: string): void;
  /** Some slot has joined `unbuilt`. */
  onUnbuilt(): void;
}

/** What is known of one slot. */
interface Known {
  /** In the order of `names`. */
  readonly indexes: readonly SlotIndex[];
  /** While its states are being read: the keys that were written meanwhile, and so are indexed already. */
  written: Set<string> | undefined;
  reading: Promise<void> | undefined;
  /** Those that need its entries to stay. */
  users: number;
}

/**
 * The indexes of one definition of a unit, on the slots that the node serves. They are made from the stored states by
 * this definition's own functions, and from then on follow each write, so they hold nothing that other code computed.
 */
export class UnitIndexes {
  readonly unit: UnitDefinition;
  readonly names: readonly string[];
  /** Served slots whose states have yet to be read. */
  readonly unbuilt = new Set<number>();
  /** The memory that its entries take. */
  bytes = 0;

  readonly #parts: UnitIndexesParts;
  readonly #functions: readonly ((state: never) => unknown)[];
  readonly #slots: (Known | undefined)[];

  constructor(unit: UnitDefinition, parts: UnitIndexesParts) {
    this.unit = unit;
    this.names = Object.keys(unit.indexes);
    this.#parts = parts;
    this.#functions = Object.values(unit.indexes);
    this.#slots = new Array(parts.slotCount).fill(undefined);
  }

  /** Nothing unless it is built. */
  at(slot: number, index: number): SlotIndex | undefined {
    const known = this.#slots[slot];
    return known?.written ? undefined : known?.indexes[index];
  }

  adopt(slot: number): void {
    this.forget(slot);
    this.unbuilt.add(slot);
    this.#parts.onUnbuilt();
  }

  forget(slot: number): void {
    for (const index of this.#slots[slot]?.indexes ?? []) this.bytes -= index.bytes;
    this.#slots[slot] = undefined;
    this.unbuilt.delete(slot);
  }

  /** Follows the write of a state's row, or without `row` its deletion. */
  write(slot: number, key: string, row: Buffer | undefined, start: number, end: number): void {
    const known = this.#slots[slot];
    if (!known) return;
    const { bytes } = this;
    known.written?.add(key);
    this.#index(known, slot, key, row, start, end);
    if (this.bytes > bytes) this.#evictIfOverfull(known);
  }

  /** Has the slot's entries in memory while `use` runs, unless the slot leaves. Reads its states if need be. */
  async hold<Result>(slot: number, use: () => Result): Promise<Awaited<Result>> {
    let known = this.#slots[slot];
    if (known ? !known.indexes[0]!.entries : this.unbuilt.has(slot)) known = this.#startReading(slot);
    if (!known) return await use();
    known.users++;
    try {
      await known.reading;
      return await use();
    } finally {
      known.users--;
      if (this.#slots[slot] === known) this.#evictIfOverfull(known);
    }
  }

  troubles(): IndexTrouble[] {
    const all = this.#slots.filter((known) => known !== undefined);
    const evicted = all.filter(({ indexes }) => !indexes[0]!.entries).length;
    return this.names
      .map((index, at): IndexTrouble => {
        const trouble = { unit: shownName(this.unit), index, unbuilt: this.unbuilt.size, evicted };
        const failing = all.map(({ indexes }) => indexes[at]!).filter(({ failures }) => failures?.size);
        if (failing.length === 0) return trouble;
        const [key, cause] = failing[0]!.failures!.entries().next().value!;
        const keys = failing.reduce((sum, { failures }) => sum + failures!.size, 0);
        return { ...trouble, failed: { keys, isExact: !failing.some((it) => it.hasUnlistedFailures), key, cause } };
      })
      .filter(({ unbuilt, failed }) => unbuilt > 0 || evicted > 0 || failed);
  }

  #startReading(slot: number): Known {
    const indexes = this.names.map(() => new SlotIndex(this.#parts.seed, this.unit.idleMs !== undefined));
    const known: Known = { indexes, written: new Set(), reading: undefined, users: 0 };
    this.#slots[slot] = known;
    known.reading = this.#read(slot, known);
    return known;
  }

  async #read(slot: number, known: Known): Promise<void> {
    const { storage, pause } = this.#parts;
    const prefix = stateRowName(this.unit.name, '');
    let after: RowId | undefined = { table: Table.state, name: prefix.slice(0, -1) };
    while (after) {
      await pause();
      const range: RowRange = { slot, tables: [Table.state, Table.state], after, maxBytes: pageBytes };
      const { rows, next } = await storage.scan(range, (page) => page);
      for (const { name, value } of rows) {
        const paused = pause();
        if (paused) await paused;
        if (this.#slots[slot] !== known || !name.startsWith(prefix)) break;
        const key = name.slice(prefix.length);
        if (!known.written!.has(key)) this.#index(known, slot, key, value, 0, value.length);
      }
      if (this.#slots[slot] !== known) return;
      after = next?.name.startsWith(prefix) ? next : undefined;
    }
    known.written = undefined;
    this.unbuilt.delete(slot);
  }

  /** The functions see the state as a reader would: decoded, migrated, and a copy that they cannot harm. */
  #index(known: Known, slot: number, key: string, row: Buffer | undefined, start: number, end: number): void {
    let state: unknown;
    let lastEventMs = Number.POSITIVE_INFINITY;
    let unreadable: string | undefined;
    if (row) {
      const keyed = new KeyedState(this.unit, slot, key, this.#parts);
      try {
        state = keyed.decode(row, start, end);
        lastEventMs = keyed.lastEventMs ?? lastEventMs;
      } catch (thrown) {
        unreadable = causeOf('it cannot be read: ', thrown);
      }
    }
    let hasForgottenFailures = false;
    for (let at = 0; at < known.indexes.length; at++) {
      const index = known.indexes[at]!;
      const cause = row ? (unreadable ?? this.#writeValue(at, state)) : undefined;
      if (!row || cause !== undefined) entry.value(undefined);
      this.bytes -= index.bytes;
      index.set(entry.key(key), lastEventMs);
      this.bytes += index.bytes;
      if (cause !== undefined) {
        if (index.failures?.get(key) !== cause) this.#parts.onFailure(this, this.names[at]!, key, cause);
        index.noteFailure(key, cause);
      } else if (index.failures?.delete(key) && index.failures.size === 0) {
        hasForgottenFailures ||= index.hasUnlistedFailures;
      }
    }
    // Only reading the slot again tells whether any of those that were not listed still fails.
    if (hasForgottenFailures) this.adopt(slot);
  }

  /** Returns why it could not. */
  #writeValue(index: number, state: unknown): string | undefined {
    const compute = this.#functions[index]!;
    let lead = 'its function threw: ';
    try {
      const value = compute(state as never);
      lead = 'its function gave ';
      entry.value(value);
      return undefined;
    } catch (thrown) {
      return causeOf(lead, thrown);
    }
  }

  #evictIfOverfull(known: Known): void {
    if (known.users > 0 || !this.#parts.isOverfull()) return;
    for (const index of known.indexes) {
      this.bytes -= index.bytes;
      index.evict();
    }
  }
}

function causeOf(lead: string, thrown: unknown): string {
  if (thrown instanceof Bug) throw thrown;
  return (lead + messageOf(thrown).slice(0, causeLengthMax)).toWellFormed();
}
