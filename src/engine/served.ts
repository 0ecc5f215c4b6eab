import { SlotmeshError } from '../base/errors.ts';

/** The slots that a node takes events for at this moment. */
export class Served {
  readonly slots = new Set<number>();
  /** The same, as flags: this is looked up for every event. */
  readonly #flags: Uint8Array;
  readonly #openings: Uint32Array;

  constructor(slotCount: number) {
    this.#flags = new Uint8Array(slotCount);
    this.#openings = new Uint32Array(slotCount);
  }

  readonly has = (slot: number): boolean => this.#flags[slot] === 1;

  add(slot: number): void {
    this.slots.add(slot);
    this.#flags[slot] = 1;
    this.#openings[slot]!++;
  }

  /** Stays the same for as long as the slot is served without a break. */
  openingOf(slot: number): number {
    return this.#openings[slot]!;
  }

  delete(slot: number): void {
    this.slots.delete(slot);
    this.#flags[slot] = 0;
  }

  require(slot: number): void {
    if (!this.slots.has(slot)) throw new SlotmeshError('REFUSED', `slot ${slot} is not served here`);
  }
}
