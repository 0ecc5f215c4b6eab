import type { PendingEvent } from './pending-event.ts';

/** One sender's pending events that have no answer yet. Their numbers follow each other from 1, so a number is an index. */
export class Unfinished<Completion> {
  /** Every number below this is finished, so receivers may forget it. */
  lowWatermark = 1;
  /** A ring whose length is a power of two. A finished pending event leaves a hole. */
  #ring = new Array<PendingEvent<Completion> | undefined>(1024).fill(undefined);
  #end = 1;

  add(pending: PendingEvent<Completion>): void {
    if (this.#end - this.lowWatermark === this.#ring.length) this.#resize(2 * this.#ring.length);
    this.#ring[this.#end++ & (this.#ring.length - 1)] = pending;
  }

  remove({ number }: PendingEvent<Completion>): void {
    const ring = this.#ring;
    const mask = ring.length - 1;
    ring[number & mask] = undefined;
    while (this.lowWatermark < this.#end && ring[this.lowWatermark & mask] === undefined) this.lowWatermark++;
  }

  find(number: number): PendingEvent<Completion> | undefined {
    return number >= this.lowWatermark && number < this.#end ? this.#ring[number & (this.#ring.length - 1)] : undefined;
  }

  /** Gives back the memory that a long stall took. */
  trim(): void {
    if (this.#ring.length > 1024 && this.#end - this.lowWatermark < this.#ring.length / 8)
      this.#resize(this.#ring.length / 2);
  }

  /** Oldest first. Any may be removed along the way. */
  *[Symbol.iterator](): Iterator<PendingEvent<Completion>> {
    for (let number = this.lowWatermark; number < this.#end; number++) {
      const pending = this.find(number);
      if (pending) yield pending;
    }
  }

  #resize(length: number): void {
    const ring = new Array<PendingEvent<Completion> | undefined>(length).fill(undefined);
    for (const pending of this) ring[pending.number & (length - 1)] = pending;
    this.#ring = ring;
  }
}
