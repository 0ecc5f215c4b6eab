import type { Cancel } from '../../base/world.ts';
import { bytesPerItem } from '../subjects.ts';
import type { Admitted } from './parts.ts';

/** Reading the clock for each item would cost about as much as queueing it. */
const itemsPerPayment = 32;
/** Starting a connection's streams again costs as much as many items. */
const waitMinMs = 50;

/** Holds one connection's streams to their subject's rate. Reading a long topic from its start would take a whole node. */
export class Pace {
  readonly #page: Admitted;
  readonly #resume: () => void;
  #unpaid = 0;
  #stopWaiting: Cancel | undefined;

  constructor(page: Admitted, resume: () => void) {
    this.#page = page;
    this.#resume = resume;
  }

  get isWaiting(): boolean {
    return this.#stopWaiting !== undefined;
  }

  /** For an item that the page has been given. */
  count(text: string): void {
    this.#unpaid += 1 + Math.floor(text.length / bytesPerItem);
    if (this.#unpaid < itemsPerPayment) return;
    const waitMs = this.#page.allowance.spendOnItems(this.#unpaid);
    this.#unpaid = 0;
    if (waitMs === 0) return;
    this.#stopWaiting ??= this.#page.parts.clock.after(Math.max(waitMs, waitMinMs), () => {
      this.#stopWaiting = undefined;
      this.#resume();
    });
  }

  close(): void {
    this.#stopWaiting?.();
  }
}
