import type { BigList } from '../big-list.ts';
import type { BigMap } from '../big-map.ts';

export interface Ranked {
  item: string;
  score: number;
}

/** Best first, and ties by name. */
export function byRank(a: Ranked, b: Ranked): number {
  return b.score - a.score || (a.item < b.item ? -1 : a.item > b.item ? 1 : 0);
}

/** A binary heap in a state's collections, so that an event reads and logs only the entries on one path through it. */
export class RankedHeap {
  readonly #entries: BigList<Ranked>;
  /** Where each item is among the entries. */
  readonly #places: BigMap<number>;

  constructor(entries: BigList<Ranked>, places: BigMap<number>) {
    this.#entries = entries;
    this.#places = places;
  }

  get best(): Ranked | undefined {
    return this.#entries.at(0);
  }

  get(item: string): Ranked | undefined {
    const place = this.#places.get(item);
    return place === undefined ? undefined : this.#entries.at(place);
  }

  /** Adds an item, or changes its score. */
  set(ranked: Ranked): void {
    this.#sift(ranked, this.#places.get(ranked.item) ?? this.#entries.push(ranked) - 1);
  }

  delete(item: string): void {
    const place = this.#places.get(item);
    if (place === undefined) return;
    this.#places.delete(item);
    const last = this.#entries.pop()!;
    if (place < this.#entries.length) this.#sift(last, place);
  }

  /** Puts an entry at a free place, or as far above or below it as its rank says. */
  #sift(ranked: Ranked, from: number): void {
    let free = from;
    const fillFrom = (place: number): void => {
      this.#put(this.#entries.at(place)!, free);
      free = place;
    };
    while (free > 0 && byRank(ranked, this.#entries.at((free - 1) >> 1)!) < 0) fillFrom((free - 1) >> 1);
    for (let child = this.#betterChild(free); child !== undefined; child = this.#betterChild(free)) {
      if (byRank(ranked, this.#entries.at(child)!) < 0) break;
      fillFrom(child);
    }
    this.#put(ranked, free);
  }

  #betterChild(place: number): number | undefined {
    const left = 2 * place + 1;
    if (left >= this.#entries.length) return undefined;
    const right = this.#entries.at(left + 1);
    return right && byRank(right, this.#entries.at(left)!) < 0 ? left + 1 : left;
  }

  #put(ranked: Ranked, place: number): void {
    this.#entries.set(place, ranked);
    this.#places.set(ranked.item, place);
  }
}
