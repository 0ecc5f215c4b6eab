import { shelfOf, slotOfShelf, tableOfShelf } from './record.ts';
import type { Shelf } from './shelf.ts';

/** Shelves by their ids. Their rows hide those of the same names in lower layers and in the store. */
export class Layer {
  /** Slots whose rows below this layer no longer count. */
  readonly wiped = new Set<number>();
  /** The memory that its shelves take. */
  bytes = 0;
  /** By table, then by slot. */
  readonly #shelves = new Array<(Shelf | undefined)[] | undefined>(256).fill(undefined);
  readonly #tables: number[] = [];

  get(id: number): Shelf | undefined {
    const bySlot = this.#shelves[tableOfShelf(id)];
    const slot = slotOfShelf(id);
    return bySlot !== undefined && slot < bySlot.length ? bySlot[slot] : undefined;
  }

  set(id: number, shelf: Shelf | undefined): void {
    this.bytes += (shelf?.bytes ?? 0) - (this.get(id)?.bytes ?? 0);
    const table = tableOfShelf(id);
    if (!this.#shelves[table]) this.#tables.push(table);
    this.#shelves[table] ??= [];
    const bySlot = this.#shelves[table];
    // Filled in order, so that the array stays dense and quick to index.
    while (bySlot.length < slotOfShelf(id)) bySlot.push(undefined);
    bySlot[slotOfShelf(id)] = shelf;
  }

  tables(slot: number): number[] {
    return this.#tables.filter((table) => this.get(shelfOf(slot, table)));
  }

  /** A layer with these slots' shelves, which are shared and not copied. */
  copy(slots: ReadonlySet<number>): Layer {
    const copy = new Layer();
    for (const slot of this.wiped) copy.wiped.add(slot);
    for (const [id, shelf] of this.shelves()) if (slots.has(slotOfShelf(id))) copy.set(id, shelf);
    return copy;
  }

  /** In rising order of id. */
  shelves(): [id: number, shelf: Shelf][] {
    const found: [number, Shelf][] = [];
    for (const table of this.#tables) {
      for (const [slot, shelf] of this.#shelves[table]!.entries()) if (shelf) found.push([shelfOf(slot, table), shelf]);
    }
    return found.sort(([a], [b]) => a - b);
  }
}
