import { limits } from '../base/limits.ts';
import { tooLarge } from '../base/plain.ts';
import { Writer } from '../base/writer.ts';
import type { Rows } from './rows.ts';

interface Write {
  readonly table: number;
  readonly name: string;
  readonly start: number;
  /** -1 deletes the row. */
  readonly end: number;
}

/** About what a record spends on a row besides its name and value. */
const rowOverheadBytes = 16;

/** The bytes and row writes of one turn, held back until it is known to commit. */
export class Staging {
  writer: Writer;
  readonly #writes: Write[] = [];
  #namesBytes = 0;

  /** The writer is borrowed: it is emptied for the next turn, unless `keep` is called. */
  constructor(writer: Writer) {
    this.writer = writer;
    writer.length = 0;
  }

  keep(): void {
    const borrowed = this.writer;
    this.writer = new Writer(borrowed.length + 128);
    this.writer.raw(borrowed.buffer, 0, borrowed.length);
  }

  /** Stages what was written since `start` as a row's value, unless it equals what is `stored`. */
  put(table: number, name: string, start: number, stored: Buffer | undefined): boolean {
    const { buffer, length: end } = this.writer;
    if (stored?.length === end - start && sameBytes(stored, buffer, start)) {
      this.writer.length = start;
      return false;
    }
    this.#add({ table, name, start, end });
    return true;
  }

  delete(table: number, name: string): void {
    this.#add({ table, name, start: 0, end: -1 });
  }

  /** `isLast` says that the batch will not read these rows again. */
  write(rows: Rows, slot: number, isLast: boolean): void {
    const { buffer } = this.writer;
    for (const { table, name, start, end } of this.#writes) {
      if (end < 0) rows.delete(slot, table, name);
      else if (isLast) rows.putLast(slot, table, name, buffer, start, end);
      else rows.put(slot, table, name, buffer, start, end);
    }
  }

  #add(write: Write): void {
    this.#writes.push(write);
    this.#namesBytes += write.name.length + rowOverheadBytes;
    if (this.writer.length + this.#namesBytes > limits.changeBytes) {
      throw tooLarge('what one event changes', limits.changeBytes);
    }
  }
}

function sameBytes(stored: Buffer, buffer: Buffer, start: number): boolean {
  if (stored.length > 64) return stored.compare(buffer, start, start + stored.length) === 0;
  for (let at = stored.length - 1; at >= 0; at--) if (stored[at] !== buffer[start + at]) return false;
  return true;
}
