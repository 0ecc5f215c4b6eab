import { decode, encode } from '../base/codec.ts';
import { limits } from '../base/limits.ts';
import type { Report } from '../wire/answer.ts';
import { type Home, Tracking } from '../wire/entry.ts';
import type { Arrival } from './arrival.ts';
import { separator, Table } from './rows.ts';
import type { Surroundings } from './surroundings.ts';

/** How long an idempotency key is kept. */
const keepMs = 24 * 60 * 60 * 1000;
/** Callers with the same key that hear of reports still to come. Earlier ones have long since retried. */
const callersMax = 32;

type Caller = readonly [origin: string, flow: number, tracking: Tracking];

interface Head {
  readonly untilMs: number;
  readonly reports: number;
  readonly callers: readonly Caller[];
}

interface Kept {
  readonly untilMs: number;
  readonly report: Report;
}

export function hasExpired(row: Buffer, wallMs: number): boolean {
  return decode<Head | Kept>(row).untilMs <= wallMs;
}

/** Idempotency keys. The slot of a flow's first event keeps the flow's reports, and plays them to every caller. */
export class Once {
  readonly #around: Surroundings;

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
    this.#around.rows.putValue(slot, Table.once, home.name, {
      ...head,
      callers: [...head.callers, caller].slice(-callersMax),
    });
    arrival.once = undefined;
    arrival.home = home;
    // A later caller may want more replies than this one does.
    if (tracking !== Tracking.none || arrival.route?.event.hasReply) arrival.tracking = Tracking.all;
    for (let index = 0; index < head.reports; index++) {
      const kept = this.#around.rows.getValue<Kept>(slot, Table.once, home.name + index);
      if (kept) this.#tell(slot, caller, kept.report);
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
    this.#around.rows.putValue(slot, Table.once, home.name, this.#newHead());
  }

  add(home: Home, report: Report): void {
    const head = this.#head(home);
    if (!head) return;
    const { rows } = this.#around;
    const kept = encode({ untilMs: head.untilMs, report } satisfies Kept);
    rows.put(home.slot, Table.once, home.name + head.reports, kept);
    rows.putValue(home.slot, Table.once, home.name, { ...head, reports: head.reports + 1 } satisfies Head);
    // Each caller gets a copy, and all of them go into one record.
    const copiesMax = Math.max(1, Math.floor(limits.emitBytes / kept.length));
    for (const caller of head.callers.slice(-copiesMax)) this.#tell(home.slot, caller, report);
  }

  #newHead(): Head {
    return { untilMs: this.#around.clock.wall() + keepMs, reports: 0, callers: [] };
  }

  #head({ slot, name }: Home): Head | undefined {
    const head = this.#around.rows.getValue<Head>(slot, Table.once, name);
    return head && head.untilMs > this.#around.clock.wall() ? head : undefined;
  }

  #tell(slot: number, [origin, flow, tracking]: Caller, report: Report): void {
    if (tracking !== Tracking.none || report.failure) this.#around.report(slot, origin, flow, report);
  }
}
