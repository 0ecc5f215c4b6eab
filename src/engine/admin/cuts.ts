import { SlotmeshError } from '../../base/errors.ts';
import type { Cancel, Clock } from '../../base/world.ts';
import type { Journal } from '../../replication/journal.ts';
import type { Cut, Storage } from '../../storage/contract.ts';
import type { CutCalls, StoredRow, Undelivered } from '../../wire/calls.ts';
import type { Connection } from '../../wire/connection.ts';
import { isClient } from '../../wire/entry.ts';
import type { BatchLoop } from '../batch-loop.ts';
import { restoredRow } from '../opening.ts';
import type { Served } from '../served.ts';
import { singleNotes } from '../tables/emit-run.ts';
import { Table } from '../tables/rows.ts';

/** A snapshot whose taker has hung must not hold the cluster up for longer. */
const pauseMaxMs = 2000;
const pageBytes = 256 * 1024;

export interface CutsParts {
  readonly clock: Clock;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly served: Served;
  readonly loop: BatchLoop;
  /** Whether this is the epoch now, and every slot that the node owns in it is served. */
  isSteady(epoch: number): boolean;
}

/**
 * One connection's part in a snapshot. Each owner pauses and takes its cut. Only when all have is each asked to resume,
 * and to vouch that its slots have stood still since. So there was an instant at which all the cuts were true at once.
 * The pause lasts two round trips; the rows are read afterwards, while the node goes on.
 */
export function cutCalls(parts: CutsParts, connection: Connection<unknown>): CutCalls {
  const { clock, storage, journal, served, loop } = parts;
  let paused: { readonly epoch: number; readonly stops: Cancel[] } | undefined;
  let taken: { readonly cut: Cut; readonly outbox: Undelivered[] } | undefined;
  const endPause = (): void => {
    for (const stop of paused?.stops ?? []) stop();
    paused = undefined;
  };
  const forget = (): void => {
    endPause();
    taken?.cut.close().catch(() => {});
    taken = undefined;
  };
  const refusal = (cause = 'slots are moving'): SlotmeshError => new SlotmeshError('REFUSED', cause);
  const requireStill = (): void => {
    if (!paused) throw refusal(`the nodes did not all pause within ${pauseMaxMs} ms`);
    // Without a lease, a node that is not paused may have taken these slots over.
    if (!parts.isSteady(paused.epoch) || !journal.hasLease) throw refusal();
  };
  connection.onClose(forget);

  return {
    async pause({ epoch }) {
      forget();
      if (!parts.isSteady(epoch)) throw refusal();
      paused = { epoch, stops: [loop.pause(), clock.after(pauseMaxMs, endPause)] };
      // Storage shows a batch before it is committed, and a failover could still undo it.
      await journal.committed();
      requireStill();
      // Not later: other owners' records raise this storage's low watermarks, paused or not, as soon as one of them resumes.
      taken ??= { cut: storage.cut(served.slots), outbox: [] };
    },

    async resume() {
      requireStill();
      endPause();
      if (!taken) throw refusal();
      const { cut, outbox } = taken;
      const numbers = new Map<string, number[]>();
      for (const { kind, slot, sender, number, value } of singleNotes(cut.notes)) {
        // Dedup records and reports of clients mean nothing to a restored cluster, which has other clients.
        if (isClient(sender)) continue;
        if (kind === 'outbox') outbox.push([slot, sender, number, value]);
        else if (!numbers.get(sender)?.push(number)) numbers.set(sender, [number]);
      }
      const lowWatermarks = new Map([...cut.lowWatermarks].filter(([sender]) => !isClient(sender)));
      const slots = [...served.slots];
      // A lease does not show that no backup has taken them over.
      await journal.committed();
      return { slots, lowWatermarks, taken: numbers };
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
