import type { Store } from '../disk.ts';
import type { Slices } from '../slices.ts';
import { crc32c } from './crc32c.ts';
import { filterKey, filterKeys, pagesOf } from './store-keys.ts';

// 8 MB in all: one miss in a hundred reaches the store at 7 million rows. Stored data depends on these.
const pageCountBits = 13;
const pageSizeBits = 13;
const probes = 5;

/**
 * A Bloom filter of every key that was put in the store, so that reading a new key rarely reaches it. The store's own
 * filters are no help once its tables outnumber those that it keeps open. Pages are made as they are needed.
 */
export class KeyFilter {
  readonly #pages = new Array<Buffer | undefined>(2 ** pageCountBits).fill(undefined);
  readonly #unsaved = new Set<number>();

  async load(store: Store): Promise<void> {
    for await (const entries of pagesOf(store, ...filterKeys)) {
      for (const [key, page] of entries) this.#pages[key.readUInt16BE(1)] = page;
    }
  }

  add(key: Buffer): void {
    let hash = crc32c(key, 0, key.length);
    const index = hash >>> (32 - pageCountBits);
    this.#pages[index] ??= Buffer.alloc(2 ** pageSizeBits / 8);
    const page = this.#pages[index];
    let changed = 0;
    for (let probe = 0; probe < probes; probe++) {
      hash = stir(hash);
      const bit = hash >>> (32 - pageSizeBits);
      changed |= ~page[bit >>> 3]! & (1 << (bit & 7));
      page[bit >>> 3]! |= 1 << (bit & 7);
    }
    if (changed) this.#unsaved.add(index);
  }

  mayHold(key: Buffer): boolean {
    let hash = crc32c(key, 0, key.length);
    const page = this.#pages[hash >>> (32 - pageCountBits)];
    if (!page) return false;
    for (let probe = 0; probe < probes; probe++) {
      hash = stir(hash);
      const bit = hash >>> (32 - pageSizeBits);
      if ((page[bit >>> 3]! & (1 << (bit & 7))) === 0) return false;
    }
    return true;
  }

  /** May come after the rows: until the next checkpoint, a restart finds them in an image or in the log. */
  async save(slices: Slices): Promise<void> {
    for (const index of this.#unsaved) {
      slices.put(filterKey(index), this.#pages[index]!);
      if (slices.isFull) await slices.commit();
    }
    this.#unsaved.clear();
  }
}

function stir(hash: number): number {
  return Math.imul((hash ^ (hash >>> 15)) + 1, 0x85ebca6b);
}
