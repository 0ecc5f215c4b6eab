import { SlotmeshError } from '../../base/errors.ts';
import type { RestoreState, RestoreTarget, SlotAdminCalls } from '../../wire/calls.ts';
import type { Batch } from '../batch.ts';
import type { InFlightCounts } from '../in-flight.ts';
import { type Opening, type Restored, restoredRow } from '../opening.ts';
import { isAppSchedule } from '../tables/app-schedules.ts';
import type { DeadLetters } from '../tables/dead-letters.ts';
import type { Idempotency } from '../tables/idempotency.ts';
import { Table } from '../tables/rows.ts';
import type { ReadsParts } from './reads.ts';

export interface RepairsParts extends ReadsParts {
  readonly opening: Opening;
  readonly inFlight: InFlightCounts;
  readonly idempotency: Idempotency;
  readonly deadLetters: DeadLetters;
}

/** What an operator may write to a slot: removing a dead letter, and restoring a snapshot. */
export function slotRepairs(parts: RepairsParts): SlotAdminCalls {
  const { storage, journal, served, loop, opening, inFlight, idempotency, deadLetters } = parts;
  const restoredOf = (slot: number): Restored | undefined => {
    if (!opening.restoring.has(slot)) served.require(slot);
    return parts.rows.getValue<Restored>(slot, Table.slot, restoredRow(slot));
  };

  const mark = (batch: Batch, slot: number, restored: Restored): void =>
    batch.putValue(slot, Table.slot, restoredRow(slot), restored);

  /** Calls `use` within a batch. It is queued as the slot is looked at, and so runs before any further event. */
  const withState = ({ slot, snapshot }: RestoreTarget, act: (state: RestoreState, batch: Batch) => RestoreState) =>
    storage
      .scan({ slot, maxBytes: 4096 }, ({ rows, next }) => {
        const wasOwn = served.has(slot) || opening.restoring.has(slot);
        const state = loop.write((batch) => {
          const use = (state: RestoreState): RestoreState => act(state, batch);
          if (!wasOwn) throw new SlotmeshError('REFUSED', `slot ${slot} has only just arrived`);
          const restored = restoredOf(slot);
          if (!restored) return use(!rows.every(isAppSchedule) || next ? 'occupied' : 'empty');
          if (restored.snapshot !== snapshot) return use('occupied');
          return use(restored.isDone ? 'done' : restored.isBlank ? 'reserved' : 'begun');
        });
        return { state };
      })
      .then(({ state }) => state);

  /** Unless the slot has moved away meanwhile. */
  const reopen = async (slot: number): Promise<void> => {
    if (opening.restoring.delete(slot)) await opening.open([slot]);
  };

  return {
    async removeLetter({ slot, ids, mustExist, call, retry }) {
      await loop.write((batch) => {
        served.require(slot);
        idempotency.run(batch, slot, call, () => {
          const chosen = mustExist ? ids : ids.filter((id) => parts.rows.get(slot, Table.letter, id));
          for (const id of chosen) deadLetters.remove(batch, slot, id, retry && { ...retry, call });
        });
      });
      // Whoever repeats the failed call after this must wait for the retry, and not be given the old failure.
      await inFlight.idle(call);
    },

    restoreState: (target) => withState(target, (state) => state),

    reserve: ({ slot, snapshot }) =>
      withState({ slot, snapshot }, (state, batch) => {
        if (state !== 'empty') return state;
        opening.close([slot]);
        opening.restoring.add(slot);
        mark(batch, slot, { snapshot, isDone: false, isBlank: true });
        return 'reserved';
      }),

    async unreserve({ slot, snapshot }) {
      const before = await withState({ slot, snapshot }, (state, batch) => {
        if (state === 'reserved') batch.delete(slot, Table.slot, restoredRow(slot));
        return state;
      });
      if (before === 'reserved') await reopen(slot);
    },

    async restore({ slot, snapshot, rows, undelivered, opensIn }) {
      const isLast = opensIn !== undefined;
      if (isLast && journal.epoch < opensIn) {
        throw new SlotmeshError('REFUSED', "the node has not heard of the snapshot's revoked tokens yet");
      }
      const isWritten = await loop.write((batch) => {
        const restored = restoredOf(slot);
        if (restored?.snapshot !== snapshot) {
          throw new SlotmeshError('DATA_DAMAGED', `slot ${slot} lost its data during the restore; run it again`);
        }
        if (restored.isDone) return false;
        for (const [table, name, value] of rows) batch.put(slot, table, name, value, 0, value.length);
        for (const [, sender, number, pending] of undelivered) {
          batch.note('outbox', slot, sender, number, pending, 0, pending.length);
        }
        mark(batch, slot, { snapshot, isDone: isLast });
        batch.splitIfLarge(slot);
        return true;
      });
      if (isWritten && isLast) await reopen(slot);
    },
  };
}
