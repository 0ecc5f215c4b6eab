// How checkpoints are laid out in the store.
import type { Entry, StoreView } from '../disk.ts';
import type { Slices } from '../slices.ts';

const spaces = { checkpoint: 1, partitions: 2, notes: 3, filter: 4, rows: 5, images: 6, undo: 7 } as const;

export const checkpointKey = Buffer.of(spaces.checkpoint);
export const partitionsKey = Buffer.of(spaces.partitions);
export const noteKeys = [Buffer.of(spaces.notes), Buffer.of(spaces.notes + 1)] as const;
export const filterKeys = [Buffer.of(spaces.filter), Buffer.of(spaces.filter + 1)] as const;
export const rowKeys = [Buffer.of(spaces.rows), Buffer.of(spaces.rows + 1)] as const;
export const imageKeys = [Buffer.of(spaces.images), Buffer.of(spaces.images + 1)] as const;
export const undoKeys = [Buffer.of(spaces.undo), Buffer.of(spaces.undo + 1)] as const;

/** The space, the slot and the table come before a row's name. */
export const rowPrefixBytes = 4;

/** The space, the slot and the cut's id come before the row's own key. */
export const undoPrefixBytes = 9;

export function filterKey(page: number): Buffer {
  return Buffer.of(spaces.filter, page >>> 8, page & 0xff);
}

export function noteKey(id: number): Buffer {
  const key = Buffer.alloc(7, spaces.notes);
  key.writeUIntBE(id, 1, 6);
  return key;
}

/** With no name, the key below all of the partition's rows. One past the last partition, it is above all rows. */
export function rowKey(partition: number, name?: Uint8Array): Buffer {
  const key = Buffer.allocUnsafe(rowPrefixBytes + (name?.length ?? 0));
  if (name) key.set(name, rowPrefixBytes);
  return asRowKey(partition, key);
}

/** Fills in the bytes that were left free before a name. */
export function asRowKey(partition: number, key: Buffer): Buffer {
  key.writeUInt32BE((spaces.rows << 24) + partition);
  return key;
}

export function imageKey(partition: number): Buffer {
  return Buffer.of(spaces.images, partition >>> 16, (partition >>> 8) & 0xff, partition & 0xff);
}

export function undoKey(slot: number, cut: number, row: Buffer = Buffer.of()): Buffer {
  const key = Buffer.allocUnsafe(undoPrefixBytes + row.length);
  key[0] = spaces.undo;
  key.writeUInt16BE(slot, 1);
  key.writeUIntBE(cut, 3, 6);
  key.set(row, undoPrefixBytes);
  return key;
}

export function partitionOfKey(key: Buffer): number {
  return key.readUIntBE(1, 3);
}

export function keyAfter(key: Buffer): Buffer {
  return Buffer.concat([key, Buffer.of(0)]);
}

/** Small enough to be handled without holding up the event loop. */
const shortPageBytes = 64 * 1024;

/** All entries of a range, a page at a time. */
export async function* pagesOf(
  store: StoreView,
  from: Buffer,
  before: Buffer,
  pageBytes: number = shortPageBytes,
): AsyncGenerator<readonly Entry[]> {
  for (let start = from; ; ) {
    const { entries, more } = await store.range(start, before, pageBytes);
    if (entries.length > 0) yield entries;
    if (!more) return;
    start = keyAfter(entries.at(-1)![0]);
  }
}

/** Leaves the last of the deletions to be committed. */
export async function deleteRange(store: StoreView, from: Buffer, before: Buffer, slices: Slices): Promise<void> {
  for await (const entries of pagesOf(store, from, before)) {
    for (const [key] of entries) slices.delete(key);
    if (slices.isFull) await slices.commit();
  }
}
