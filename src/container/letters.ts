import { decode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { eventId } from '../base/ids.ts';
import type { Row } from '../storage/contract.ts';
import { encodeReport } from '../wire/answer.ts';
import type { DeadLetter } from '../wire/calls.ts';
import { type Home, onceKeepMs, ownEvents, Tracking } from '../wire/entry.ts';
import type { Arrival, UnitFailure } from './arrival.ts';
import type { Once } from './once.ts';
import { Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

/** What a retry takes over from the event that failed. A letter of format 1 has none of it. */
interface Kept {
  readonly firstId?: string | undefined;
  readonly parent?: string | undefined;
  readonly home?: Home | undefined;
  readonly tracking?: Tracking;
}

type Stored = DeadLetter & { readonly payload: Buffer; readonly kept?: Kept };

export interface Retry {
  /** The operator's client, whose `settled` waits for the event. */
  readonly origin: string;
  readonly era: number;
  /** The origin under which an idempotency key in another slot is told of the retry. */
  readonly call: string;
}

const countRow = (slot: number): string => `letters ${slot}`;

export function readLetter(row: Row): DeadLetter {
  const { kept: _, ...letter } = decode<Stored>(row.value);
  return { ...letter, payload: decode(letter.payload) };
}

/** The dead letters of the slots served here. */
export class Letters {
  /** Made here, ever. */
  added = 0;
  readonly #around: Surroundings;
  readonly #once: Once;
  readonly #counts = new Map<number, number>();

  constructor(around: Surroundings, once: Once) {
    this.#around = around;
    this.#once = once;
  }

  get count(): number {
    return [...this.#counts.values()].reduce((sum, count) => sum + count, 0);
  }

  add(arrival: Arrival, { unit, code, message }: UnitFailure): void {
    const { slot, name: event, key, tries, firstId, parent, home, tracking } = arrival;
    const id = `${slot}-${arrival.id}`;
    const payload = arrival.source.subarray(arrival.start, arrival.end);
    const letter = { id, event, key, payload, unit, code, message, attempts: tries, time: this.#around.clock.wall() };
    const kept = { firstId, parent, home, tracking };
    this.#around.rows.putValue(slot, Table.letter, id, { ...letter, kept } satisfies Stored);
    this.added++;
    this.#count(slot, 1);
  }

  /** Removes a letter. With `retry`, its event is sent again. */
  remove(slot: number, id: string, retry?: Retry): void {
    const letter = this.#around.rows.getValue<Stored>(slot, Table.letter, id);
    if (!letter) throw new SlotmeshError('NOT_FOUND', `there is no dead letter ${JSON.stringify(id)}`);
    this.#around.rows.delete(slot, Table.letter, id);
    this.#count(slot, -1);
    if (retry) this.#retry(slot, letter, retry);
  }

  adopt(slot: number, row: Row): void {
    if (row.name === countRow(slot)) this.#counts.set(slot, decode<number>(row.value));
  }

  release(leaves: (slot: number) => boolean): void {
    for (const slot of this.#counts.keys()) if (leaves(slot)) this.#counts.delete(slot);
  }

  #retry(slot: number, { id, event, payload, time, kept = {} }: Stored, { origin, era, call }: Retry): void {
    const around = this.#around;
    const failed = id.slice(id.indexOf('-') + 1);
    // Its key may have expired and been used anew, by callers who must not hear of this event. A first hop can look.
    const isKept = kept.home?.first
      ? this.#once.holdsReport(kept.home, failed)
      : around.clock.wall() < time + onceKeepMs;
    const home = isKept ? kept.home : undefined;
    const flow = { tracking: Tracking.none, depth: 1, origin, flow: 0, era, once: undefined, home };
    const tracking = home ? kept.tracking! : Tracking.none;
    const trace = { ...flow, tracking, parent: kept.parent, firstId: kept.firstId ?? failed };
    const number = around.emit(slot, slot, event, trace, payload, 0, payload.length);
    if (!home) return;
    const report = {
      id: failed,
      first: home.first,
      applied: false,
      replies: [],
      next: [eventId(around.sender, number)],
    };
    if (home.slot === slot) this.#once.replaceFailure(home, report);
    else {
      const bytes = encodeReport(report);
      around.emit(slot, home.slot, ownEvents.retried, { ...flow, origin: call }, bytes, 0, bytes.length);
    }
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
