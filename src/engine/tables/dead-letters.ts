import type { App } from '../../app/app.ts';
import { shownNameIn } from '../../app/renames.ts';
import type { Restart, UnwrittenLetter } from '../../app/workflows/host.ts';
import { decode, encode } from '../../base/codec.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { hashText } from '../../base/hash.ts';
import { eventId } from '../../base/ids.ts';
import { type Clock, earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Row } from '../../storage/contract.ts';
import { encodeReport } from '../../wire/answer.ts';
import type { DeadLetter, LetterRetry } from '../../wire/calls.ts';
import {
  firstIdOf,
  hopIdOf,
  type IdempotencyRow,
  idempotencyKeepMs,
  ownEvents,
  type Tick,
  Tracking,
} from '../../wire/entry.ts';
import { isChosen, type LetterChoice, type LetterPlace } from '../../wire/letter-filter.ts';
import type { Batch } from '../batch.ts';
import type { Scope } from '../erase/scope.ts';
import type { EventFailure } from '../execute/failures.ts';
import type { Task } from '../execute/task.ts';
import { eventOfIdRow, type Idempotency } from './idempotency.ts';
import type { Outbox } from './outbox.ts';
import { type Rows, Table } from './rows.ts';

/** What a retry takes over from the event that failed. A letter of format 1 has none of it. */
interface Kept {
  readonly firstId?: string | undefined;
  readonly parent?: string | undefined;
  readonly idempotencyRow?: IdempotencyRow | undefined;
  readonly tracking?: Tracking;
  readonly only?: string | undefined;
  readonly tick?: Tick | undefined;
  readonly subject?: string | undefined;
  /** Among the slot's letters, by when their events first failed. */
  readonly place?: number;
}

type Cause = Pick<EventFailure, 'unit' | 'code' | 'message' | 'stack'>;

type Stored = DeadLetter & { readonly payload: Buffer; readonly kept?: Kept };

export interface Retry extends LetterRetry {
  /** The origin under which an idempotency key in another slot is told of the retry. */
  readonly call: string;
}

const countRow = (slot: number): string => `letters ${slot}`;

/** Outlives the slot's letters, since one that is being retried may come back to its place. */
const lastPlaceRow = (slot: number): string => `last letter ${slot}`;
/** Among the idempotency keys, and so swept like them. */
const placeRow = (slot: number, firstId: string): string => `$place ${slot} ${firstId}`;

/** A letter of format 1 comes before all others. */
const placeOf = ({ kept, time }: Stored): number => kept?.place ?? time - Number.MAX_SAFE_INTEGER;

/** Under the names that its event and unit have now. */
function shownLetter(row: Row, { routes, units }: App): Stored {
  const letter = decode<Stored>(row.value);
  return { ...letter, event: shownNameIn(routes, letter.event), unit: letter.unit && shownNameIn(units, letter.unit) };
}

function shownChoice({ event, unit, ...rest }: LetterChoice, { routes, units }: App): LetterChoice {
  return {
    ...rest,
    event: event?.map((it) => shownNameIn(routes, it)),
    unit: unit?.map((it) => shownNameIn(units, it)),
  };
}

export function chosenLetter(row: Row, choice: LetterChoice, app: App): DeadLetter[] {
  const { kept: _, ...letter } = shownLetter(row, app);
  return isChosen(letter, shownChoice(choice, app)) ? [{ ...letter, payload: decode(letter.payload) }] : [];
}

export function chosenPlace(row: Row, choice: LetterChoice, app: App): LetterPlace[] {
  const letter = shownLetter(row, app);
  return isChosen(letter, shownChoice(choice, app)) ? [[letter.id, placeOf(letter)]] : [];
}

export function isLetterOf(row: Row, key: string): boolean {
  return row.value.includes(key) && decode<Stored>(row.value).key === key;
}

