import { copyInto } from './bytes.ts';
import { pack, richMark } from './codec.ts';
import type { NodeBuffer } from './node-buffer.ts';
import { checkPlain, tooLarge } from './plain.ts';
import { packSmall, smallRoomBytes } from './small-values.ts';

/** Below this many bytes a loop beats the call into native code. */
const shortBytes = 48;

/** Appends fields to a buffer that grows as needed. `Reader` reads them back. */
export class Writer {
  buffer: NodeBuffer;
  /** Bytes written. Setting it lower takes the later ones back. */
  length = 0;

  constructor(capacity = 256) {
    this.buffer = Buffer.allocUnsafe(capacity);
  }

  u8(value: number): void {
    this.#reserve(1);
    this.buffer[this.length++] = value;
  }

  u16(value: number): void {
    this.#reserve(2);
    this.buffer[this.length++] = value;
    this.buffer[this.length++] = value >>> 8;
  }

  /** A whole number from 0 to 2^53, seven bits to a byte. */
  uint(value: number): void {
    if (value < 0x80 && this.length < this.buffer.length) this.buffer[this.length++] = value;
    else this.#longUint(value);
  }

  #longUint(value: number): void {
    this.#reserve(8);
    const { buffer } = this;
    let rest = value;
    for (; rest > 0x7fffffff; rest = Math.floor(rest / 128)) buffer[this.length++] = (rest % 128) | 0x80;
    for (; rest > 0x7f; rest >>>= 7) buffer[this.length++] = rest | 0x80;
    buffer[this.length++] = rest;
  }

  f64(value: number): void {
    this.#reserve(8);
    this.length = this.buffer.writeDoubleLE(value, this.length);
  }

  /** UTF-8, after its length in bytes. */
  text(value: string): void {
    const count = value.length;
    if (count < shortBytes) {
      this.#reserve(count + 1);
      const { buffer } = this;
      const start = this.length + 1;
      let bits = 0;
      for (let at = 0; at < count; at++) {
        const code = value.charCodeAt(at);
        bits |= code;
        buffer[start + at] = code;
      }
      if (bits < 0x80) {
        buffer[start - 1] = count;
        this.length = start + count;
        return;
      }
    }
    const size = Buffer.byteLength(value);
    this.uint(size);
    this.#reserve(size);
    this.length += this.buffer.write(value, this.length);
  }

  /** Bytes as they are, with no length. */
  raw(source: Uint8Array, start = 0, end: number = source.length): void {
    this.#reserve(end - start);
    copyInto(source, start, end, this.buffer, this.length);
    this.length += end - start;
  }

  /** Bytes, after their length. */
  bytes(source: Uint8Array, start = 0, end: number = source.length): void {
    this.uint(end - start);
    this.raw(source, start, end);
  }

  /** A user's value, checked and encoded, after its length. Returns that length. Writes nothing if it throws. */
  value(value: unknown, what: string, maxBytes: number): number {
    this.#reserve(1 + smallRoomBytes);
    const start = this.length + 1;
    const end = packSmall(value, this.buffer, start);
    if (end < 0 || end - start > maxBytes) return this.#anyValue(value, what, maxBytes);
    this.buffer[start - 1] = end - start;
    this.length = end;
    return end - start;
  }

  #anyValue(value: unknown, what: string, maxBytes: number): number {
    const holdsMap = checkPlain(value, what, maxBytes);
    const packed = pack(value, holdsMap);
    const size = packed.end - packed.start + (holdsMap ? 1 : 0);
    if (size > maxBytes) throw tooLarge(what, maxBytes);
    this.uint(size);
    if (holdsMap) this.u8(richMark);
    this.raw(packed, packed.start, packed.end);
    return size;
  }

  /** What was written, without a copy: valid until `length` is lowered. */
  view(): NodeBuffer {
    return this.buffer.subarray(0, this.length);
  }

  /** A copy of what was written, after which the writer is empty. */
  take(): NodeBuffer {
    const taken = copyOf(this.buffer, 0, this.length);
    this.length = 0;
    return taken;
  }

  #reserve(count: number): void {
    if (this.length + count > this.buffer.length) this.#grow(count);
  }

  #grow(count: number): void {
    const larger = Buffer.allocUnsafe(Math.max(this.length + count, this.buffer.length * 2));
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
  }
}

export function copyOf(source: NodeBuffer, start: number, end: number): NodeBuffer {
  const copy = Buffer.allocUnsafe(end - start);
  copyInto(source, start, end, copy, 0);
  return copy;
}
