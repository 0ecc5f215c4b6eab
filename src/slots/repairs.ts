import { SlotmeshError } from '../base/errors.ts';
import { Table } from '../container/rows.ts';
import type { SlotAdminCalls } from '../wire/calls.ts';
import { type Opening, type Restored, restoredRow } from './opening.ts';
import type { ReadsParts } from './reads.ts';

/** What an operator may write to a slot: removing a dead letter, and restoring a snapshot. */
export function slotRepairs(parts: ReadsParts, opening: Opening): SlotAdminCalls {
  const { around, storage, journal, served, batches, container } = parts;
  const restoredOf = (slot: number): Restored | undefined => {
    if (!opening.restoring.has(slot)) served.require(slot);
    return around.rows.getValue<Restored>(slot, Table.slot, restoredRow(slot));
  };

  return {
    removeLetter: ({ slot, id, call, retry }) =>
      batches.run(() => {
        served.require(slot);
        container.once.run(slot, call, () => container.letters.remove(slot, id, retry));
      }),

    async restoreState({ slot, snapshot }) {
      const restored = await batches.run(() => restoredOf(slot));
      if (restored?.snapshot === snapshot) return restored.isDone ? 'done' : 'begun';
      const holdsAny = await storage.scan({ slot, maxBytes: 4096 }, ({ rows, next }) => rows.length > 0 || next);
      if (!holdsAny) return 'empty';
      throw new SlotmeshError('BAD_INPUT', 'the cluster already holds data; restore needs a new, empty one');
    },

    async restore({ slot, snapshot, rows, undelivered, isLast }) {
      const isWritten = await batches.run(() => {
        if (restoredOf(slot)?.isDone) return false;
        if (served.has(slot)) opening.close([slot]);
        opening.restoring.add(slot);
        for (const [table, name, value] of rows) around.rows.put(slot, table, name, value, 0, value.length);
        for (const [, sender, number, parcel] of undelivered) {
          journal.note('outbox', slot, sender, number, parcel, 0, parcel.length);
        }
        around.rows.putValue(slot, Table.slot, restoredRow(slot), { snapshot, isDone: isLast } satisfies Restored);
        batches.splitIfLarge(slot);
        return true;
      });
      if (isWritten && isLast && opening.restoring.delete(slot)) await opening.open([slot]);
    },
  };
}
