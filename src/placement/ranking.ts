/**
 * Items in rising order of a score that changes for one item at a time. A sorted array rather than a heap, because
 * a search for a backup walks on past the first item; at a few thousand nodes, shifting the array costs no more.
 */
export class Ranking<T> {
  readonly #items: T[];
  readonly #score: (item: T) => number;

  /** Items of equal score stay in the order given. */
  constructor(items: Iterable<T>, score: (item: T) => number) {
    this.#items = [...items].sort((a, b) => score(a) - score(b));
    this.#score = score;
  }

  get items(): readonly T[] {
    return this.#items;
  }

  get first(): T | undefined {
    return this.#items[0];
  }

  /** Call after the item's score has changed. It goes behind its equals, so that they take turns. */
  update(item: T): void {
    if (!this.remove(item)) return;
    const score = this.#score(item);
    let low = 0;
    for (let high = this.#items.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.#score(this.#items[middle]!) <= score) low = middle + 1;
      else high = middle;
    }
    this.#items.splice(low, 0, item);
  }

  remove(item: T): boolean {
    const at = this.#items.indexOf(item);
    if (at >= 0) this.#items.splice(at, 1);
    return at >= 0;
  }
}

/** By code unit: `localeCompare` would let two nodes disagree. */
export function byId(a: { readonly id: string }, b: { readonly id: string }): number {
  return a.id < b.id ? -1 : a.id > b.id ? 1 : 0;
}
