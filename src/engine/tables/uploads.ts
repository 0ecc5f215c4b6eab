// Entries that wait for the repair which makes them a state's collection. They count as trash from the start, so that
// an interrupted restore leaves nothing for good. Their row of the trash table says for how long to spare them.
import { Writer } from '../../base/writer.ts';
import { idempotencyKeepMs } from '../../wire/entry.ts';
import { hasExpired } from './idempotency.ts';

export function uploadRow(entries: number, wallMs: number): Buffer {
  const writer = new Writer(16);
  writer.f64(wallMs + idempotencyKeepMs);
  writer.f64(entries);
  return writer.view();
}

/** How many entries a row of the trash table spares. Nothing if they may be swept, or have been. */
export function uploadedEntries(row: Buffer | undefined, wallMs: number): number | undefined {
  return row?.length && !hasExpired(row, wallMs) ? row.readDoubleLE(8) : undefined;
}
