// The store has no snapshots: see `level-store.ts`. A cut reads the live rows, and undoes what has changed since.
import type { Entries, Entry, Store, StoreView } from '../disk.ts';
import { slotOfPartition } from '../log/record.ts';
import type { Slices } from '../slices.ts';
import { deleteRange, keyAfter, partitionOfKey, undoKey, undoKeys, undoPrefixBytes } from './store-keys.ts';

/** An undo entry is this byte and the row's earlier value, or empty if there was no such row. */
const wasPresent = Buffer.of(1);
const wasAbsent = Buffer.of();

/**
 * Some slots' rows in the store, as they were when it was made. What a row held before its first change is kept in
 * the store too, by the batch that changes it, so a long cut costs disk and not memory.
 */
export class UndoLog implements StoreView {
  readonly #store: Store;
  readonly #id: number;
  readonly #slots: ReadonlySet<number>;
  readonly #changedSlots = new Set<number>();

  /** No cut outlives its process. */
  static async discardAll(store: Store, slices: Slices): Promise<void> {
    await deleteRange(store, ...undoKeys, slices);
    await slices.commit();
  }

  constructor(store: Store, id: number, slots: ReadonlySet<number>) {
    this.#store = store;
    this.#id = id;
    this.#slots = new Set(slots);
  }

  /** Call it before the row is put or deleted through these slices. */
  preserve(key: Buffer, slices: Slices, read: (key: Buffer) => Buffer | undefined): void {
    const slot = slotOfKey(key);
    if (!this.#slots.has(slot)) return;
    const saved = undoKey(slot, this.#id, key);
    // Reading counts as work too.
    slices.spend(0);
    if (this.#store.get(saved)) return;
    const value = read(key);
    slices.put(saved, value ? Buffer.concat([wasPresent, value]) : wasAbsent);
    this.#changedSlots.add(slot);
  }

  /** Within one slot. */
  async range(from: Buffer, before: Buffer, maxBytes: number): Promise<Entries> {
    const slot = slotOfKey(from);
    const undoKeyOf = (key: Buffer): Buffer => undoKey(slot, this.#id, key);
    for (let start = from; ; ) {
      // The live rows first, so that every change which they show has its undo entry by the second read.
      const live = await this.#store.range(start, before, maxBytes);
      if (!this.#changedSlots.has(slot)) return live;
      const liveEnd = endOf(live, before);
      const saved = await this.#store.range(undoKeyOf(start), undoKeyOf(liveEnd), maxBytes);
      const end = endOf(saved, undoKeyOf(liveEnd)).subarray(undoPrefixBytes);
      const entries = undone(live.entries, saved.entries).filter(([key]) => key.compare(end) < 0);
      const more = live.more || saved.more;
      if (entries.length > 0 || !more) return { entries, more };
      start = end;
    }
  }

  /** Call it once every batch that it added to is committed. */
  async discard(slices: Slices): Promise<void> {
    for (const slot of this.#changedSlots) {
      await deleteRange(this.#store, undoKey(slot, this.#id), undoKey(slot, this.#id + 1), slices);
    }
    if (this.#changedSlots.size > 0) await slices.commit();
  }
}

function slotOfKey(key: Buffer): number {
  return slotOfPartition(partitionOfKey(key));
}

/** The key below which a read has found all that there is. */
function endOf({ entries, more }: Entries, before: Buffer): Buffer {
  return more ? keyAfter(entries.at(-1)![0]) : before;
}

function undone(live: readonly Entry[], saved: readonly Entry[]): Entry[] {
  const earlier = saved.map(([key, value]): Entry => [key.subarray(undoPrefixBytes), value]);
  const changed = new Set(earlier.map(([key]) => key.toString('latin1')));
  const kept = live.filter(([key]) => !changed.has(key.toString('latin1')));
  for (const [key, value] of earlier) if (value.length > 0) kept.push([key, value.subarray(wasPresent.length)]);
  return kept.sort(([a], [b]) => a.compare(b));
}
