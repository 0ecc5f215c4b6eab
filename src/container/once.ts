import { shown } from '../app/name.ts';
import { encode } from '../base/codec.ts';
import type { Failure } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import { type Report, readReport, Status, writeReport } from '../wire/answer.ts';
import { type Home, onceKeepMs, spellingOf, type Trace, Tracking } from '../wire/entry.ts';
import type { Arrival } from './arrival.ts';
import { separator, Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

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

/** Both kinds of row start with the time until which they are kept. */
export function hasExpired(row: Buffer, wallMs: number): boolean {
  return row.readDoubleLE() <= wallMs;
}

/** Idempotency keys. The slot of a flow's first event keeps the flow's reports, and plays them to every caller. */
export class Once {
  readonly #around: Surroundings;
  readonly #writer = new Writer();
  /** The claims of events that are running, which are never more than a round's. */
  readonly #unwritten = new Map<Home, Head>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** Takes the arrival's idempotency key. Returns false if it was used before, so that the event must not run. */
  claim(arrival: Arrival): boolean {
    const { slot, origin, flow, tracking, key, fingerprint } = arrival;
    const [home, head] = this.#find(arrival);
    const caller: Caller = [origin, flow, tracking];
    if (head?.fingerprint !== undefined && head.fingerprint !== (fingerprint ?? head.fingerprint)) {
      this.#refuse(arrival);
      return false;
    }
    if (arrival.depth > 0 && tracking === Tracking.none) this.#giveVerdict(arrival, undefined);
    arrival.once = undefined;
    arrival.home = home;
    // A later caller may want more replies than this one does.
    if (tracking !== Tracking.none || arrival.route?.event.hasReply) arrival.tracking = Tracking.all;
    if (!head) {
      this.#unwritten.set(home, this.#newHead([caller], fingerprint));
      // Only a key keeps the next event with this id waiting until the claim is written.
      if (key === undefined) this.write(home);
      return true;
    }
    if (head.sole) this.#tell(slot, caller, head.sole);
    else this.#putHead(home, { ...head, callers: [...head.callers, caller].slice(-callersMax) });
    for (const report of this.#reports(home, head)) {
      this.#tell(slot, caller, report);
      // A flow's reports may be more than a record holds. Playing them changes nothing, so it may be cut anywhere.
      this.#around.splitIfLarge(slot);
    }
    return false;
  }

  /** Call it for a claimed event that is kept for later. A claim is otherwise written with its event's report. */
  write(home: Home): void {
    const head = this.#unwritten.get(home);
    if (!head) return;
    this.#unwritten.delete(home);
    this.#putHead(home, head);
  }

  /** Frees a key for the next call. */
  forget(home: Home): void {
    const { slot, name } = home;
    for (let left = this.#head(home)?.reports ?? 0; left > 0; left--) {
      this.#around.rows.delete(slot, Table.once, name + (left - 1));
    }
    this.#around.rows.delete(slot, Table.once, name);
  }

  holdsReport(home: Home, id: string): boolean {
    const head = this.#head(home);
    return head !== undefined && [...this.#reports(home, head)].some((report) => report.id === id);
  }

  /** From now on callers get this report instead of the failure with the same id. */
  replaceFailure(home: Home, report: Report): void {
    const head = this.#head(home);
    if (head) this.#putReport(home, report.id, head, report);
  }

  /** Runs an operator's task, unless one with this id has run in the slot. */
  run(slot: number, id: string, task: () => void): void {
    const home = { slot, name: `$${id}`, first: true };
    if (this.#head(home)) return;
    task();
    this.#putHead(home, this.#newHead([], undefined));
  }

  /** `answered` is a caller who gets the report with its answer, and so need not be sent it. */
  add(home: Home, report: Report, answered?: Trace): void {
    const unwritten = this.#unwritten.get(home);
    if (unwritten && answered && report.next.length === 0 && !report.failure) {
      const { untilMs, fingerprint } = unwritten;
      this.#unwritten.delete(home);
      this.#putHead(home, { untilMs, fingerprint, reports: 0, callers: [], sole: report });
      return;
    }
    this.write(home);
    const head = this.#head(home);
    if (!head) return;
    const bytes = this.#putReport(home, head.reports, head, report);
    // Each caller gets a copy, and all of them go into one record.
    const copiesMax = Math.max(1, Math.floor(limits.emitBytes / bytes));
    this.#putHead(home, { ...head, reports: head.reports + 1 });
    for (const caller of head.callers.slice(-copiesMax)) {
      if (caller[0] !== answered?.origin || caller[1] !== answered.flow) this.#tell(home.slot, caller, report);
    }
  }

  #find({ slot, name, key = '', once }: Arrival): [Home, Head | undefined] {
    const homeOf = (id: string): Home => ({
      slot,
      name: name + separator + key + separator + id + separator,
      first: true,
    });
    const home = homeOf(once!);
    const head = this.#head(home);
    const spelling = spellingOf(once!);
    if (head || spelling === once) return [home, head];
    // Format 1 kept a call's id and an item's under one name.
    const older = this.#head(homeOf(spelling));
    return older && older.fingerprint === undefined ? [homeOf(spelling), older] : [home, undefined];
  }

  #refuse(arrival: Arrival): void {
    const { name, key, once, depth } = arrival;
    const event = `"${name}"${key === undefined ? '' : ` and key ${shown(key)}`}`;
    const message = `the id ${shown(spellingOf(once!))} was used for ${event} with another payload; send that one, or take a new id`;
    const failure = { code: 'ID_REUSED', message: message.toWellFormed() } as const;
    if (depth === 0) arrival.answer(Status.rejected, encode(failure));
    else this.#giveVerdict(arrival, failure);
  }

  /** For an event that was passed on, whose caller had its answer before the idempotency key was looked at. */
  #giveVerdict({ id, slot, origin, flow }: Arrival, failure: Failure | undefined): void {
    const report = { id, first: true, applied: false, replies: [], next: [], failure, isVerdict: true };
    this.#around.report(slot, origin, flow, report);
  }

  /** Those that have rows of their own, in order. */
  *#reports(home: Home, head: Head): Generator<Report> {
    for (let index = 0; index < head.reports; index++) {
      const report = this.#report(home, index);
      if (report) yield (report.failure && this.#report(home, report.id)) ?? report;
    }
  }

  /** A report's row is named by its index, or by the id of the failure that it replaces. */
  #report({ slot, name }: Home, part: number | string): Report | undefined {
    const row = this.#around.rows.get(slot, Table.once, name + part);
    return row && readReport(new Reader(row, timeBytes));
  }

  /** Returns the row's size. */
  #putReport({ slot, name }: Home, part: number | string, { untilMs }: Head, report: Report): number {
    const writer = this.#start(untilMs);
    writeReport(writer, report);
    this.#around.rows.put(slot, Table.once, name + part, writer.buffer, 0, writer.length);
    return writer.length;
  }

  #start(untilMs: number): Writer {
    this.#writer.length = 0;
    this.#writer.f64(untilMs);
    return this.#writer;
  }

  #putHead({ slot, name }: Home, { untilMs, fingerprint, reports, callers, sole }: Head): void {
    const writer = this.#start(untilMs);
    writer.uint(reports);
    if (fingerprint !== undefined) {
      writer.u8(fingerprintMark);
      writer.uint(fingerprint);
    }
    writer.value(callers, 'callers', limits.eventBytes);
    if (sole) writeReport(writer, sole);
    this.#around.rows.put(slot, Table.once, name, writer.buffer, 0, writer.length);
  }

  #newHead(callers: Head['callers'], fingerprint: number | undefined): Head {
    return { untilMs: this.#around.clock.wall() + onceKeepMs, fingerprint, reports: 0, callers, sole: undefined };
  }

  #head({ slot, name }: Home): Head | undefined {
    const row = this.#around.rows.get(slot, Table.once, name);
    if (!row || hasExpired(row, this.#around.clock.wall())) return undefined;
    const reader = new Reader(row);
    const [untilMs, reports] = [reader.f64(), reader.uint()];
    const hasFingerprint = row[reader.at] === fingerprintMark;
    if (hasFingerprint) reader.skip(1);
    const [fingerprint, callers] = [hasFingerprint ? reader.uint() : undefined, reader.value<Caller[]>()];
    return { untilMs, fingerprint, reports, callers, sole: reader.done ? undefined : readReport(reader) };
  }

  #tell(slot: number, [origin, flow, tracking]: Caller, report: Report): void {
    if (tracking !== Tracking.none || report.failure) this.#around.report(slot, origin, flow, report);
  }
}
