import { brokenPosition, comparePositions, emptyPosition, type Position } from './contract.ts';
import type { ParsedRecord, Step } from './log/record.ts';

/** Slot, epoch and batch, for each slot that is not at the empty position. */
export type PositionList = readonly number[];

/** Where each slot stands, and how records move it. */
export class Positions {
  /** Each slot's epoch and batch. Plain numbers, since a record moves about as many slots as it has events. */
  #pairs = new Float64Array(0);
  /** Halfway through a copy, which hides their pairs until it ends. */
  readonly #broken = new Set<number>();

  constructor(list: PositionList = []) {
    for (let at = 0; at < list.length; at += 3) this.#place(list[at]!, { epoch: list[at + 1]!, batch: list[at + 2]! });
  }

  get(slot: number): Position {
    if (this.#broken.has(slot)) return brokenPosition;
    return { epoch: this.#pairs[2 * slot] ?? 0, batch: this.#pairs[2 * slot + 1] ?? 0 };
  }

  apply(step: Step, { bytes, position }: ParsedRecord): void {
    if (step.type === 'moves') {
      for (let at = step.start; at < step.end; at += 2) this.#move(bytes[at]! | (bytes[at + 1]! << 8), position);
    } else if (step.type === 'beginCopy') {
      this.#place(step.slot, brokenPosition);
    } else if (step.type === 'endCopy') {
      this.#place(step.slot, step.position);
    }
  }

  list(): PositionList {
    const list: number[] = [];
    for (let slot = 0; 2 * slot < this.#pairs.length; slot++) {
      const position = this.get(slot);
      if (comparePositions(position, emptyPosition) !== 0) list.push(slot, position.epoch, position.batch);
    }
    return list;
  }

  #place(slot: number, position: Position): void {
    if (position.epoch < 0) this.#broken.add(slot);
    else this.#broken.delete(slot);
    this.#move(slot, position);
  }

  #move(slot: number, { epoch, batch }: Position): void {
    if (2 * slot >= this.#pairs.length) {
      const larger = new Float64Array(2 ** (33 - Math.clz32(slot)));
      larger.set(this.#pairs);
      this.#pairs = larger;
    }
    this.#pairs[2 * slot] = epoch;
    this.#pairs[2 * slot + 1] = batch;
  }
}
