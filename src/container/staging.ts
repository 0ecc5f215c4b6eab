import { limits } from '../base/limits.ts';
import { tooLarge } from '../base/plain.ts';
import { Writer } from '../base/writer.ts';
import { type Rows, Table } from './rows.ts';

interface Write {
  readonly table: number;
  readonly name: string;
  /** For a state, the rest of its name. */
  readonly key: string | undefined;
  readonly start: number;
  /** -1 deletes the row. */
  readonly end: number;
  readonly earlier: Write | undefined;
}

/** About what a record spends on a row besides its name and value. */
const rowOverheadBytes = 16;
/** Up to this many bytes a loop beats the call into native code. */
const shortBytes = 64;

/** The bytes and row writes of one turn, held back until it is known to commit. */
export class Staging {
  writer: Writer;
  /** No row is written twice in a turn, so their order does not matter. */
  #latest: Write | undefined;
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
      for (let back = 1; back <= length - start; back++)
        if (stored[storedEnd - back] !== buffer[length - back]) return false;
    }
    this.writer.length = start;
    return true;
  }

  /** Stages what was written since `start` as a row's value. */
  put(table: number, name: string, start: number): void {
    this.#add(table, name, undefined, start, this.writer.length);
  }

  putState(prefix: string, key: string, start: number): void {
    this.#add(Table.state, prefix, key, start, this.writer.length);
  }

  delete(table: number, name: string): void {
    this.#add(table, name, undefined, 0, -1);
  }

  /** `isLast` says that the batch will not read these rows again. */
  write(rows: Rows, slot: number, isLast: boolean): void {
    const { buffer } = this.writer;
    for (let write = this.#latest; write; write = write.earlier) {
      const { table, name, key, start, end } = write;
      if (end < 0) rows.delete(slot, table, name);
      else if (!isLast) rows.put(slot, table, name + (key ?? ''), buffer, start, end);
      else if (key === undefined) rows.putLast(slot, table, name, buffer, start, end);
      else rows.putLastState(slot, name, key, buffer, start, end);
    }
  }

  #add(table: number, name: string, key: string | undefined, start: number, end: number): void {
    this.#latest = { table, name, key, start, end, earlier: this.#latest };
    this.#namesBytes += name.length + rowOverheadBytes;
    if (this.writer.length + this.#namesBytes > limits.changeBytes) {
      throw tooLarge('what one event changes', limits.changeBytes);
    }
  }
}