/** Whether the letter's flow began with an idempotency key of one of these keys, and so holds that row's name. */
export function namesKey(row: Row, keys: readonly string[], scope: Scope): boolean {
  const name = decode<Stored>(row.value).kept?.idempotencyRow?.name;
  const event = name && keys.map((key) => eventOfIdRow(name, key)).find((it) => it !== undefined);
  return event !== undefined && scope.touches(event);
}

export interface DeadLettersParts {
  readonly clock: Clock;
  readonly rows: Rows;
  readonly outbox: Outbox;
  readonly idempotency: Idempotency;
}

/** The dead letters of the slots served here. */
export class DeadLetters {
  /** Made here, ever. */
  added = 0;
  readonly #parts: DeadLettersParts;
  readonly #counts = new Map<number, number>();

  constructor(parts: DeadLettersParts) {
    this.#parts = parts;
  }

  get count(): number {
    return [...this.#counts.values()].reduce((sum, count) => sum + count, 0);
  }

  add(batch: Batch, task: Task, failure: EventFailure): void {
    this.write(batch, this.letterOf(batch, task, failure));
  }

  write(batch: Batch, { slot, row }: UnwrittenLetter): void {
    batch.put(slot, Table.letter, decode<Stored>(row).id, row);
    this.added++;
    this.#count(batch, slot, 1);
  }

  /** For the start of a run that has failed in this task's turn. A retry goes to its workflow alone. */
  letterOfRun(
    batch: Batch,
    { event, key }: Task,
    { event: name, id, payload, subject }: Restart,
    cause: Cause,
  ): UnwrittenLetter {
    const start = {
      ...event,
      name,
      firstId: id,
      only: cause.unit,
      source: payload,
      start: 0,
      end: payload.length,
      tracking: Tracking.none,
      idempotencyRow: undefined,
      tick: undefined,
      caller: undefined,
      subject,
    };
    // Several workflows may fail in one turn.
    return this.letterOf(batch, { event: start, key, tries: 1 }, cause, `.${hashText(cause.unit!).toString(36)}`);
  }

  letterOf(
    batch: Batch,
    { event, key, tries }: Pick<Task, 'event' | 'key' | 'tries'>,
    cause: Cause,
    idEnd = '',
  ): UnwrittenLetter {
    const { unit, code, message, stack } = cause;
    const { slot, name, parent, idempotencyRow, tracking, only, tick, subject, source, start, end } = event;
    const [id, payload, time] = [
      `${slot}-${hopIdOf(event)}${idEnd}`,
      source.subarray(start, end),
      this.#parts.clock.wall(),
    ];
    const letter = {
      id,
      event: name,
      key,
      payload,
      unit,
      code,
      message,
      ...(stack && { stack }),
      attempts: tries,
      time,
    };
    const firstId = firstIdOf(event);
    const place = this.#placeFor(batch, slot, firstId);
    const kept = {
      firstId,
      parent,
      idempotencyRow,
      tracking,
      place,
      ...(only && { only }),
      ...(subject !== undefined && { subject }),
      ...(tick && { tick: { ...tick, schedule: '' } }),
    };
    return { slot, row: encode({ ...letter, kept } satisfies Stored) };
  }

  /** Removes a letter. With `retry`, its event is sent again. */
  remove(batch: Batch, slot: number, id: string, retry?: Retry): void {
    const letter = this.#parts.rows.getValue<Stored>(slot, Table.letter, id);
    if (!letter) throw new SlotmeshError('NOT_FOUND', `there is no dead letter ${JSON.stringify(id)}`);
    batch.delete(slot, Table.letter, id);
    this.#count(batch, slot, -1);
    if (retry) this.#retry(batch, slot, letter, retry);
  }

  /** Returns whether the letter has gone. One whose event is for other units too stays for those. */
  erase(batch: Batch, slot: number, id: string, scope: Scope): boolean {
    const letter = this.#parts.rows.getValue<Stored>(slot, Table.letter, id);
    if (!letter) return false;
    const fate = scope.fateOf({ name: letter.event, only: letter.kept?.only });
    if (fate === 'goes') this.remove(batch, slot, id);
    else if (fate !== 'stays') batch.putValue(slot, Table.letter, id, { ...letter, kept: { ...letter.kept, ...fate } });
    return fate === 'goes';
  }

  /** A retry will no longer tell the idempotency key under which its flow began. */
  forgetCaller(batch: Batch, slot: number, id: string): void {
    const letter = this.#parts.rows.getValue<Stored>(slot, Table.letter, id);
    if (!letter) return;
    batch.putValue(slot, Table.letter, id, { ...letter, kept: { ...letter.kept, idempotencyRow: undefined } });
  }

  adopt(slot: number, rows: readonly Row[]): void {
    for (const row of rows) if (row.name === countRow(slot)) this.#counts.set(slot, decode<number>(row.value));
  }

  forget(slots: ReadonlySet<number>): void {
    for (const slot of slots) this.#counts.delete(slot);
  }

  /** A retry that fails again keeps its place, or a later retry of all would run it after its key's later letters. */
  #placeFor(batch: Batch, slot: number, firstId: string | undefined): number {
    const { rows } = this.#parts;
    const held = firstId === undefined ? undefined : rows.get(slot, Table.once, placeRow(slot, firstId));
    if (held) return held.readDoubleLE(8);
    const place = (rows.getValue<number>(slot, Table.slot, lastPlaceRow(slot)) ?? 0) + 1;
    batch.putValue(slot, Table.slot, lastPlaceRow(slot), place);
    return place;
  }

