// Going through a slot's rows a page at a time, while it is served.
import { earliestWall, sleep } from '../../base/world.ts';
import type { Page, Row, RowId } from '../../storage/contract.ts';
import type { Batch } from '../batch.ts';
import { entryPrefix } from '../execute/stored-collections.ts';
import { Table } from '../tables/rows.ts';
import { uploadedEntries } from '../tables/uploads.ts';
import type { ReadsParts } from './reads.ts';

const pageBytes = 64 * 1024;
/** The ids of about ten collections, each of which takes a page of memory while it is deleted. */
const trashPageBytes = 256;

export interface Walk {
  readonly slot: number;
  readonly table: number;
  /** Of the rows' names. */
  readonly prefix?: string;
  /** After each page of which few rows were chosen. Deleting is not paced: it has to keep up with whatever wrote them. */
  readonly pauseMs?: number;
}

export function writeInSlot<Result>(
  { loop, served }: Pick<ReadsParts, 'loop' | 'served'>,
  slot: number,
  job: (batch: Batch) => Result,
): Promise<Result> {
  return loop.write((batch) => {
    served.require(slot);
    return job(batch);
  });
}

/** Acts within a batch on the rows that are `chosen`. They may have changed by then. */
export async function walkRows(
  parts: ReadsParts,
  { slot, table, prefix = '', pauseMs }: Walk,
  chosen: (row: Row) => boolean,
  act: (batch: Batch, row: Row) => void,
): Promise<void> {
  const { storage, served, clock } = parts;
  let after: RowId | undefined = prefix ? { table, name: prefix.slice(0, -1) } : undefined;
  do {
    served.require(slot);
    const { rows, next }: Page = await storage.scan(
      { slot, tables: [table, table], after, maxBytes: pageBytes },
      (it) => it,
    );
    const found = rows.filter((row) => row.name.startsWith(prefix) && chosen(row));
    const actOnAll = (batch: Batch): void => {
      for (const row of found) act(batch, row);
    };
    after = next?.name.startsWith(prefix) ? next : undefined;
    if (found.length > 0) await writeInSlot(parts, slot, actOnAll);
    // Rows in memory are read without a turn of the event loop.
    else if (after) await new Promise<void>((resolve) => clock.soon(resolve));
    if (after && pauseMs && found.length < rows.length / 2) await sleep(clock, pauseMs);
  } while (after);
}

/** Deletes the entries of the collections that have been cleared. */
export async function emptyTrash(parts: ReadsParts, slot: number): Promise<void> {
  const remove = (batch: Batch, { table, name }: RowId): void => batch.delete(slot, table, name);
  let after: RowId | undefined;
  do {
    const range = { slot, tables: [Table.trash, Table.trash] as const, after, maxBytes: trashPageBytes };
    const { rows, next }: Page = await parts.storage.scan(range, (it) => it);
    // Side by side, so that their deletions share batches.
    await Promise.all(
      rows.map(async (row) => {
        if (uploadedEntries(row.value, earliestWall(parts.clock)) !== undefined) return;
        await walkRows(parts, { slot, table: Table.entry, prefix: entryPrefix(row.name) }, () => true, remove);
        await writeInSlot(parts, slot, (batch) => remove(batch, row));
      }),
    );
    after = next;
  } while (after);
}
