import { brokenPosition, comparePositions, emptyPosition, type Position } from './contract.ts';
import type { ParsedRecord, Step } from './record.ts';

/** Slot, epoch and batch, for each slot that is not at the empty position. */
export type PositionList = readonly number[];

/** Where each slot stands, and how records move it. */
export class Positions {
  readonly #bySlot: Position[] = [];

  constructor(list: PositionList = []) {
    for (let at = 0; at < list.length; at += 3) this.#set(list[at]!, { epoch: list[at + 1]!, batch: list[at + 2]! });
  }

  get(slot: number): Position {
    return this.#bySlot[slot] ?? emptyPosition;
  }

  apply(step: Step, { bytes, position }: ParsedRecord): void {
    if (step.type === 'moves') {
      for (let at = step.start; at < step.end; at += 2) {
        const slot = bytes[at]! | (bytes[at + 1]! << 8);
        if (this.get(slot) !== brokenPosition) this.#set(slot, position);
      }
    } else if (step.type === 'beginCopy') {
      this.#set(step.slot, brokenPosition);
    } else if (step.type === 'endCopy') {
      this.#set(step.slot, step.position);
    }
  }

  list(): PositionList {
    const list: number[] = [];
    this.#bySlot.forEach((position, slot) => {
      if (comparePositions(position, emptyPosition) !== 0) list.push(slot, position.epoch, position.batch);
    });
    return list;
  }

  #set(slot: number, position: Position): void {
    while (this.#bySlot.length < slot) this.#bySlot.push(emptyPosition);
    this.#bySlot[slot] = position.epoch < 0 ? brokenPosition : position;
  }
}