  #retry(batch: Batch, slot: number, letter: Stored, { origin, barrier, call }: Retry): void {
    const { id, event, payload, time, kept = {} } = letter;
    const { clock, outbox, idempotency } = this.#parts;
    const failed = id.slice(id.indexOf('-') + 1);
    // Its key may have expired and been used anew, by callers who must not hear of this event. A first hop can look.
    const isKept = kept.idempotencyRow?.first
      ? idempotency.holdsReport(kept.idempotencyRow, failed)
      : earliestWall(clock) < time + idempotencyKeepMs;
    const idempotencyRow = isKept ? kept.idempotencyRow : undefined;
    const flow = {
      tracking: Tracking.none,
      depth: 1,
      origin,
      flow: 0,
      barrier,
      idempotencyKey: undefined,
      idempotencyRow,
    };
    const tracking = idempotencyRow ? kept.tracking! : Tracking.none;
    const trace = {
      ...flow,
      tracking,
      parent: kept.parent,
      only: kept.only,
      tick: kept.tick,
      subject: kept.subject,
      firstId: kept.firstId ?? failed,
    };
    const held = new Writer(16);
    held.f64(clock.wall() + idempotencyKeepMs);
    held.f64(placeOf(letter));
    batch.put(slot, Table.once, placeRow(slot, trace.firstId), held.view());
    const number = outbox.emit(batch, slot, slot, event, trace, payload, 0, payload.length);
    if (!idempotencyRow) return;
    const report = {
      id: failed,
      first: idempotencyRow.first,
      applied: false,
      replies: [],
      next: [eventId(outbox.sender, number)],
    };
    if (idempotencyRow.slot === slot) idempotency.replaceFailure(batch, idempotencyRow, report);
    else {
      const bytes = encodeReport(report);
      outbox.emit(
        batch,
        slot,
        idempotencyRow.slot,
        ownEvents.retried,
        { ...flow, origin: call },
        bytes,
        0,
        bytes.length,
      );
    }
  }

  #count(batch: Batch, slot: number, change: number): void {
    const count = (this.#counts.get(slot) ?? 0) + change;
    if (count > 0) {
      this.#counts.set(slot, count);
      batch.putValue(slot, Table.slot, countRow(slot), count);
    } else {
      this.#counts.delete(slot);
      batch.delete(slot, Table.slot, countRow(slot));
    }
  }
}
