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
  /** How many have rows of their own. */
  readonly reports: number;
  readonly callers: readonly Caller[];
  /** The report of a flow that ended with its first hop, as most do. It follows the head, in the same row. */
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
  readonly #unwritten = new Map<Home, Caller>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** Takes the arrival's idempotency key. Returns false if it was used before, so that the event must not run. */
  claim(arrival: Arrival): boolean {
    const { slot, origin, flow, tracking, key } = arrival;
    const name = arrival.name + separator + (key ?? '') + separator + arrival.once + separator;
    const home = { slot, name, first: true };
    const caller: Caller = [origin, flow, tracking];
    const head = this.#head(home);
    arrival.once = undefined;
    arrival.home = home;
    // A later caller may want more replies than this one does.
    if (tracking !== Tracking.none || arrival.route?.event.hasReply) arrival.tracking = Tracking.all;
    if (!head) {
      this.#unwritten.set(home, caller);
      // Only a key keeps the next event with this id waiting until the claim is written.
      if (key === undefined) this.write(home);
      return true;
    }
    if (head.sole) this.#tell(slot, caller, head.sole);
    else this.#putHead(home, { ...head, callers: [...head.callers, caller].slice(-callersMax) });
    for (let index = 0; index < head.reports; index++) {
      const kept = this.#around.rows.get(slot, Table.once, home.name + index);
      if (kept) this.#tell(slot, caller, readReport(new Reader(kept, timeBytes)));
      // A flow's reports may be more than a record holds. Playing them changes nothing, so it may be cut anywhere.
      this.#around.splitIfLarge(slot);
    }
    return false;
  }

  /** Call it for a claimed event that is kept for later. A claim is otherwise written with its event's report. */
  write(home: Home): void {
    const caller = this.#unwritten.get(home);
    if (!caller) return;
    this.#unwritten.delete(home);
    this.#putHead(home, this.#newHead([caller]));
  }

  /** Runs an operator's task, unless one with this id has run in the slot. */
  run(slot: number, id: string, task: () => void): void {
    const home = { slot, name: `$${id}`, first: true };
    if (this.#head(home)) return;
    task();
    this.#putHead(home, this.#newHead([]));
  }

  /** `answered` is a caller who gets the report with its answer, and so need not be sent it. */
  add(home: Home, report: Report, answered?: Trace): void {
    if (answered && report.next.length === 0 && this.#unwritten.delete(home)) {
      this.#putHead(home, this.#newHead([], report));
      return;
    }
    this.write(home);
    const head = this.#head(home);
    if (!head) return;
    const writer = this.#start(head.untilMs);
    writeReport(writer, report);
    this.#around.rows.put(home.slot, Table.once, home.name + head.reports, writer.buffer, 0, writer.length);
    // Each caller gets a copy, and all of them go into one record.
    const copiesMax = Math.max(1, Math.floor(limits.emitBytes / writer.length));
    this.#putHead(home, { ...head, reports: head.reports + 1 });
    for (const caller of head.callers.slice(-copiesMax)) {
      if (caller[0] !== answered?.origin || caller[1] !== answered.flow) this.#tell(home.slot, caller, report);
    }
  }

  #start(untilMs: number): Writer {
    this.#writer.length = 0;
    this.#writer.f64(untilMs);
    return this.#writer;
  }

  #putHead({ slot, name }: Home, { untilMs, reports, callers, sole }: Head): void {
    const writer = this.#start(untilMs);
    writer.uint(reports);
    writer.value(callers, 'callers', limits.eventBytes);
    if (sole) writeReport(writer, sole);
    this.#around.rows.put(slot, Table.once, name, writer.buffer, 0, writer.length);
  }

  #newHead(callers: Head['callers'], sole?: Report): Head {
    return { untilMs: this.#around.clock.wall() + keepMs, reports: 0, callers, sole };
  }

  #head({ slot, name }: Home): Head | undefined {
    const row = this.#around.rows.get(slot, Table.once, name);
    if (!row || hasExpired(row, this.#around.clock.wall())) return undefined;
    const reader = new Reader(row);
    const [untilMs, reports, callers] = [reader.f64(), reader.uint(), reader.value<Caller[]>()];
    return { untilMs, reports, callers, sole: reader.done ? undefined : readReport(reader) };
  }

  #tell(slot: number, [origin, flow, tracking]: Caller, report: Report): void {
    if (tracking !== Tracking.none || report.failure) this.#around.report(slot, origin, flow, report);
  }
}
