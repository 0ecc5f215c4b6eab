import type { Reader } from '../base/reader.ts';
import type { Store } from './disk.ts';
import { partitionOf, RowCursor, slotOfPartition } from './log/record.ts';
import type { RowSink, RowSource } from './log/write-batch.ts';
import { Layer } from './memtable/layer.ts';
import { Memtable } from './memtable/memtable.ts';
import { MemtablePartition } from './memtable/partition.ts';
import { Unapplied } from './memtable/unapplied.ts';
import type { RowSources } from './page.ts';
import type { RowName } from './row-name.ts';
import type { StorageSizes } from './sizes.ts';
import type { Slices } from './slices.ts';
import { imageKey, imageKeys, pagesOf, partitionOfKey } from './store/store-keys.ts';
import { StoredRows } from './store/stored-rows.ts';
import type { UndoLog } from './store/undo-log.ts';

/** Of the deletions that may hide a row in the store, one in so many reads its size. A prime, so no pattern of writes fools it. */
const deletionsPerRead = 17;

/** Nothing else needs the event loop while images are loaded, and each page costs a search of the store. */
const loadPageBytes = 2 * 1024 * 1024;

/** Every slot's rows: the memtable, below it the partitions that are on their way to the store, and the store. */
export class LayeredRows implements RowSink {
  /** The memory that spills have freed since storage was opened. */
  spilledBytes = 0;
  readonly #memtable: Memtable;
  #leaving = new Layer();
  readonly #stored: StoredRows;
  readonly #backlog: Unapplied;
  readonly #writeBatches: RowSource[] = [];
  readonly #generations = new Map<number, number>();
  #deletionsBelow = 0;

  constructor(store: Store, seed: number, sizes: StorageSizes) {
    const hasRowsBelow = (id: number): boolean => this.#stored.mayHold(id) || this.#leaving.get(id) !== undefined;
    this.#backlog = new Unapplied(sizes.backlogBytes);
    this.#stored = new StoredRows(store);
    const bytesBelow = (row: RowCursor): number => this.#bytesBelow(row);
    this.#memtable = new Memtable({ seed: seed | 0, sizes, hasRowsBelow, bytesBelow });
  }

  get store(): Store {
    return this.#stored.store;
  }

  /** The memory that rows are charged for. */
  get bytes(): number {
    return this.#memtable.layer.bytes + this.#leaving.bytes;
  }

  /** About the most that a checkpoint has to write. */
  get heldBytes(): number {
    return this.#memtable.layer.heldBytes;
  }

  /** About what the rows took that were deleted or wiped since the last purge. */
  freedBytes(): number {
    this.#catchUp();
    return this.#memtable.freedBytes;
  }

  /** Time to `spill`. */
  get isFull(): boolean {
    return this.#memtable.isFull;
  }

  /** Time to `spill` even while the log is replayed, when no buffers of traffic need the room beside large rows. */
  get isPacked(): boolean {
    return this.#memtable.isPacked;
  }

  async load(): Promise<void> {
    await this.#stored.filter.load(this.store);
    for await (const entries of pagesOf(this.store, ...imageKeys, loadPageBytes)) {
      for (const [key, image] of entries) this.#memtable.load(partitionOfKey(key), image);
    }
  }

  /** The write batch has rows, which are entered before anything is next read. */
  expect(writeBatch: RowSource): void {
    this.#writeBatches.push(writeBatch);
  }

