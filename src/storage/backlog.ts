import type { RowCursor } from './record.ts';

/** A few milliseconds of work. */
const bytesMax = 2 * 1024 * 1024;

/**
 * Other owners' rows that are not in the memtable yet. Nobody reads a backup's rows until it takes over, and entering
 * many at once finds the memtable in the processor's cache, where entering each record's would not.
 */
export class Backlog {
  #cursors: RowCursor[] = [];
  #bytes = 0;
  /** By slot: whether it may have rows here. */
  readonly #holds = new Uint8Array(2 ** 16);

  get isFull(): boolean {
    return this.#bytes >= bytesMax;
  }

  holds(slot: number): boolean {
    return this.#holds[slot] === 1;
  }

  /** `slots` has two bytes for each slot that the rows may belong to. */
  add(rows: RowCursor, slots: Buffer): void {
    this.#cursors.push(rows);
    this.#bytes += rows.bytes.length;
    for (let at = 0; at < slots.length; at += 2) this.#holds[slots[at]! | (slots[at + 1]! << 8)] = 1;
  }

  holdsAny(slots: Buffer): boolean {
    for (let at = 0; at < slots.length; at += 2) if (this.holds(slots[at]! | (slots[at + 1]! << 8))) return true;
    return false;
  }

  take(): readonly RowCursor[] {
    const cursors = this.#cursors;
    if (cursors.length > 0) this.#holds.fill(0);
    this.#cursors = [];
    this.#bytes = 0;
    return cursors;
  }
}
