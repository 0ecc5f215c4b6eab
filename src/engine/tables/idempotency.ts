import { createHash } from 'node:crypto';
import { shown } from '../../app/name.ts';
import { decode, encode } from '../../base/codec.ts';
import type { Failure } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { Reader } from '../../base/reader.ts';
import { type Clock, earliestWall } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Row } from '../../storage/contract.ts';
import { erasedReport, type Report, readReport, Status, sourceOf, writeReport } from '../../wire/answer.ts';
import {
  hopIdOf,
  type IdempotencyRow,
  idempotencyKeepMs,
  ownEvents,
  spellingOf,
  type Trace,
  Tracking,
} from '../../wire/entry.ts';
import { erasedFailure, keyTagBytes } from '../../wire/erasure.ts';
import { answerLost, givenId, keepMsOf, sessionKeepMs } from '../../wire/session.ts';
import type { Batch } from '../batch.ts';
import type { Task } from '../execute/task.ts';
import type { Mailboxes } from './mailboxes.ts';
import type { Reports } from './reports.ts';
import { type Rows, separator, Table } from './rows.ts';

/** Callers with the same key that hear of reports still to come. Earlier ones have long since retried. */
const callersMax = 32;
const timeBytes = 8;
/** Precedes a head's fingerprint. One that has none goes on with the length of its callers, which is never 0. */
const fingerprintMark = 0;

type Caller = readonly [origin: string, flow: number, tracking: Tracking];

interface Head {
  readonly untilMs: number;
  /** Of the first call's payload. A row of format 1 has none, and takes any payload for the same. */
  readonly fingerprint: number | undefined;
  /** How many have rows of their own. */
  readonly reports: number;
  readonly callers: readonly Caller[];
  /** The report of a flow that ended well with its first hop, as most do. It follows the head, in the same row. */
  readonly sole?: Report | undefined;
}

/** A key that is taken, and not yet written. */
export type Claim = Head;

/** Both kinds of row start with the time until which they are kept. */
export function hasExpired(row: Buffer, wallMs: number): boolean {
  return row.readDoubleLE() <= wallMs;
}

/** The event, if this row is a head or a report of an idempotency key that was used with `key`. */
export function eventOfIdRow(name: string, key: string): string | undefined {
  const event = name.slice(0, Math.max(0, name.indexOf(separator)));
  const prefix = event + separator + key + separator;
  // The id, what `callKey` may have added, and the part. Anything else is of a longer key.
  return name.startsWith(prefix) && /^[^\0]+\0\0?[^\0]*$/.test(name.slice(prefix.length)) ? event : undefined;
}

/** The event of a later hop, if this row is its report and holds what a key with one of these tags has said. */
export function sourceOfIdRow({ name, value }: Row, keyTags: ReadonlySet<number>): string | undefined {
  const isReport = name.includes(separator) && !name.endsWith(separator);
  if (!isReport || !keyTags.has(value.readDoubleLE(value.length - keyTagBytes))) return undefined;
  const { first, source } = readReport(new Reader(value, timeBytes));
  return first ? undefined : source?.event;
}

/** What is left of an erased idempotency key, so that it stays used. The name shows neither the key nor the id. */
function erasedRow({ slot, name }: IdempotencyRow): IdempotencyRow {
  return { slot, name: `$erased ${createHash('sha256').update(name).digest('base64url')}`, first: true };
}

/** Lasts as long as the slot has such rows. It spares other slots the hash. */
const anyErasedRow = (slot: number): IdempotencyRow => ({ slot, name: `$erased in ${slot}`, first: true });

/** Names the report of a call that found no room. It has no head, so the id stays free for another try. */
const refusalPart = 'refused';
const backlogFull: Failure = { code: 'OVERLOADED', message: "too many events are waiting for this call's key" };

/** The event and key under which the task's idempotency key is kept. */
function addressOf({ event, key }: Task): [event: string, key: string | undefined] {
  return event.name === ownEvents.again ? decode(event.source, event.start, event.end) : [event.name, key];
}

function rowOf(task: Task, id: string): IdempotencyRow {
  const [name, key = ''] = addressOf(task);
  return { slot: task.event.slot, name: name + separator + key + separator + id + separator, first: true };
}

/** Idempotency keys. The slot of a flow's first event keeps the flow's reports, and plays them to every caller. */
export class Idempotency {
  readonly #clock: Clock;
  readonly #rows: Rows;
  readonly #out: Reports;
  readonly #mailboxes: Pick<Mailboxes, 'ahead'>;
  readonly #keyBacklog: number;
  readonly #writer = new Writer();

