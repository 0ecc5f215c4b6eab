import { decode, encode } from '../../base/codec.ts';
import type { Store } from '../disk.ts';
import { partitionOf, slotOfPartition, tableOfPartition } from '../log/record.ts';
import type { Layer } from '../memtable/layer.ts';
import type { MemtablePartition } from '../memtable/partition.ts';
import type { RowName } from '../row-name.ts';
import type { Slices } from '../slices.ts';
import { KeyFilter } from './key-filter.ts';
import { asRowKey, pagesOf, partitionsKey, rowKey, rowPrefixBytes } from './store-keys.ts';
import { UndoLog } from './undo-log.ts';

/** The rows that memory has no room for. Each is an entry of the store. */
export class StoredRows {
  readonly store: Store;
  /** By slot. Never lacks a table that has rows in the store, in memory or on disk, wherever a spill is cut short. */
  readonly tables: Map<number, Set<number>>;
  readonly filter = new KeyFilter();
  readonly #undoLogs = new Set<UndoLog>();
  #cutCount = 0;
  #areTablesSaved = true;

  constructor(store: Store) {
    const tables = store.get(partitionsKey);
    this.store = store;
    this.tables = tables ? decode(tables) : new Map();
  }

  mayHold(id: number): boolean {
    return this.tables.get(slotOfPartition(id))?.has(tableOfPartition(id)) ?? false;
  }

  get(id: number, name: RowName): Buffer | undefined {
    return this.mayHold(id) ? this.#read(rowKey(id, name.bytes.subarray(0, name.length))) : undefined;
  }

  /** For estimates. Damage is left for a read to find, since the caller may be halfway through a record. */
  sizeOf(id: number, name: Buffer): number {
    try {
      return this.#read(rowKey(id, name))?.length ?? 0;
    } catch {
      return 0;
    }
  }

  /**
   * Keeps these slots' rows as they are now, until `release`. A batch that is under way may show or not: its rows are
   * still in the layer that is being taken over, which hides them.
   */
  hold(slots: ReadonlySet<number>): UndoLog {
    const undoLog = new UndoLog(this.store, this.#cutCount++, slots);
    this.#undoLogs.add(undoLog);
    return undoLog;
  }

  release(undoLog: UndoLog): void {
    this.#undoLogs.delete(undoLog);
  }

  /** Takes over a layer's wipes and rows. `onStored` hears of a partition once the store has all of it. */
  async take(layer: Layer, slices: Slices, onStored: (id: number) => void): Promise<void> {
    for (const slot of layer.wiped) await this.#clear(slot, slices);
    const partitions = layer.partitions();
    const filled = new Set(partitions.filter(([, partition]) => hasValues(partition)).map(([id]) => id));
    for (const id of filled) this.#mark(id);
    await this.#saveTables(slices);

    const changed = partitions.filter(([id]) => this.mayHold(id));
    const written: number[] = [];
    for (const [id, partition] of changed) {
      for (const row of partition.rows()) {
        this.#write(asRowKey(id, partition.name(row, rowPrefixBytes)), partition.value(row), slices);
        if (!slices.isFull) continue;
        await slices.commit();
        for (const stored of written.splice(0)) onStored(stored);
      }
      written.push(id);
    }
    await slices.commit();

    for (const [id] of changed) if (!filled.has(id)) await this.#unmarkIfEmpty(id);
    await this.#saveTables(slices);
  }

  readonly #read = (key: Buffer): Buffer | undefined => (this.filter.mayHold(key) ? this.store.get(key) : undefined);

  #write(key: Buffer, value: Buffer | undefined, slices: Slices): void {
    for (const undoLog of this.#undoLogs) undoLog.preserve(key, slices, this.#read);
    if (!value) {
      slices.delete(key);
      return;
    }
    this.filter.add(key);
    slices.put(key, value);
  }

  #mark(id: number): void {
    if (this.mayHold(id)) return;
    this.tables.set(
      slotOfPartition(id),
      (this.tables.get(slotOfPartition(id)) ?? new Set<number>()).add(tableOfPartition(id)),
    );
    this.#areTablesSaved = false;
  }

  async #unmarkIfEmpty(id: number): Promise<void> {
    const { entries } = await this.store.range(rowKey(id), rowKey(id + 1), 1);
    if (entries.length > 0) return;
    this.tables.get(slotOfPartition(id))?.delete(tableOfPartition(id));
    this.#areTablesSaved = false;
  }

  async #saveTables(slices: Slices): Promise<void> {
    if (this.#areTablesSaved) return;
    this.#areTablesSaved = true;
    slices.put(partitionsKey, encode(this.tables));
    await slices.commit();
  }

  async #clear(slot: number, slices: Slices): Promise<void> {
    if (!this.tables.has(slot)) return;
    for await (const entries of pagesOf(this.store, rowKey(partitionOf(slot, 0)), rowKey(partitionOf(slot + 1, 0)))) {
      for (const [key] of entries) this.#write(key, undefined, slices);
      await slices.commit();
    }
    this.tables.delete(slot);
    this.#areTablesSaved = false;
  }
}

function hasValues(partition: MemtablePartition): boolean {
  return partition.rows().some((row) => partition.value(row));
}
