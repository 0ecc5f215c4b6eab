import type { Parcel } from './parcel.ts';

/** One sender's parcels that have no answer yet. Their numbers follow each other from 1, so a number is an index. */
export class Unfinished<Ticket> {
  /** Every number below this is finished, so receivers may forget it. */
  floor = 1;
  /** A ring whose length is a power of two. A finished parcel leaves a hole. */
  #ring = new Array<Parcel<Ticket> | undefined>(1024).fill(undefined);
  #end = 1;

  add(parcel: Parcel<Ticket>): void {
    if (this.#end - this.floor === this.#ring.length) this.#resize(2 * this.#ring.length);
    this.#ring[this.#end++ & (this.#ring.length - 1)] = parcel;
  }

  remove({ number }: Parcel<Ticket>): void {
    const ring = this.#ring;
    const mask = ring.length - 1;
    ring[number & mask] = undefined;
    while (this.floor < this.#end && ring[this.floor & mask] === undefined) this.floor++;
  }

  find(number: number): Parcel<Ticket> | undefined {
    return number >= this.floor && number < this.#end ? this.#ring[number & (this.#ring.length - 1)] : undefined;
  }

  /** Gives back the memory that a long stall took. */
  trim(): void {
    if (this.#ring.length > 1024 && this.#end - this.floor < this.#ring.length / 8) this.#resize(this.#ring.length / 2);
  }

  /** Oldest first. Any may be removed along the way. */
  *[Symbol.iterator](): Iterator<Parcel<Ticket>> {
    for (let number = this.floor; number < this.#end; number++) {
      const parcel = this.find(number);
      if (parcel) yield parcel;
    }
  }

  #resize(length: number): void {
    const ring = new Array<Parcel<Ticket> | undefined>(length).fill(undefined);
    for (const parcel of this) ring[parcel.number & (length - 1)] = parcel;
    this.#ring = ring;
  }
}
