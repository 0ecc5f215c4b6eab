import { aliasesOf, shownName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { SavedCollection, SavedRow, SavedStateCalls } from '../../wire/saved-states.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { entryCount, entryPrefix } from '../execute/stored-collections.ts';
import { Table } from '../tables/rows.ts';
import { uploadedEntries, uploadRow } from '../tables/uploads.ts';
import type { RepairsParts } from './repairs.ts';
import { repairedUnit } from './state-repair.ts';

/** What comes before the repairs of a restore into a live cluster. */
export function savedStateCalls(parts: RepairsParts): SavedStateCalls {
  const { clock, code, rows, served, loop, idempotency } = parts;

  function collectionsOf(unit: UnitDefinition, slot: number, { row, atMs }: SavedRow): SavedCollection[] | null {
    const { lastEventMs, outlines = [] } = new KeyedState(unit, slot, '', parts).savedHead(row);
    const hasLapsed = atMs !== undefined && atMs >= (lastEventMs ?? atMs) + (unit.idleMs ?? Number.POSITIVE_INFINITY);
    return hasLapsed ? null : outlines.map((outline) => [outline[1], entryCount(outline)]);
  }

  async function unitIn(slot: number, name: string): Promise<UnitDefinition> {
    served.require(slot);
    return code.whenCurrent(() => repairedUnit(code.app, name, 'restore'));
  }

  return {
    async restoredUnit({ slot, unit: name }) {
      const present = shownName(await unitIn(slot, name));
      return [present, ...aliasesOf(code.app.units, present)];
    },

    async savedCollections({ slot, unit: name, rows: saved }) {
      const unit = await unitIn(slot, name);
      return saved.map((row) => collectionsOf(unit, slot, row));
    },

    upload: ({ slot, id, call, entries }) =>
      loop.write((batch) => {
        served.require(slot);
        idempotency.run(batch, slot, call, () => {
          const row = rows.get(slot, Table.trash, id);
          const before = row ? uploadedEntries(row, clock.wall()) : 0;
          if (before === undefined) throw new SlotmeshError('NOT_FOUND', 'its upload has expired; restore it again');
          for (const [name, value] of entries) batch.put(slot, Table.entry, entryPrefix(id) + name, value);
          batch.put(slot, Table.trash, id, uploadRow(before + entries.length, clock.wall()));
        });
        batch.splitIfLarge(slot);
      }),
  };
}