  constructor(clock: Clock, rows: Rows, reports: Reports, mailboxes: Pick<Mailboxes, 'ahead'>, keyBacklog: number) {
    this.#keyBacklog = keyBacklog;
    this.#mailboxes = mailboxes;
    this.#clock = clock;
    this.#rows = rows;
    this.#out = reports;
  }

  /** Between events: takes the task's idempotency key. Returns false if it must not run, as when the key was used before. */
  claim(batch: Batch, task: Task): boolean {
    const { event } = task;
    const { slot, origin, flow, tracking, fingerprint } = event;
    const isAgain = event.name === ownEvents.again;
    const passingMs = keepMsOf(event.idempotencyKey!);
    // A hop cannot be held back as a client's event is, and one key's backlog must not grow until it holds up all pages.
    const findsNoRoom = event.subject !== undefined && !isAgain && this.#mailboxes.ahead(task) >= this.#keyBacklog;
    if (passingMs !== undefined && tracking === Tracking.none && !findsNoRoom) {
      // Its session sees to it that it comes once, and nothing but a refusal is kept of it.
      this.#giveVerdict(batch, task, isAgain ? this.#refusalOf(this.#find(task)[0]) : undefined);
      task.event = { ...event, idempotencyKey: undefined };
      return !isAgain;
    }
    // A passing key comes once, and then only as `again`. The two lookups took 7% of a node's time for a page's request.
    // But a query comes again as itself, and must not push out the caller of one that still waits.
    const isFirst = passingMs !== undefined && !isAgain && !task.route?.isQuery;
    const [idempotencyRow, head] = isFirst ? [rowOf(task, event.idempotencyKey!), undefined] : this.#find(task);
    const caller: Caller = [origin, flow, tracking];
    if (head?.fingerprint !== undefined && head.fingerprint !== (fingerprint ?? head.fingerprint)) {
      this.#refuse(batch, task);
      return false;
    }
    const wasErased = !head && !isFirst && this.#wasErased(idempotencyRow);
    if (!head && !wasErased && (isAgain || findsNoRoom)) {
      const failure = isAgain ? (this.#refusalOf(idempotencyRow) ?? answerLost) : backlogFull;
      const report = this.#giveVerdict(batch, task, failure);
      const kept = this.#newHead([], undefined, passingMs ?? sessionKeepMs);
      if (findsNoRoom) this.#putReport(batch, idempotencyRow, refusalPart, kept, report);
      return false;
    }
    if (event.depth > 0 && tracking === Tracking.none) this.#giveVerdict(batch, task, undefined);
    if (wasErased) {
      if (tracking !== Tracking.none) this.#tell(batch, slot, caller, erasedReport(hopIdOf(event)));
      return false;
    }
    if (!head) {
      // A later caller may want more replies than this one does.
      const mayWantAll = passingMs === undefined && (tracking !== Tracking.none || task.route?.event.hasReply);
      task.event = {
        ...event,
        idempotencyKey: undefined,
        idempotencyRow,
        tracking: mayWantAll ? Tracking.all : tracking,
      };
      task.claim = this.#newHead([caller], fingerprint, passingMs);
      return true;
    }
    if (head.sole) this.#tell(batch, slot, caller, head.sole);
    else this.#putHead(batch, idempotencyRow, { ...head, callers: [...head.callers, caller].slice(-callersMax) });
    for (const report of this.#reports(idempotencyRow, head)) {
      this.#tell(batch, slot, caller, report);
      // A flow's reports may be more than a record holds. Playing them changes nothing, so it may be cut anywhere.
      batch.splitIfLarge(slot);
    }
    return false;
  }

  /** Call it for an event that is kept for later. A claim is otherwise written with its event's report. */
  writeClaim(batch: Batch, task: Task): void {
    if (task.claim) this.#putHead(batch, task.event.idempotencyRow!, task.claim);
    task.claim = undefined;
  }

  /** Frees a key for the next call. */
  forget(batch: Batch, idempotencyRow: IdempotencyRow): void {
    const { slot, name } = idempotencyRow;
    for (let left = this.#head(idempotencyRow)?.reports ?? 0; left > 0; left--) {
      batch.delete(slot, Table.once, name + (left - 1));
    }
    batch.delete(slot, Table.once, name);
  }

  /** Deletes a row that `eventOfIdRow` has found. Returns whether it was a key in use, which stays used. */
  erase(batch: Batch, slot: number, name: string): boolean {
    const idempotencyRow = { slot, name, first: true };
    const head = name.endsWith(separator) ? this.#head(idempotencyRow) : undefined;
    if (!head) {
      batch.delete(slot, Table.once, name);
      return false;
    }
    const reports = [...this.#reports(idempotencyRow, head)];
    const ids = new Set(reports.map(({ id }) => id));
    const hasEnded = reports.some(({ first }) => first) && reports.every(({ next }) => next.every((id) => ids.has(id)));
    // The reports still to come will find no row to pass them on.
    for (const [origin, flow, tracking] of hasEnded ? [] : head.callers) {
      if (tracking !== Tracking.none) this.#out.add(batch, slot, origin, flow, erasedReport(`erased.${flow}`));
    }
    this.forget(batch, idempotencyRow);
    const empty = this.#newHead([], undefined);
    this.#putHead(batch, erasedRow(idempotencyRow), { ...empty, untilMs: head.untilMs });
    this.#putHead(batch, anyErasedRow(slot), { ...empty, untilMs: Math.max(empty.untilMs, head.untilMs) });
    batch.splitIfLarge(slot);
    return true;
  }

  /** For a row that `sourceOfIdRow` has found. The flow's callers get a failure in place of what it held. */
  eraseReport(batch: Batch, slot: number, name: string): boolean {
    const row = this.#rows.get(slot, Table.once, name);
    if (!row) return false;
    const report = readReport(new Reader(row, timeBytes));
    const writer = this.#start(row.readDoubleLE());
    writeReport(writer, { ...report, replies: [], failure: erasedFailure, source: undefined });
    batch.put(slot, Table.once, name, writer.buffer, 0, writer.length);
    return true;
  }

  holdsReport(idempotencyRow: IdempotencyRow, id: string): boolean {
    const head = this.#head(idempotencyRow);
    return head !== undefined && [...this.#reports(idempotencyRow, head)].some((report) => report.id === id);
  }

  /** From now on callers get this report instead of the failure with the same id. */
  replaceFailure(batch: Batch, idempotencyRow: IdempotencyRow, report: Report): void {
    const head = this.#head(idempotencyRow);
    if (!head) return;
    this.#putReport(batch, idempotencyRow, report.id, head, report);
    // Its callers have had their failure. One of the retry would reach their `settled` as news, and may not be its last word.
    this.#putHead(batch, idempotencyRow, { ...head, callers: [] });
  }

  /** Runs an operator's task, unless one with this id has run in the slot. */
  run(batch: Batch, slot: number, id: string, task: () => void): void {
    const idempotencyRow = { slot, name: `$${id}`, first: true };
    if (this.#head(idempotencyRow)) return;
    task();
    this.#putHead(batch, idempotencyRow, this.#newHead([], undefined));
  }

  /** The report of an event in its key's own slot. If it `isAnswered` with that report, its caller need not be sent it. */
  addOwn(batch: Batch, task: Task, report: Report, isAnswered: boolean): void {
    const { claim, event } = task;
    if (claim && report.next.length === 0 && !report.failure) {
      this.#putHead(batch, event.idempotencyRow!, { ...claim, callers: [], sole: report });
      if (!isAnswered) this.#tell(batch, event.slot, claim.callers[0]!, report);
      return;
    }
    this.writeClaim(batch, task);
    this.add(batch, event.idempotencyRow!, report, isAnswered ? event : undefined);
  }

  add(batch: Batch, idempotencyRow: IdempotencyRow, report: Report, answered?: Trace): void {
    const head = this.#head(idempotencyRow);
    if (!head) return;
    const bytes = this.#putReport(batch, idempotencyRow, head.reports, head, report);
    // Each caller gets a copy, and all of them go into one record.
    const copiesMax = Math.max(1, Math.floor(limits.emitBytes / bytes));
    this.#putHead(batch, idempotencyRow, { ...head, reports: head.reports + 1 });
    for (const caller of head.callers.slice(-copiesMax)) {
      if (caller[0] !== answered?.origin || caller[1] !== answered.flow)
        this.#tell(batch, idempotencyRow.slot, caller, report);
    }
  }

  #find(task: Task): [IdempotencyRow, Head | undefined] {
    const { idempotencyKey, subject } = task.event;
    const idempotencyRow = rowOf(task, idempotencyKey!);
    const head = this.#head(idempotencyRow);
    const spelling = spellingOf(idempotencyKey!);
    if (head || spelling === idempotencyKey || subject !== undefined) return [idempotencyRow, head];
    // Format 1 kept a call's id and an item's under one name.
    const older = this.#head(rowOf(task, spelling));
    return older && older.fingerprint === undefined ? [rowOf(task, spelling), older] : [idempotencyRow, undefined];
  }

  #refusalOf(idempotencyRow: IdempotencyRow): Failure | undefined {
    return this.#report(idempotencyRow, refusalPart)?.failure;
  }

  #wasErased(idempotencyRow: IdempotencyRow): boolean {
    return !!this.#head(anyErasedRow(idempotencyRow.slot)) && !!this.#head(erasedRow(idempotencyRow));
  }

  #refuse(batch: Batch, task: Task): void {
    const [name, key] = addressOf(task);
    const { idempotencyKey, depth } = task.event;
    const event = `"${name}"${key === undefined ? '' : ` and key ${shown(key)}`}`;
    const message = `the id ${shown(givenId(idempotencyKey!))} was used for ${event} with another payload; send that one, or take a new id`;
    const failure = { code: 'ID_REUSED', message: message.toWellFormed() } as const;
    if (depth === 0) task.answer(Status.rejected, encode(failure));
    else this.#giveVerdict(batch, task, failure);
  }

