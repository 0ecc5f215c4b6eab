import { limits } from '../../base/limits.ts';
import { tooLarge } from '../../base/plain.ts';
import { Writer } from '../../base/writer.ts';
import type { Batch } from '../batch.ts';
import { Table } from '../tables/rows.ts';

class Write {
  table = 0;
  name = '';
  /** For a state, whose `name` is that of its unit. */
  key: string | undefined = undefined;
  start = 0;
  /** -1 deletes the row. */
  end = 0;
  /** For a state: whether its indexes are known to stay as they are. */
  keepsIndexes = false;
}

/** About what a record spends on a row besides its name and value. */
const rowOverheadBytes = 16;
/** Up to this many bytes a loop beats the call into native code. */
const shortBytes = 64;
/** Room for a small state and a reply, so that most writers never grow. */
const firstBytes = 384;
/** A writer that has grown past this is not used again. */
const keptBytesMax = 512 * 1024;
const keptWritesMax = 64;

/** The bytes and row writes of one turn, held back until it is known to commit. */
export class Staging {
  writer = new Writer(firstBytes);
  /** The first `#count` are staged. The others wait to be used again. */
  readonly #writes: Write[] = [];
  #count = 0;
  #namesBytes = 0;

  get bytes(): number {
    return this.writer.length + this.#namesBytes;
  }

  clear(): void {
    if (this.writer.buffer.length > keptBytesMax) this.writer = new Writer(firstBytes);
    this.writer.length = 0;
    if (this.#count > keptWritesMax) this.#writes.length = keptWritesMax;
    this.#count = 0;
    this.#namesBytes = 0;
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

  putState(unit: string, key: string, start: number, keepsIndexes: boolean): void {
    this.#add(Table.state, unit, key, start, this.writer.length);
    this.#writes[this.#count - 1]!.keepsIndexes = keepsIndexes;
  }

  delete(table: number, name: string): void {
    this.#add(table, name, undefined, 0, -1);
  }

  write(batch: Batch, slot: number): void {
    const { buffer } = this.writer;
    for (let index = 0; index < this.#count; index++) {
      const { table, name, key, start, end, keepsIndexes } = this.#writes[index]!;
      if (end < 0) batch.delete(slot, table, name);
      else if (key === undefined) batch.put(slot, table, name, buffer, start, end);
      else batch.putState(slot, name, key, buffer, start, end, keepsIndexes);
    }
  }

  #add(table: number, name: string, key: string | undefined, start: number, end: number): void {
    if (this.#count === this.#writes.length) this.#writes.push(new Write());
    const write = this.#writes[this.#count++]!;
    write.table = table;
    write.name = name;
    write.key = key;
    write.start = start;
    write.end = end;
    this.#namesBytes += name.length + rowOverheadBytes;
    if (this.bytes > limits.changeBytes) {
      throw tooLarge('what one event changes', limits.changeBytes);
    }
  }
}
