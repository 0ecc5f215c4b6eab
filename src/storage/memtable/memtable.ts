import { invariant } from '../../base/errors.ts';
import { partitionOf, type RowCursor, slotOfPartition } from '../log/record.ts';
import type { StorageSizes } from '../sizes.ts';
import { Layer } from './layer.ts';
import { MemtablePartition } from './partition.ts';

/** The share of its room that a full memtable gives up at a time. */
const spilledShare = 1 / 16;

/** About what a row takes on disk besides its name and value. */
const rowOverheadBytes = 16;

export interface MemtableParts {
  /** Keeps senders from choosing names that collide. */
  readonly seed: number;
  readonly sizes: Pick<StorageSizes, 'memtableBytes' | 'partitionBytes'>;
  /** Whether the partition may have rows further down, which its deletions must go on hiding. */
  hasRowsBelow(id: number): boolean;
  /** An estimate of the value that a deletion hides further down. */
  bytesBelow(row: RowCursor): number;
}

/** The layer that is written to. It holds the rows in use, for as long as they fit. */
export class Memtable {
  readonly layer = new Layer();
  /** About what the rows took that have been deleted or wiped. */
  freedBytes = 0;
  readonly #parts: MemtableParts;
  /** Partitions that differ from their images in the store, or are gone. */
  readonly #changed = new Set<number>();
  readonly #copies = new Set<Layer>();
  #hasOutsized = false;

  constructor(parts: MemtableParts) {
    this.#parts = parts;
  }

  get isFull(): boolean {
    return this.#hasOutsized || this.layer.bytes >= this.#parts.sizes.memtableBytes;
  }

  /** Even without the surcharge for large rows. */
  get isPacked(): boolean {
    return this.#hasOutsized || this.layer.heldBytes >= this.#parts.sizes.memtableBytes;
  }

  load(id: number, image: Buffer): void {
    this.layer.set(id, new MemtablePartition(image, this.#parts.seed));
  }

  /** Writes all of the cursor's rows. */
  enter(row: RowCursor): void {
    const { layer } = this;
    while (row.next()) {
      const partition = layer.get(row.partition);
      if (row.valueLength < 0) this.#countDeletion(row, partition);
      if (partition === undefined || !partition.isOpen || !partition.write(row)) this.#writeSlowly(row, partition);
    }
  }

  wipe(slot: number): void {
    this.layer.wiped.add(slot);
    for (const id of this.layer.tables(slot).map((table) => partitionOf(slot, table))) {
      this.freedBytes += this.layer.get(id)!.liveBytes;
      this.#remove(id);
    }
  }

  /** These slots' rows as they are now. Until `release`, a partition is copied before it is next written. */
  copy(slots: ReadonlySet<number>): Layer {
    const copy = this.layer.copy(slots);
    for (const [, partition] of copy.partitions()) partition.isOpen = false;
    this.#copies.add(copy);
    return copy;
  }

  release(copy: Layer): void {
    this.#copies.delete(copy);
  }

  /**
   * Splits off what the store must take over: the wipes, any outsized partition and, if it is full, the least used. For a
   * purge also those that may hide rows in the store.
   */
  split(isPurge: boolean): Layer {
    const { layer } = this;
    const { memtableBytes, partitionBytes } = this.#parts.sizes;
    const keptBytes = layer.bytes < memtableBytes ? memtableBytes : memtableBytes * (1 - spilledShare);
    const leaving = new Layer();
    for (const slot of layer.wiped) leaving.wiped.add(slot);
    layer.wiped.clear();
    for (const [id, partition] of layer.partitions().sort(([, a], [, b]) => a.uses / a.bytes - b.uses / b.bytes)) {
      partition.uses -= partition.uses >> 2;
      const mayHide = isPurge && !leaving.wiped.has(slotOfPartition(id)) && this.#parts.hasRowsBelow(id);
      if (layer.bytes <= keptBytes && partition.liveBytes <= partitionBytes && !mayHide) continue;
      leaving.set(id, partition);
      this.#remove(id);
    }
    this.#hasOutsized = false;
    return leaving;
  }

  /** The partitions whose images are out of date. */
  changed(): number[] {
    return [...this.#changed].sort((a, b) => a - b);
  }

  /** Rids the partition of what rows once held. Returns whether its image is out of date. */
  purge(id: number): boolean {
    const partition = this.layer.get(id);
    const purged = partition?.purged(this.#parts.hasRowsBelow(id));
    if (purged !== partition) {
      this.layer.set(id, purged);
      this.#changed.add(id);
    }
    return this.#changed.has(id);
  }

  /** A view of the partition's image, which from now on counts as stored. Nothing if the partition is gone. */
  takeImage(id: number): Buffer | undefined {
    let partition = this.layer.get(id);
    if (partition?.isMostlyDead) partition = partition.rebuilt(this.#parts.hasRowsBelow(id));
    if (partition?.end === partition?.start) partition = undefined;
    if (partition) partition.isOpen = false;
    this.layer.set(id, partition);
    this.#changed.delete(id);
    return partition?.image;
  }

  #countDeletion(row: RowCursor, partition: MemtablePartition | undefined): void {
    const found = partition?.find(row.view, row.nameStart, row.nameEnd);
    const bytes = found ? partition!.valueLength(found) : this.#parts.bytesBelow(row);
    this.freedBytes += rowOverheadBytes + row.nameEnd - row.nameStart + bytes;
  }

  #writeSlowly(row: RowCursor, found: MemtablePartition | undefined): void {
    const { seed, sizes, hasRowsBelow } = this.#parts;
    const id = row.partition;
    let partition = found ?? MemtablePartition.for(row, seed);
    if ([...this.#copies].some((copy) => copy.get(id) === partition) || !partition.write(row)) {
      partition = partition.rebuilt(hasRowsBelow(id), row);
      invariant(partition.write(row), 'a rebuilt partition has room');
    }
    partition.isOpen = true;
    this.layer.set(id, partition);
    this.#changed.add(id);
    if (partition.liveBytes > sizes.partitionBytes) this.#hasOutsized = true;
  }

  #remove(id: number): void {
    this.layer.set(id, undefined);
    this.#changed.add(id);
  }
}
