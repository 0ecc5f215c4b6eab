import { copyOf } from '../../base/writer.ts';
import type { EntryWriter } from '../../wire/index-entry.ts';
import { SortedEntries } from './sorted-entries.ts';

/** An index that fails for every key must not keep a message for each. */
const failuresMax = 16;

/** No entry of a slot is outside these two. */
export interface Extent {
  readonly least: Buffer;
  readonly most: Buffer;
}

/**
 * One index of one slot: its entries or, once they are evicted, only their extent. It is one object with its entries
 * because a write spends most of its time waiting for each object on its way to come from memory.
 */
export class SlotIndex extends SortedEntries {
  readonly slot: number;
  isEvicted = false;
  /** What its entries took when they were evicted. */
  evictedBytes = 0;
  /** Why keys are left out, by key. */
  failures: Map<string, string> | undefined;
  hasUnlistedFailures = false;
  /** Nothing while it holds its entries, or if there are none. */
  extent: Extent | undefined;

  constructor(slot: number, seed: number, isTimed: boolean) {
    super(seed, isTimed);
    this.slot = slot;
  }

  override set(entry: EntryWriter, lastEventMs: number): void {
    if (!this.isEvicted) super.set(entry, lastEventMs);
    else if (entry.keyStart > 0) this.#widen(copyOf(entry.bytes, 0, entry.length));
  }

  evict(): void {
    if (this.count > 0) for (const rank of [0, this.count - 1]) this.#widen(this.entryAt(rank));
    this.evictedBytes += this.bytes;
    this.clear();
    this.isEvicted = true;
  }

  noteFailure(key: string, cause: string): void {
    this.failures ??= new Map();
    if (this.failures.size < failuresMax || this.failures.has(key)) this.failures.set(key, cause);
    else this.hasUnlistedFailures = true;
  }

  #widen(entry: Buffer): void {
    const { least, most } = this.extent ?? {};
    const isLeast = !least || entry.compare(least) < 0;
    const isMost = !most || entry.compare(most) > 0;
    if (!isLeast && !isMost) return;
    // A small Buffer is a view of a shared one, all of which it would keep alive.
    const kept = Buffer.alloc(entry.length, entry);
    this.extent = { least: isLeast ? kept : least, most: isMost ? kept : most };
  }
}
