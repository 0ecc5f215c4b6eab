export interface Due {
  dueMs: number;
  /** Where it is in the heap, or -1. */
  place: number;
}

/** Items by when they are due. Each knows its place, so that moving or removing one needs no search. */
export class DueHeap<Item extends Due> {
  readonly #items: Item[] = [];

  get first(): Item | undefined {
    return this.#items[0];
  }

  /** Adds the item, or moves it to where its new time belongs. */
  settle(item: Item): void {
    const items = this.#items;
    let place = item.place < 0 ? items.length : item.place;
    while (place > 0 && items[(place - 1) >> 1]!.dueMs > item.dueMs) place = this.#pull((place - 1) >> 1, place);
    for (let child = 2 * place + 1; child < items.length; child = 2 * place + 1) {
      if (child + 1 < items.length && items[child + 1]!.dueMs < items[child]!.dueMs) child++;
      if (items[child]!.dueMs >= item.dueMs) break;
      place = this.#pull(child, place);
    }
    items[place] = item;
    item.place = place;
  }

  remove(item: Item): void {
    if (item.place < 0) return;
    const last = this.#items.pop()!;
    if (last !== item) {
      last.place = item.place;
      this.settle(last);
    }
    item.place = -1;
  }

  /** Moves the item at `from` into the hole at `to`, and returns the new hole. */
  #pull(from: number, to: number): number {
    const item = this.#items[from]!;
    this.#items[to] = item;
    item.place = to;
    return from;
  }
}
