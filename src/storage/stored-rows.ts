import { decode, encode } from '../base/codec.ts';
import type { Store } from './disk.ts';
import { KeyFilter } from './key-filter.ts';
import type { Layer } from './layer.ts';
import { shelfOf, slotOfShelf, tableOfShelf } from './record.ts';
import type { RowName } from './row-name.ts';
import type { Shelf } from './shelf.ts';
import type { Slices } from './slices.ts';
import { asRowKey, pagesOf, rowKey, rowPrefixBytes, shelvesKey } from './store-keys.ts';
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
    const tables = store.get(shelvesKey);
    this.store = store;
    this.tables = tables ? decode(tables) : new Map();
  }

  mayHold(id: number): boolean {
    return this.tables.get(slotOfShelf(id))?.has(tableOfShelf(id)) ?? false;
  }

  get(id: number, name: RowName): Buffer | undefined {
    return this.mayHold(id) ? this.#read(rowKey(id, name.bytes.subarray(0, name.length))) : undefined;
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

  /** Takes over a layer's wipes and rows. `onStored` hears of a shelf once the store has all of it. */
  async take(layer: Layer, slices: Slices, onStored: (id: number) => void): Promise<void> {
    for (const slot of layer.wiped) await this.#clear(slot, slices);
    const shelves = layer.shelves();
    const filled = new Set(shelves.filter(([, shelf]) => hasValues(shelf)).map(([id]) => id));
    for (const id of filled) this.#mark(id);
    await this.#saveTables(slices);

    const changed = shelves.filter(([id]) => this.mayHold(id));
    const written: number[] = [];
    for (const [id, shelf] of changed) {
      for (const row of shelf.rows()) {
        this.#write(asRowKey(id, shelf.name(row, rowPrefixBytes)), shelf.value(row), slices);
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
    this.tables.set(slotOfShelf(id), (this.tables.get(slotOfShelf(id)) ?? new Set<number>()).add(tableOfShelf(id)));
    this.#areTablesSaved = false;
  }

  async #unmarkIfEmpty(id: number): Promise<void> {
    const { entries } = await this.store.range(rowKey(id), rowKey(id + 1), 1);
    if (entries.length > 0) return;
    this.tables.get(slotOfShelf(id))?.delete(tableOfShelf(id));
    this.#areTablesSaved = false;
  }

  async #saveTables(slices: Slices): Promise<void> {
    if (this.#areTablesSaved) return;
    this.#areTablesSaved = true;
    slices.put(shelvesKey, encode(this.tables));
    await slices.commit();
  }

  async #clear(slot: number, slices: Slices): Promise<void> {
    if (!this.tables.has(slot)) return;
    for await (const entries of pagesOf(this.store, rowKey(shelfOf(slot, 0)), rowKey(shelfOf(slot + 1, 0)))) {
      for (const [key] of entries) this.#write(key, undefined, slices);
      await slices.commit();
    }
    this.tables.delete(slot);
    this.#areTablesSaved = false;
  }
}

function hasValues(shelf: Shelf): boolean {
  return shelf.rows().some((row) => shelf.value(row));
}
