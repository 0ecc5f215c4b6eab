import { invariant } from '../base/errors.ts';
import type { Arrival } from './arrival.ts';

/** A power of two, and twice the most events that a batch can have. */
const bucketCount = 16_384;

/** A batch's events, chained by key. It finds a key by the hash that routing has worked out already. */
export class Chains {
  #firsts: Arrival[] = [];
  #lasts: Arrival[] = [];
  /** One more than an index into those, or 0. */
  readonly #buckets = new Uint16Array(bucketCount);
  /** By chain: its bucket, to be emptied afterwards. */
  readonly #used = new Uint16Array(bucketCount / 2);

  add(arrival: Arrival): void {
    if (arrival.key !== undefined) {
      const buckets = this.#buckets;
      let bucket = arrival.keyHash & (bucketCount - 1);
      for (; buckets[bucket] !== 0; bucket = (bucket + 1) & (bucketCount - 1)) {
        const chain = buckets[bucket]! - 1;
        const last = this.#lasts[chain]!;
        if (last.keyHash !== arrival.keyHash || last.key !== arrival.key) continue;
        last.next = arrival;
        this.#lasts[chain] = arrival;
        return;
      }
      buckets[bucket] = this.#firsts.length + 1;
      this.#used[this.#firsts.length] = bucket;
    }
    this.#firsts.push(arrival);
    this.#lasts.push(arrival);
  }

  /** The first event of each chain, in order of arrival. */
  take(): readonly Arrival[] {
    const firsts = this.#firsts;
    invariant(firsts.length <= bucketCount / 2, 'a batch has a bounded number of events');
    for (let chain = 0; chain < firsts.length; chain++) this.#buckets[this.#used[chain]!] = 0;
    this.#firsts = [];
    this.#lasts = [];
    return firsts;
  }
}
