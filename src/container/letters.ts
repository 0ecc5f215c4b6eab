import { decode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Row } from '../storage/contract.ts';
import type { DeadLetter } from '../wire/calls.ts';
import { Tracking } from '../wire/entry.ts';
import type { Arrival, UnitFailure } from './arrival.ts';
import { Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

type Stored = DeadLetter & { readonly payload: Buffer };

const countRow = (slot: number): string => `letters ${slot}`;

export function readLetter(row: Row): DeadLetter {
  const stored = decode<Stored>(row.value);
  return { ...stored, payload: decode(stored.payload) };
}

/** The dead letters of the slots served here. */
export class Letters {
  /** Made here, ever. */
  added = 0;
  readonly #around: Surroundings;
  readonly #counts = new Map<number, number>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  get count(): number {
    return [...this.#counts.values()].reduce((sum, count) => sum + count, 0);
  }

  add(arrival: Arrival, { unit, code, message }: UnitFailure): void {
    const { slot, name: event, key, tries } = arrival;
    const id = `${slot}-${arrival.id}`;
    const payload = arrival.source.subarray(arrival.start, arrival.end);
    const letter = { id, event, key, payload, unit, code, message, attempts: tries, time: this.#around.clock.wall() };
    this.#around.rows.putValue(slot, Table.letter, id, letter satisfies Stored);
    this.added++;
    this.#count(slot, 1);
  }

  /** Removes a letter. With `retry`, its event is sent again, as a new flow of that client. */
  remove(slot: number, id: string, retry?: { readonly origin: string; readonly era: number }): void {
    const letter = this.#around.rows.getValue<Stored>(slot, Table.letter, id);
    if (!letter) throw new SlotmeshError('NOT_FOUND', `there is no dead letter ${JSON.stringify(id)}`);
    this.#around.rows.delete(slot, Table.letter, id);
    this.#count(slot, -1);
    if (!retry) return;
    const trace = { ...retry, tracking: Tracking.none, depth: 1, flow: 0, once: undefined, home: undefined };
    this.#around.emit(slot, slot, letter.event, trace, letter.payload, 0, letter.payload.length);
  }

  adopt(slot: number, row: Row): void {
    if (row.name === countRow(slot)) this.#counts.set(slot, decode<number>(row.value));
  }

  release(leaves: (slot: number) => boolean): void {
    for (const slot of this.#counts.keys()) if (leaves(slot)) this.#counts.delete(slot);
  }

  #count(slot: number, change: number): void {
    const count = (this.#counts.get(slot) ?? 0) + change;
    if (count > 0) {
      this.#counts.set(slot, count);
      this.#around.rows.putValue(slot, Table.slot, countRow(slot), count);
    } else {
      this.#counts.delete(slot);
      this.#around.rows.delete(slot, Table.slot, countRow(slot));
    }
  }
}
