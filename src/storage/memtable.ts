import { invariant } from '../base/errors.ts';
import { Layer } from './layer.ts';
import { type RowCursor, shelfOf } from './record.ts';
import { Shelf } from './shelf.ts';
import type { StorageSizes } from './sizes.ts';

/** The share of its room that a full memtable gives up at a time. */
const spilledShare = 1 / 16;

export interface MemtableParts {
  /** Keeps senders from choosing names that collide. */
  readonly seed: number;
  readonly sizes: Pick<StorageSizes, 'memtableBytes' | 'shelfBytes'>;
  /** Whether the shelf may have rows further down, which its deletions must go on hiding. */
  hasRowsBelow(id: number): boolean;
}

/** The layer that is written to. It holds the rows in use, for as long as they fit. */
export class Memtable {
  readonly layer = new Layer();
  readonly #parts: MemtableParts;
  /** Shelves that differ from their images in the store, or are gone. */
  readonly #changed = new Set<number>();
  readonly #copies = new Set<Layer>();
  #hasOutsized = false;

  constructor(parts: MemtableParts) {
    this.#parts = parts;
  }

  get isFull(): boolean {
    return this.#hasOutsized || this.layer.bytes >= this.#parts.sizes.memtableBytes;
  }

  load(id: number, image: Buffer): void {
    this.layer.set(id, new Shelf(image, this.#parts.seed));
  }

  /** Writes all of the cursor's rows. */
  enter(row: RowCursor): void {
    const { layer } = this;
    while (row.next()) {
      const shelf = layer.get(row.shelf);
      if (shelf === undefined || !shelf.isOpen || !shelf.write(row)) this.#writeSlowly(row, shelf);
    }
  }

  wipe(slot: number): void {
    this.layer.wiped.add(slot);
    for (const table of this.layer.tables(slot)) this.#remove(shelfOf(slot, table));
  }

  /** These slots' rows as they are now. Until `release`, a shelf is copied before it is next written. */
  copy(slots: ReadonlySet<number>): Layer {
    const copy = this.layer.copy(slots);
    for (const [, shelf] of copy.shelves()) shelf.isOpen = false;
    this.#copies.add(copy);
    return copy;
  }

  release(copy: Layer): void {
    this.#copies.delete(copy);
  }

  /** Splits off what the store must take over: the wipes, any outsized shelf and, if it is full, the least used. */
  split(): Layer {
    const { layer } = this;
    const { memtableBytes, shelfBytes } = this.#parts.sizes;
    const keptBytes = layer.bytes < memtableBytes ? memtableBytes : memtableBytes * (1 - spilledShare);
    const leaving = new Layer();
    for (const slot of layer.wiped) leaving.wiped.add(slot);
    layer.wiped.clear();
    for (const [id, shelf] of layer.shelves().sort(([, a], [, b]) => a.uses / a.bytes - b.uses / b.bytes)) {
      shelf.uses -= shelf.uses >> 2;
      if (layer.bytes <= keptBytes && shelf.liveBytes <= shelfBytes) continue;
      leaving.set(id, shelf);
      this.#remove(id);
    }
    this.#hasOutsized = false;
    return leaving;
  }

  /** The shelves whose images are out of date. */
  changed(): number[] {
    return [...this.#changed].sort((a, b) => a - b);
  }

  /** A view of the shelf's image, which from now on counts as stored. Nothing if the shelf is gone. */
  takeImage(id: number): Buffer | undefined {
    let shelf = this.layer.get(id);
    if (shelf?.isMostlyDead) shelf = shelf.rebuilt(this.#parts.hasRowsBelow(id));
    if (shelf?.end === shelf?.start) shelf = undefined;
    if (shelf) shelf.isOpen = false;
    this.layer.set(id, shelf);
    this.#changed.delete(id);
    return shelf?.image;
  }

  #writeSlowly(row: RowCursor, found: Shelf | undefined): void {
    const { seed, sizes, hasRowsBelow } = this.#parts;
    const id = row.shelf;
    let shelf = found ?? Shelf.for(row, seed);
    if ([...this.#copies].some((copy) => copy.get(id) === shelf) || !shelf.write(row)) {
      shelf = shelf.rebuilt(hasRowsBelow(id), row);
      invariant(shelf.write(row), 'a rebuilt shelf has room');
    }
    shelf.isOpen = true;
    this.layer.set(id, shelf);
    this.#changed.add(id);
    if (shelf.liveBytes > sizes.shelfBytes) this.#hasOutsized = true;
  }

  #remove(id: number): void {
    this.layer.set(id, undefined);
    this.#changed.add(id);
  }
}
