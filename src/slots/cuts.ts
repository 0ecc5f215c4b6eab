import { SlotmeshError } from '../base/errors.ts';
import type { Cancel, Clock } from '../base/world.ts';
import { Table } from '../container/rows.ts';
import type { Journal } from '../replication/journal.ts';
import type { Cut, Storage } from '../storage/contract.ts';
import type { CutCalls, StoredRow, Undelivered } from '../wire/calls.ts';
import type { Connection } from '../wire/connection.ts';
import { isClient } from '../wire/entry.ts';
import type { Batches } from './batches.ts';
import { restoredRow } from './opening.ts';
import type { Served } from './served.ts';

/** A snapshot whose taker has hung must not hold the cluster up for longer. */
const pauseMaxMs = 2000;
const pageBytes = 256 * 1024;

export interface CutsParts {
  readonly clock: Clock;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly served: Served;
  readonly batches: Batches;
  /** Whether this is the epoch now, and every slot that the node owns in it is served. */
  isSteady(epoch: number): boolean;
}

/**
 * One connection's part in a snapshot. Every owner pauses before any takes its cut, so all the cuts show one instant.
 * The pause lasts two round trips; the rows are read afterwards, while the node goes on.
 */
export function cutCalls(parts: CutsParts, connection: Connection<unknown>): CutCalls {
  const { clock, storage, journal, served, batches } = parts;
  let paused: { readonly epoch: number; readonly stops: Cancel[] } | undefined;
  let taken: { readonly cut: Cut; readonly outbox: Undelivered[] } | undefined;
  const resume = (): void => {
    for (const stop of paused?.stops ?? []) stop();
    paused = undefined;
  };
  const forget = (): void => {
    resume();
    taken?.cut.close().catch(() => {});
    taken = undefined;
  };
  const refusal = (): SlotmeshError => new SlotmeshError('REFUSED', 'slots are moving');
  connection.onClose(forget);

  return {
    async pause({ epoch }) {
      forget();
      if (!parts.isSteady(epoch)) throw refusal();
      paused = { epoch, stops: [batches.pause(), clock.after(pauseMaxMs, resume)] };
      await journal.committed();
    },

    cut() {
      const isValid = paused !== undefined && parts.isSteady(paused.epoch);
      resume();
      if (!isValid) throw refusal();
      const cut = storage.cut(served.slots);
      const outbox: Undelivered[] = [];
      const numbers = new Map<string, number[]>();
      for (const { kind, slot, sender, number, value } of cut.notes) {
        // Receipts and reports of clients mean nothing to a restored cluster, which has other clients.
        if (isClient(sender)) continue;
        if (kind === 'outbox') outbox.push([slot, sender, number, value]);
        else if (!numbers.get(sender)?.push(number)) numbers.set(sender, [number]);
      }
      taken = { cut, outbox };
      const floors = new Map([...cut.floors].filter(([sender]) => !isClient(sender)));
      return { slots: [...served.slots], floors, taken: numbers };
    },

    async cutRows({ slot, after }) {
      if (!taken) throw refusal();
      const { rows, next } = await taken.cut.scan({
        slot,
        maxBytes: pageBytes,
        after: after && { table: after[0], name: after[1] },
      });
      const kept = rows.filter(({ table, name }) => table !== Table.slot || name !== restoredRow(slot));
      return {
        items: kept.map(({ table, name, value }): StoredRow => [table, name, value]),
        next: next && [next.table, next.name],
      };
    },

    cutOutbox({ after = 0 }) {
      if (!taken) throw refusal();
      let end = after;
      for (let bytes = 0; end < taken.outbox.length && bytes < pageBytes; end++) bytes += taken.outbox[end]![3].length;
      return { items: taken.outbox.slice(after, end), next: end < taken.outbox.length ? end : undefined };
    },
  };
}
