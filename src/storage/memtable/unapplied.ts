import { RowCursor, tableOfPartition } from '../log/record.ts';

/**
 * Other owners' rows that are not in the memtable yet. Nobody reads a backup's rows until it takes over, and entering
 * many at once finds their partitions in the processor's cache, where entering each record's would not.
 */
export class Unapplied {
  readonly #bytesMax: number;
  /** The rows are copied, since records that waited here would outlive the collector's cheap passes. */
  #rows: Buffer | undefined;
  #length = 0;
  /** By slot: whether it may have rows here. */
  readonly #holds = new Uint8Array(2 ** 16);
  #slots: number[] = [];

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  holds(slot: number): boolean {
    return this.#length > 0 && this.#holds[slot] === 1;
  }

  /** False if there is no room. `slots` has two bytes for each slot that the rows may belong to. */
  add(rows: Buffer, slots: Buffer): boolean {
    if (this.#length + rows.length > this.#bytesMax) return false;
    this.#rows ??= Buffer.allocUnsafeSlow(this.#bytesMax);
    this.#rows.set(rows, this.#length);
    this.#length += rows.length;
    for (let at = 0; at < slots.length; at += 2) {
      const slot = slots[at]! | (slots[at + 1]! << 8);
      if (this.#holds[slot] === 0) this.#slots.push(slot);
      this.#holds[slot] = 1;
    }
    return true;
  }

  /** The rows are valid until the next `add`. `table` is that of the first, which most others are likely to share. */
  take(): { rows: RowCursor; slots: readonly number[]; table: number } | undefined {
    if (this.#length === 0) return undefined;
    const rows = new RowCursor(this.#rows!, 0, this.#length);
    rows.next();
    const taken = { table: tableOfPartition(rows.partition), rows: rows.over(0, this.#length), slots: this.#slots };
    this.#holds.fill(0);
    this.#slots = [];
    this.#length = 0;
    return taken;
  }
}