  /** For an event that was passed on, whose caller had its answer before the idempotency key was looked at. */
  #giveVerdict(batch: Batch, task: Task, failure: Failure | undefined): Report {
    const { slot, origin, flow, subject } = task.event;
    // The gateway must hear of a backlog to slow the subject that feeds it.
    const waiting = subject === undefined ? 0 : this.#mailboxes.ahead(task);
    const replies = waiting > 0 ? [encode(waiting)] : [];
    const report = {
      id: hopIdOf(task.event),
      first: true,
      applied: false,
      replies,
      next: [],
      failure,
      isVerdict: true,
    };
    const [name, key] = addressOf(task);
    this.#out.add(batch, slot, origin, flow, { ...report, source: failure && sourceOf({ name }, key) });
    return report;
  }

  /** Those that have rows of their own, in order. */
  *#reports(idempotencyRow: IdempotencyRow, head: Head): Generator<Report> {
    for (let index = 0; index < head.reports; index++) {
      const report = this.#report(idempotencyRow, index);
      if (report) yield (report.failure && this.#report(idempotencyRow, report.id)) ?? report;
    }
  }

  /** A report's row is named by its index, or by the id of the failure that it replaces. */
  #report({ slot, name }: IdempotencyRow, part: number | string): Report | undefined {
    const row = this.#rows.get(slot, Table.once, name + part);
    return row && readReport(new Reader(row, timeBytes));
  }

  /** Returns the row's size. */
  #putReport(
    batch: Batch,
    { slot, name }: IdempotencyRow,
    part: number | string,
    { untilMs }: Head,
    report: Report,
  ): number {
    const writer = this.#start(untilMs);
    writeReport(writer, report);
    batch.put(slot, Table.once, name + part, writer.buffer, 0, writer.length);
    return writer.length;
  }

  #start(untilMs: number): Writer {
    this.#writer.length = 0;
    this.#writer.f64(untilMs);
    return this.#writer;
  }

  #putHead(batch: Batch, { slot, name }: IdempotencyRow, { untilMs, fingerprint, reports, callers, sole }: Head): void {
    const writer = this.#start(untilMs);
    writer.uint(reports);
    if (fingerprint !== undefined) {
      writer.u8(fingerprintMark);
      writer.uint(fingerprint);
    }
    writer.value(callers, 'callers', limits.eventBytes);
    if (sole) writeReport(writer, sole);
    batch.put(slot, Table.once, name, writer.buffer, 0, writer.length);
  }

  #newHead(callers: Head['callers'], fingerprint: number | undefined, keepMs = idempotencyKeepMs): Head {
    return { untilMs: this.#clock.wall() + keepMs, fingerprint, reports: 0, callers, sole: undefined };
  }

  #head({ slot, name }: IdempotencyRow): Head | undefined {
    const row = this.#rows.get(slot, Table.once, name);
    if (!row || hasExpired(row, earliestWall(this.#clock))) return undefined;
    const reader = new Reader(row);
    const [untilMs, reports] = [reader.f64(), reader.uint()];
    const hasFingerprint = row[reader.at] === fingerprintMark;
    if (hasFingerprint) reader.skip(1);
    const [fingerprint, callers] = [hasFingerprint ? reader.uint() : undefined, reader.value<Caller[]>()];
    return { untilMs, fingerprint, reports, callers, sole: reader.done ? undefined : readReport(reader) };
  }

  #tell(batch: Batch, slot: number, [origin, flow, tracking]: Caller, report: Report): void {
    if (tracking !== Tracking.none || report.failure) this.#out.add(batch, slot, origin, flow, report);
  }
}
