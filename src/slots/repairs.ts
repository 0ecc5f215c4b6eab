import { SlotmeshError } from '../base/errors.ts';
import { Table } from '../container/rows.ts';
import type { RestoreState, RestoreTarget, SlotAdminCalls } from '../wire/calls.ts';
import { type Opening, type Restored, restoredRow } from './opening.ts';
import type { ReadsParts } from './reads.ts';
import type { Tallies } from './tallies.ts';

/** What an operator may write to a slot: removing a dead letter, and restoring a snapshot. */
export function slotRepairs(parts: ReadsParts & { readonly tallies: Tallies }, opening: Opening): SlotAdminCalls {
  const { around, storage, journal, served, batches, container, tallies } = parts;
  const restoredOf = (slot: number): Restored | undefined => {
    if (!opening.restoring.has(slot)) served.require(slot);
    return around.rows.getValue<Restored>(slot, Table.slot, restoredRow(slot));
  };

  const mark = (slot: number, restored: Restored): void =>
    around.rows.putValue(slot, Table.slot, restoredRow(slot), restored);

  /** Calls `use` within a batch. It is queued as the slot is looked at, and so runs before any further event. */
  const withState = ({ slot, snapshot }: RestoreTarget, use: (state: RestoreState) => RestoreState) =>
    storage
      .scan({ slot, maxBytes: 4096 }, ({ rows, next }) => {
        const wasOwn = served.has(slot) || opening.restoring.has(slot);
        const state = batches.run(() => {
          if (!wasOwn) throw new SlotmeshError('REFUSED', `slot ${slot} has only just arrived`);
          const restored = restoredOf(slot);
          if (!restored) return use(rows.length > 0 || next ? 'occupied' : 'empty');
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
    async removeLetter({ slot, id, call, retry }) {
      await batches.run(() => {
        served.require(slot);
        container.once.run(slot, call, () => container.letters.remove(slot, id, retry && { ...retry, call }));
      });
      // Whoever repeats the failed call after this must wait for the retry, and not be given the old failure.
      await tallies.idle(call);
    },

    restoreState: (target) => withState(target, (state) => state),

    reserve: ({ slot, snapshot }) =>
      withState({ slot, snapshot }, (state) => {
        if (state !== 'empty') return state;
        opening.close([slot]);
        opening.restoring.add(slot);
        mark(slot, { snapshot, isDone: false, isBlank: true });
        return 'reserved';
      }),

    async unreserve({ slot, snapshot }) {
      const before = await withState({ slot, snapshot }, (state) => {
        if (state === 'reserved') around.rows.delete(slot, Table.slot, restoredRow(slot));
        return state;
      });
      if (before === 'reserved') await reopen(slot);
    },

    async restore({ slot, snapshot, rows, undelivered, opensIn }) {
      const isLast = opensIn !== undefined;
      if (isLast && journal.epoch < opensIn) {
        throw new SlotmeshError('REFUSED', "the node has not heard of the snapshot's revoked tokens yet");
      }
      const isWritten = await batches.run(() => {
        const restored = restoredOf(slot);
        if (restored?.snapshot !== snapshot) {
          throw new SlotmeshError('DATA_DAMAGED', `slot ${slot} lost its data during the restore; run it again`);
        }
        if (restored.isDone) return false;
        for (const [table, name, value] of rows) around.rows.put(slot, table, name, value, 0, value.length);
        for (const [, sender, number, parcel] of undelivered) {
          journal.note('outbox', slot, sender, number, parcel, 0, parcel.length);
        }
        mark(slot, { snapshot, isDone: isLast });
        batches.splitIfLarge(slot);
        return true;
      });
      if (isWritten && isLast) await reopen(slot);
    },
  };
}
