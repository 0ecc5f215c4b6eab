import { decode } from './codec.ts';
import { SlotmeshError } from './errors.ts';
import type { NodeBuffer } from './node-buffer.ts';

/** Reads what a `Writer` wrote. Reading past the end throws `BAD_FRAME`. */
export class Reader {
  buffer: NodeBuffer;
  at: number;
  end: number;

  constructor(buffer: NodeBuffer, at = 0, end: number = buffer.length) {
    this.buffer = buffer;
    this.at = at;
    this.end = end;
  }

  get done(): boolean {
    return this.at >= this.end;
  }

  /** Points this reader at other bytes, so that a hot loop needs only one. */
  over(buffer: NodeBuffer, at: number, end: number): this {
    this.buffer = buffer;
    this.at = at;
    this.end = end;
    return this;
  }

  /** Passes over bytes and returns where they start. */
  skip(count: number): number {
    const start = this.at;
    if (count > this.end - start) pastEnd();
    this.at = start + count;
    return start;
  }

  u8(): number {
    if (this.at >= this.end) pastEnd();
    return this.buffer[this.at++]!;
  }

  u16(): number {
    const start = this.skip(2);
    return this.buffer[start]! | (this.buffer[start + 1]! << 8);
  }

  uint(): number {
    const byte = this.u8();
    return byte < 0x80 ? byte : this.#longUint(byte);
  }

  #longUint(first: number): number {
    let value = first & 0x7f;
    for (let scale = 128, byte = first; byte > 0x7f; scale *= 128) {
      if (scale > 2 ** 49) throw new SlotmeshError('BAD_FRAME', 'a number is too long');
      byte = this.u8();
      value += (byte & 0x7f) * scale;
    }
    // It would be rounded, and might then be written in more bytes than can be read again.
    if (value > Number.MAX_SAFE_INTEGER) throw new SlotmeshError('BAD_FRAME', 'a number is too large');
    return value;
  }

  f64(): number {
    return this.buffer.readDoubleLE(this.skip(8));
  }

  /**
   * Reads a text. Where it equals `likely`, an ASCII text, that string is returned and none is made. Without that, the
   * counter costs at least a sixth more CPU.
   */
  text(likely = ''): string {
    const size = this.uint();
    const start = this.skip(size);
    if (size === likely.length) {
      let same = 0;
      while (
        same < size &&
        this.buffer[start + same]! < 0x80 &&
        this.buffer[start + same] === likely.charCodeAt(same)
      ) {
        same++;
      }
      if (same === size) return likely;
    }
    return this.buffer.toString('utf8', start, this.at);
  }

  /** A view, not a copy. */
  bytes(): NodeBuffer {
    return this.buffer.subarray(this.skip(this.uint()), this.at);
  }

  value<T = unknown>(): T {
    return decode<T>(this.buffer, this.skip(this.uint()), this.at);
  }
}

function pastEnd(): never {
  throw new SlotmeshError('BAD_FRAME', 'a field runs past the end of its frame');
}