  /** Enters the rows of the write batches that are being built. */
  enterWriteBatches(): void {
    for (let writeBatch = this.#writeBatches.pop(); writeBatch; writeBatch = this.#writeBatches.pop())
      this.#memtable.enter(writeBatch.takeRows());
  }

  /** For rows that may not be read for a long time. `slots` lists those that they belong to. */
  enterLater(rows: Buffer, slots: Buffer): void {
    if (this.#backlog.add(rows, slots)) return;
    this.#catchUp();
    this.#memtable.enter(new RowCursor(rows, 0, rows.length));
  }

  foresee(slots: readonly number[], table: number): void {
    const { layer } = this.#memtable;
    MemtablePartition.foresee(slots.map((slot) => layer.get(partitionOf(slot, table))));
  }

  /** Enters whatever the slot has waiting from other owners. */
  ready(slot: number): void {
    if (this.#backlog.holds(slot)) this.#catchUp();
  }

  wipe(slot: number): void {
    this.ready(slot);
    const { tables } = this.#stored;
    if (tables.has(slot)) this.#memtable.freedBytes += this.store.bytes() / tables.size;
    this.#memtable.wipe(slot);
  }

  peek(slot: number, table: number, name: RowName, reader: Reader): boolean {
    this.ready(slot);
    if (this.#writeBatches.length > 0) this.enterWriteBatches();
    const id = partitionOf(slot, table);
    const partition = this.#memtable.layer.get(id);
    const row = partition === undefined ? 0 : partition.find(name.view, 0, name.length);
    return row === 0 ? this.#peekBelow(slot, id, name, reader) : partition!.peek(row, reader);
  }

  /** Rises whenever some of the slot's rows have left memory. */
  generationOf(slot: number): number {
    return this.#generations.get(slot) ?? 0;
  }

  /** Where the slot's rows are at this instant. */
  sourcesOf(slot: number): RowSources {
    this.ready(slot);
    return { layers: [this.#memtable.layer, this.#leaving], store: this.store, storedTables: this.#stored.tables };
  }

  /** These slots' rows as they are now. After `release`, its undo log is left to be discarded. */
  snapshot(slots: ReadonlySet<number>): RowSources & { readonly store: UndoLog; release(): void } {
    this.#catchUp();
    const [top, store] = [this.#memtable.copy(slots), this.#stored.hold(slots)];
    return {
      layers: [top, this.#leaving.copy(slots)],
      store,
      storedTables: new Map([...this.#stored.tables].map(([slot, tables]) => [slot, new Set(tables)])),
      release: () => {
        this.#memtable.release(top);
        this.#stored.release(store);
      },
    };
  }

  /** Moves wipes, and the partitions that memory has no room for, into the store. Reads find them here meanwhile. */
  async spill(slices: Slices, isPurge = false): Promise<void> {
    this.#catchUp();
    if (isPurge) this.#memtable.freedBytes = 0;
    const leaving = this.#memtable.split(isPurge);
    this.#leaving = leaving;
    const age = (slot: number): void => void this.#generations.set(slot, this.generationOf(slot) + 1);
    await this.#stored.take(leaving, slices, (id) => {
      // Under a wipe, the store's rows would not count.
      if (leaving.wiped.has(slotOfPartition(id))) return;
      this.spilledBytes += leaving.get(id)!.bytes;
      leaving.set(id, undefined);
      age(slotOfPartition(id));
    });
    this.spilledBytes += leaving.bytes;
    this.#leaving = new Layer();
    for (const slot of [...leaving.wiped, ...leaving.partitions().map(([id]) => slotOfPartition(id))]) age(slot);
  }

  /**
   * Brings the store up to at least this instant: a spill, and then an image of each partition that has changed. Writes
   * go on meanwhile, so an image may be newer, which replaying those writes over it does not harm. After a
   * purge, no entry of the store holds what was deleted or overwritten before this instant, but for undo logs.
   */
  async save(slices: Slices, isPurge: boolean): Promise<void> {
    const memtable = this.#memtable;
    await this.#spillForGood(slices, isPurge);
    const unchanged = isPurge ? memtable.layer.partitions().map(([id]) => id) : [];
    for (const id of new Set([...memtable.changed(), ...unchanged])) {
      if (!isPurge || memtable.purge(id)) this.#saveImage(id, slices);
      else slices.spend(memtable.layer.get(id)!.liveBytes);
      if (!slices.isFull) continue;
      await slices.commit();
      // Writers would otherwise wait for the rest of the checkpoint.
      if (this.isFull) await this.#spillForGood(slices);
    }
  }

  #saveImage(id: number, slices: Slices): void {
    const image = this.#memtable.takeImage(id);
    if (image) slices.put(imageKey(id), image);
    else slices.delete(imageKey(id));
  }

  /** Once its image has gone, a spilled row is found only through the filter. So that is saved first. */
  async #spillForGood(slices: Slices, isPurge = false): Promise<void> {
    await this.spill(slices, isPurge);
    await this.#stored.filter.save(slices);
  }

  #bytesBelow({ partition: id, bytes, view, nameStart, nameEnd }: RowCursor): number {
    const partition = this.#leaving.get(id);
    const row = partition?.find(view, nameStart, nameEnd);
    if (row) return partition!.valueLength(row);
    if (!this.#stored.mayHold(id) || ++this.#deletionsBelow % deletionsPerRead !== 0) return 0;
    return deletionsPerRead * this.#stored.sizeOf(id, bytes.subarray(nameStart, nameEnd));
  }

  #peekBelow(slot: number, id: number, name: RowName, reader: Reader): boolean {
    if (this.#memtable.layer.wiped.has(slot)) return false;
    const partition = this.#leaving.get(id);
    const row = partition?.find(name.view, 0, name.length);
    if (row) return partition!.peek(row, reader);
    const value = this.#leaving.wiped.has(slot) ? undefined : this.#stored.get(id, name);
    if (value) reader.over(value, 0, value.length);
    return value !== undefined;
  }

  #catchUp(): void {
    const taken = this.#backlog.take();
    if (!taken) return;
    this.foresee(taken.slots, taken.table);
    this.#memtable.enter(taken.rows);
  }
}
