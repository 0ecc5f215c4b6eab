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
/** Up to this many bytes a loop beats the call into native code. */
const shortBytes = 64;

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

  /** Takes back what was written since `start`, if it equals the stored bytes. */
  dropIfSame(start: number, stored: Buffer, storedStart: number, storedEnd: number): boolean {
    const { buffer, length } = this.writer;
    if (length - start !== storedEnd - storedStart) return false;
    if (length - start > shortBytes) {
      if (stored.compare(buffer, start, length, storedStart, storedEnd) !== 0) return false;
    } else {
      for (let back = 1; back <= length - start; back++) if (stored[storedEnd - back] !== buffer[length - back]) return false;
    }
    this.writer.length = start;
    return true;
  }

  /** Stages what was written since `start` as a row's value. */
  put(table: number, name: string, start: number): void {
    this.#add({ table, name, start, end: this.writer.length });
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
