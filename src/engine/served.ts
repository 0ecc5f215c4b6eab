import { SlotmeshError } from '../base/errors.ts';

/** The slots that a node takes events for at this moment. */
export class Served {
  readonly slots = new Set<number>();
  /** The same, as flags: this is looked up for every event. */
  readonly #flags: Uint8Array;

  constructor(slotCount: number) {
    this.#flags = new Uint8Array(slotCount);
  }

  readonly has = (slot: number): boolean => this.#flags[slot] === 1;

  add(slot: number): void {
    this.slots.add(slot);
    this.#flags[slot] = 1;
  }

  delete(slot: number): void {
    this.slots.delete(slot);
    this.#flags[slot] = 0;
  }

  require(slot: number): void {
    if (!this.slots.has(slot)) throw new SlotmeshError('REFUSED', `slot ${slot} is not served here`);
  }
}
