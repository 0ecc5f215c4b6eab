import type { Parcel } from './parcel.ts';

/** One sender's parcels that have no answer yet, oldest first. */
export class Unfinished<Ticket> {
  oldest: Parcel<Ticket> | undefined;
  #newest: Parcel<Ticket> | undefined;
  #found: Parcel<Ticket> | undefined;
  #lastNumber = 0;

  /** Every number below this is finished, so receivers may forget it. */
  get floor(): number {
    return this.oldest?.number ?? this.#lastNumber + 1;
  }

  add(parcel: Parcel<Ticket>): void {
    parcel.older = this.#newest;
    if (this.#newest) this.#newest.newer = parcel;
    else this.oldest = parcel;
    this.#newest = parcel;
    this.#lastNumber = parcel.number;
  }

  remove(parcel: Parcel<Ticket>): void {
    const { older, newer } = parcel;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    parcel.older = undefined;
    parcel.newer = undefined;
  }

  /** Searches on from where the last search ended, since numbers that are asked for tend to lie close together. */
  find(number: number): Parcel<Ticket> | undefined {
    let parcel = this.#found && !this.#found.finished ? this.#found : this.oldest;
    if (!parcel || number < this.floor) return undefined;
    while (parcel.number > number && parcel.older) parcel = parcel.older;
    while (parcel.number < number && parcel.newer) parcel = parcel.newer;
    this.#found = parcel;
    return parcel.number === number ? parcel : undefined;
  }

  /** The current parcel may be removed along the way. */
  *[Symbol.iterator](): Iterator<Parcel<Ticket>> {
    for (let parcel = this.oldest; parcel; ) {
      const { newer } = parcel;
      yield parcel;
      parcel = newer;
    }
  }
}
