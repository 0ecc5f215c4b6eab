import { checkTotals, picker } from '../harness/load.ts';
import type { Servers } from '../harness/servers.ts';

export interface Order {
  readonly id: string;
  readonly sku: string;
  readonly qty: number;
  readonly account: string;
  readonly cents: number;
}

/** What the two calls and the step gave. */
export interface Receipt {
  readonly reserved: number;
  readonly spent: number;
  readonly payment: string;
}

/** A system that runs the checkout workflow. */
export interface Shop {
  readonly software: string;
  /** Resolves when the run has ended. */
  place(order: Order): Promise<Receipt>;
  /** Of every sku and account. */
  totals(): Promise<Iterable<readonly [key: string, total: number]>>;
}

export type OpenShop = (servers: Servers) => Promise<Shop>;

/** Of skus, and of accounts. So many that runs seldom wait for each other, where a call holds its key. */
const keyCount = 100_000;

/** The same orders for every system, and what they must come to. */
export class Orders {
  readonly #shop: Shop;
  readonly #pick = picker();
  /** By key: the total of the orders placed, and the highest that a receipt has shown. */
  readonly #sums = new Map<string, number>();
  readonly #shown = new Map<string, number>();
  #placed = 0;

  constructor(shop: Shop) {
    this.#shop = shop;
  }

  /** Places the next order, and checks its receipt. */
  async place(): Promise<void> {
    const pick = this.#pick;
    const id = `order-${this.#placed++}`;
    const [sku, account] = [`sku-${pick(keyCount)}`, `account-${pick(keyCount)}`];
    const [qty, cents] = [1 + pick(5), 100 + pick(10_000)];
    this.#sums.set(sku, (this.#sums.get(sku) ?? 0) + qty);
    this.#sums.set(account, (this.#sums.get(account) ?? 0) + cents);
    const receipt = await this.#shop.place({ id, sku, qty, account, cents });
    if (receipt.payment !== `paid ${id}`) throw new Error(`wrong receipt for ${id}: ${JSON.stringify(receipt)}`);
    this.#shown.set(sku, Math.max(this.#shown.get(sku) ?? 0, receipt.reserved));
    this.#shown.set(account, Math.max(this.#shown.get(account) ?? 0, receipt.spent));
  }

  /** With no order under way. Throws unless the states, and each key's last receipt, have the exact totals. */
  async check(): Promise<void> {
    checkTotals(await this.#shop.totals(), new Map(this.#sums));
    checkTotals(this.#shown, new Map(this.#sums));
  }
}
