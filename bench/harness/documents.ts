// Plain states of some size, of which an event changes two numbers.
import type { Order, Workload } from './contender.ts';
import { CounterLoad, keysOf, picker } from './load.ts';

/** Each comes to about 100 MB as JSON. */
export const documentSizes = {
  '1kB': { items: 18, keys: 100_000 },
  '10kB': { items: 180, keys: 10_000 },
} as const;

export function hasDocuments(workload: Workload): boolean {
  return workload in documentSizes;
}

export interface DocumentSize {
  readonly items: number;
  readonly keys: number;
}

const products = 100_000;
const centsMax = 10_000;

/** The orders, the changes to them, and the totals that they must come to. */
export class DocumentLoad {
  readonly #additions: CounterLoad;
  readonly #items: number;
  readonly #pick = picker();

  constructor({ items, keys }: DocumentSize) {
    this.#additions = new CounterLoad(keysOf(keys), this.#pick);
    this.#items = items;
  }

  /** One for each key. No two are alike, so that a store cannot compress them away. */
  *orders(): Generator<{ key: string; order: Order }> {
    for (const key of this.#additions.keys) {
      const items = Array.from({ length: this.#items }, () => {
        const product = this.#pick(products);
        return { sku: `S-${product}`, name: `Item ${product}`, qty: 0, cents: this.#pick(centsMax) };
      });
      yield { key, order: { total: 0, items } };
    }
  }

  nextKey(): string {
    return this.#additions.nextKey();
  }

  nextItem(): number {
    return this.#pick(this.#items);
  }

  expected(): Map<string, number> {
    const changed = this.#additions.expected();
    return new Map(this.#additions.keys.map((key) => [key, changed.get(key) ?? 0]));
  }
}

/** Throws unless the items got every change that the total did. */
export function totalOf({ total, items }: Order): number {
  const sum = items.reduce((sum, { qty }) => sum + qty, 0);
  if (sum !== total) throw new Error(`an order has a total of ${total}, but its items come to ${sum}`);
  return total;
}
