import { limits } from '../base/limits.ts';
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import { type Report, readReport, writeReport } from '../wire/answer.ts';
import { type Home, type Trace, Tracking } from '../wire/entry.ts';
import type { Arrival } from './arrival.ts';
import { separator, Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

/** How long an idempotency key is kept. */
const keepMs = 24 * 60 * 60 * 1000;
/** Callers with the same key that hear of reports still to come. Earlier ones have long since retried. */
const callersMax = 32;
const timeBytes = 8;

type Caller = readonly [origin: string, flow: number, tracking: Tracking];

interface Head {
  readonly untilMs: number;
  readonly reports: number;
  readonly callers: readonly Caller[];
}

/** Both kinds of row start with the time until which they are kept. */
export function hasExpired(row: Buffer, wallMs: number): boolean {
  return row.readDoubleLE() <= wallMs;
}

/** Idempotency keys. The slot of a flow's first event keeps the flow's reports, and plays them to every caller. */
export class Once {
  readonly #around: Surroundings;
  readonly #writer = new Writer();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** Takes the arrival's idempotency key. Returns false if it was used before, so that the event must not run. */
  claim(arrival: Arrival): boolean {
    const { slot, origin, flow, tracking } = arrival;
    const home = { slot, name: [arrival.name, arrival.key ?? '', arrival.once, ''].join(separator), first: true };
    const caller: Caller = [origin, flow, tracking];
    const used = this.#head(home);
    const head = used ?? this.#newHead();
    this.#putHead(home, head.untilMs, head.reports, [...head.callers, caller].slice(-callersMax));
    arrival.once = undefined;
    arrival.home = home;
    // A later caller may want more replies than this one does.
    if (tracking !== Tracking.none || arrival.route?.event.hasReply) arrival.tracking = Tracking.all;
    for (let index = 0; index < head.reports; index++) {
      const kept = this.#around.rows.get(slot, Table.once, home.name + index);
      if (kept) this.#tell(slot, caller, readReport(new Reader(kept, timeBytes)));
      // A flow's reports may be more than a record holds. Playing them changes nothing, so it may be cut anywhere.
      this.#around.splitIfLarge(slot);
    }
    return !used;
  }

  /** Runs an operator's task, unless one with this id has run in the slot. */
  run(slot: number, id: string, task: () => void): void {
    const home = { slot, name: `$${id}`, first: true };
    if (this.#head(home)) return;
    task();
    this.#putHead(home, this.#newHead().untilMs, 0, []);
  }

  /** `answered` is a caller who gets the report with its answer, and so need not be sent it. */
  add(home: Home, report: Report, answered?: Trace): void {
    const head = this.#head(home);
    if (!head) return;
    const writer = this.#start(head.untilMs);
    writeReport(writer, report);
    this.#around.rows.put(home.slot, Table.once, home.name + head.reports, writer.buffer, 0, writer.length);
    // Each caller gets a copy, and all of them go into one record.
    const copiesMax = Math.max(1, Math.floor(limits.emitBytes / writer.length));
    this.#putHead(home, head.untilMs, head.reports + 1, head.callers);
    for (const caller of head.callers.slice(-copiesMax)) {
      if (caller[0] !== answered?.origin || caller[1] !== answered.flow) this.#tell(home.slot, caller, report);
    }
  }

  #start(untilMs: number): Writer {
    this.#writer.length = 0;
    this.#writer.f64(untilMs);
    return this.#writer;
  }

  #putHead({ slot, name }: Home, untilMs: number, reports: number, callers: readonly Caller[]): void {
    const writer = this.#start(untilMs);
    writer.uint(reports);
    writer.value(callers, 'callers', limits.eventBytes);
    this.#around.rows.put(slot, Table.once, name, writer.buffer, 0, writer.length);
  }

  #newHead(): Head {
    return { untilMs: this.#around.clock.wall() + keepMs, reports: 0, callers: [] };
  }

  #head({ slot, name }: Home): Head | undefined {
    const row = this.#around.rows.get(slot, Table.once, name);
    if (!row || hasExpired(row, this.#around.clock.wall())) return undefined;
    const reader = new Reader(row);
    return { untilMs: reader.f64(), reports: reader.uint(), callers: reader.value() };
  }

  #tell(slot: number, [origin, flow, tracking]: Caller, report: Report): void {
    if (tracking !== Tracking.none || report.failure) this.#around.report(slot, origin, flow, report);
  }
}
