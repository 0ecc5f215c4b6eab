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
  /** Whether its entries, with those of its app's other units, take more memory than they may. */
  isOverfull(indexes: UnitIndexes): boolean;
  onFailure(from: UnitIndexes, index: string, key: string, cause: string): void;
  onEviction(from: UnitIndexes): void;
  /** Some slot has joined `unbuilt`. */
  onUnbuilt(): void;
}

interface Index {
  readonly name: string;
  readonly compute: (state: never) => unknown;
  /** A slot is here, for all of the unit's indexes or for none, from when the reading of its states begins. */
  readonly bySlot: (SlotIndex | undefined)[];
}

interface Reading {
  /** The keys that were written meanwhile, and so are indexed already. */
  readonly written: Set<string>;
  done?: Promise<void>;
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
  readonly #indexes: readonly Index[];
  /** By slot. */
  readonly #readings = new Map<number, Reading>();
  /** Slots that must not be evicted, once for each user. */
  readonly #held: number[] = [];

  constructor(unit: UnitDefinition, parts: UnitIndexesParts) {
    this.unit = unit;
    this.names = Object.keys(unit.indexes);
    this.#parts = parts;
    this.#indexes = Object.entries(unit.indexes).map(([name, compute]) => {
      return { name, compute, bySlot: new Array(parts.slotCount).fill(undefined) };
    });
  }

  /** About what the entries that are not in memory would take. */
  get evictedBytes(): number {
    let bytes = 0;
    for (const { bySlot } of this.#indexes) for (const index of bySlot) bytes += index?.evictedBytes ?? 0;
    return bytes;
  }

  /** Nothing unless it is built. */
  at(slot: number, index: number): SlotIndex | undefined {
    return this.#readings.size > 0 && this.#readings.has(slot) ? undefined : this.#indexes[index]!.bySlot[slot];
  }

  adopt(slot: number): void {
    this.forget(slot);
    this.unbuilt.add(slot);
    this.#parts.onUnbuilt();
  }

  forget(slot: number): void {
    for (const { bySlot } of this.#indexes) {
      this.bytes -= bySlot[slot]?.bytes ?? 0;
      bySlot[slot] = undefined;
    }
    this.#readings.delete(slot);
    this.unbuilt.delete(slot);
  }

  /** Follows the write of a state's row, or without `row` its deletion. */
  write(slot: number, key: string, row: Buffer | undefined, start: number, end: number): void {
    if (this.#indexes[0]!.bySlot[slot] === undefined) return;
    const { bytes } = this;
    if (this.#readings.size > 0) this.#readings.get(slot)?.written.add(key);
    this.#index(slot, key, row, start, end);
    if (this.bytes > bytes) this.#evictIfOverfull(slot);
  }

  /** Has the slot's entries in memory while `use` runs, unless the slot leaves. Reads its states if need be. */
  async hold(slot: number, use?: () => Promise<void>): Promise<void> {
    if (this.#indexes[0]!.bySlot[slot]?.isEvicted ?? this.unbuilt.has(slot)) this.#startReading(slot);
    this.#held.push(slot);
    try {
      await this.#readings.get(slot)?.done;
      await use?.();
    } finally {
      this.#held.splice(this.#held.indexOf(slot), 1);
      this.#evictIfOverfull(slot);
    }
  }

  troubles(): IndexTrouble[] {
    return this.#indexes.map(({ name, bySlot }): IndexTrouble => {
      const evicted = bySlot.filter((index) => index?.isEvicted).length;
      const trouble = { unit: shownName(this.unit), index: name, unbuilt: this.unbuilt.size, evicted };
      const failing = bySlot.filter((index): index is SlotIndex => !!index?.failures?.size);
      if (failing.length === 0) return trouble;
      const [key, cause] = failing[0]!.failures!.entries().next().value!;
      const keys = failing.reduce((sum, { failures }) => sum + failures!.size, 0);
      return { ...trouble, failed: { keys, isExact: !failing.some((it) => it.hasUnlistedFailures), key, cause } };
    });
  }

  #startReading(slot: number): void {
    const isTimed = this.unit.idleMs !== undefined;
    for (const { bySlot } of this.#indexes) bySlot[slot] = new SlotIndex(slot, this.#parts.seed, isTimed);
    const reading: Reading = { written: new Set() };
    this.#readings.set(slot, reading);
    reading.done = this.#read(slot, reading);
  }

  async #read(slot: number, reading: Reading): Promise<void> {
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
        if (this.#readings.get(slot) !== reading || !name.startsWith(prefix)) break;
        const key = name.slice(prefix.length);
        if (!reading.written.has(key)) this.#index(slot, key, value, 0, value.length);
      }
      if (this.#readings.get(slot) !== reading) return;
      after = next?.name.startsWith(prefix) ? next : undefined;
    }
    this.#readings.delete(slot);
    this.unbuilt.delete(slot);
  }

  /** Each function sees the state as a reader would: decoded, migrated, and a copy of its own. */
  #index(slot: number, key: string, row: Buffer | undefined, start: number, end: number): void {
    let hasForgottenFailures = false;
    for (const { name, compute, bySlot } of this.#indexes) {
      const index = bySlot[slot]!;
      const keyed = new KeyedState(this.unit, slot, key, this.#parts);
      let cause: string | undefined;
      try {
        cause = row && writeValue(compute, keyed.decode(row, start, end));
      } catch (thrown) {
        cause = causeOf('it cannot be read: ', thrown);
      }
      if (!row || cause !== undefined) entry.value(undefined);
      this.bytes -= index.bytes;
      index.set(entry.key(key), keyed.lastEventMs ?? Number.POSITIVE_INFINITY);
      this.bytes += index.bytes;
      if (cause !== undefined) {
        if (index.failures?.get(key) !== cause) this.#parts.onFailure(this, name, key, cause);
        index.noteFailure(key, cause);
      } else if (index.failures?.delete(key) && index.failures.size === 0) {
        hasForgottenFailures ||= index.hasUnlistedFailures;
      }
    }
    // Only reading the slot again tells whether any of those that were not listed still fails.
    if (hasForgottenFailures) this.adopt(slot);
  }

  #evictIfOverfull(slot: number): void {
    if (!this.#parts.isOverfull(this) || this.#held.includes(slot) || this.#readings.has(slot)) return;
    for (const { bySlot } of this.#indexes) {
      this.bytes -= bySlot[slot]?.bytes ?? 0;
      bySlot[slot]?.evict();
    }
    this.#parts.onEviction(this);
  }
}

/** Starts `entry` with what the function gives, or returns why it cannot. */
function writeValue(compute: Index['compute'], state: unknown): string | undefined {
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

function causeOf(lead: string, thrown: unknown): string {
  if (thrown instanceof Bug) throw thrown;
  return (lead + messageOf(thrown).slice(0, causeLengthMax)).toWellFormed();
}
