import { decode, encode } from '../base/codec.ts';
import type { Reader } from '../base/reader.ts';
import { Backlog } from './backlog.ts';
import type { Store } from './disk.ts';
import { KeyFilter } from './key-filter.ts';
import { Memtable } from './memtable.ts';
import type { RowSources } from './page.ts';
import { type RowCursor, shelfOf } from './record.ts';
import type { RowName } from './row-name.ts';
import type { Slices } from './slices.ts';
import { pagesOf, rowKey, shelvesKey } from './store-keys.ts';

/** Every slot's rows: the store, under memtables that hold what it does not have yet. */
export class Rows implements RowSources {
  readonly store: Store;
  /** Never lacks a table that has rows in the store, in memory or on disk, whenever a checkpoint is cut short. */
  readonly storedTables: Map<number, Set<number>>;
  readonly filter = new KeyFilter();
  /** Newest first. Only the first is written to. */
  layers: readonly Memtable[];
  /** Rises whenever layers are dropped. */
  generation = 0;
  /** The store has all of this layer. It is kept so that hot rows need not be read back after each checkpoint. */
  #lastSaved: Memtable | undefined;
  readonly #seed: number;
  readonly #backlog = new Backlog();

  constructor(store: Store, seed: number) {
    const storedTables = store.get(shelvesKey);
    this.store = store;
    this.storedTables = storedTables ? decode(storedTables) : new Map();
    this.layers = [new Memtable(seed)];
    this.#seed = seed;
  }

  get active(): Memtable {
    return this.layers[0]!;
  }

  /** `slots` lists those that the rows belong to. Unless they are `soonRead`, entering them may be put off. */
  write(rows: RowCursor, slots: Buffer, soonRead: boolean): void {
    if (!soonRead) this.#backlog.add(rows, slots);
    if (soonRead ? this.#backlog.holdsAny(slots) : this.#backlog.isFull) this.#catchUp();
    if (soonRead) this.#enter(rows);
  }

  /** Call it before the slot's rows are looked for in `layers`. */
  ready(slot: number): void {
    if (this.#backlog.holds(slot)) this.#catchUp();
  }

  wipe(slot: number): void {
    this.ready(slot);
    this.active.wipe(slot);
  }

  /** Says that the row is about to be read. Many that are fetched side by side wait for memory only once. */
  foresee(slot: number, table: number, name: RowName): void {
    this.active.foresee(shelfOf(slot, table), name);
  }

  peek(slot: number, table: number, name: RowName, reader: Reader): boolean {
    this.ready(slot);
    const shelf = shelfOf(slot, table);
    const { active } = this;
    const entry = active.find(shelf, name);
    return entry !== 0 ? active.peek(entry, reader) : this.#peekBelow(slot, shelf, name, reader);
  }

  #peekBelow(slot: number, shelf: number, name: RowName, reader: Reader): boolean {
    for (const layer of this.layers) {
      const entry = layer === this.active ? 0 : layer.find(shelf, name);
      if (entry !== 0) return layer.peek(entry, reader);
      if (layer.wiped.has(slot)) return false;
    }
    const saved = this.#lastSaved?.find(shelf, name);
    if (saved) return this.#lastSaved!.peek(saved, reader);
    if (!this.#isStored(shelf)) return false;
    const key = rowKey(shelf, name.bytes.subarray(0, name.length));
    const value = this.filter.mayHold(key) ? this.store.get(key) : undefined;
    if (value) reader.over(value, 0, value.length);
    return value !== undefined;
  }

  /** Starts a new layer, and returns those below it, which will not change again. */
  freeze(): readonly Memtable[] {
    this.#catchUp();
    // Dropped first, so that there are never more than two full layers in memory.
    this.#lastSaved = undefined;
    if (!this.active.isEmpty) this.layers = [new Memtable(this.#seed, this.active), ...this.layers];
    return this.layers.slice(1);
  }

  /** The rows as they are now. The caller closes the store's snapshot. */
  snapshot(): RowSources {
    const storedTables = new Map([...this.storedTables].map(([slot, tables]) => [slot, new Set(tables)]));
    return { layers: this.freeze(), store: this.store.snapshot(), storedTables };
  }

  /** Moves frozen layers into the store. Each hides its own half-written rows until it is dropped. */
  async save(frozen: readonly Memtable[], slices: Slices): Promise<void> {
    for (const layer of frozen.toReversed()) {
      for (const slot of layer.wiped) await this.#clear(slot, slices);
      const shelves = layer.shelves();
      const filled = new Set(shelves.filter((shelf) => layer.hasValues(shelf)));
      for (const shelf of filled) this.#markStored(shelf);
      await this.#saveStoredTables(slices);

      const changed = shelves.filter((shelf) => this.#isStored(shelf));
      for (const shelf of changed) {
        for (const entry of layer.entries(shelf)) {
          const key = rowKey(shelf, layer.name(entry));
          const value = layer.value(entry);
          if (value) {
            this.filter.add(key);
            slices.put(key, value);
          } else {
            slices.delete(key);
          }
          if (slices.isFull) await slices.commit();
        }
      }
      await slices.commit();

      for (const shelf of changed) if (!filled.has(shelf)) await this.#unmarkIfEmpty(shelf);
      await this.#saveStoredTables(slices);
      this.layers = this.layers.filter((other) => other !== layer);
      this.#lastSaved = layer;
      this.generation++;
    }
    await this.filter.save(slices);
  }

  #catchUp(): void {
    for (const rows of this.#backlog.take()) this.#enter(rows);
  }

  #enter(row: RowCursor): void {
    const { active } = this;
    while (row.next()) active.write(row);
  }

  #isStored(shelf: number): boolean {
    return this.storedTables.get(shelf >>> 8)?.has(shelf & 0xff) ?? false;
  }

  #markStored(shelf: number): void {
    const slot = shelf >>> 8;
    this.storedTables.set(slot, (this.storedTables.get(slot) ?? new Set<number>()).add(shelf & 0xff));
  }

  async #unmarkIfEmpty(shelf: number): Promise<void> {
    const { entries } = await this.store.range(rowKey(shelf), rowKey(shelf + 1), 1);
    if (entries.length === 0) this.storedTables.get(shelf >>> 8)?.delete(shelf & 0xff);
  }

  async #saveStoredTables(slices: Slices): Promise<void> {
    slices.put(shelvesKey, encode(this.storedTables));
    await slices.commit();
  }

  async #clear(slot: number, slices: Slices): Promise<void> {
    if (!this.storedTables.has(slot)) return;
    for await (const entries of pagesOf(this.store, rowKey(shelfOf(slot, 0)), rowKey(shelfOf(slot + 1, 0)))) {
      for (const [key] of entries) slices.delete(key);
      await slices.commit();
    }
    this.storedTables.delete(slot);
  }
}
