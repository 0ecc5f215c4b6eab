// An index entry is a value and then its key, in bytes that sort as they do. No value's bytes start those of another, so
// the key decides only between equal values. Cursors hold these bytes; nothing stores them.
import { shown } from '../app/name.ts';
import { viewOf } from '../base/bytes.ts';
import { limits } from '../base/limits.ts';

const Tag = { end: 0, false: 1, true: 2, number: 3, date: 4, string: 5, array: 6 } as const;

/** Above every tag, and above the first byte of every character. */
export const aboveAll = 0xff;

/** A UTF-16 code unit below this takes one byte, and any other three. */
const narrowEnd = 0x7f;
const wideBytes = 3;
const numberBytes = 9;

/** A key has no more code units than bytes of UTF-8. */
export const entryBytesMax = limits.indexValueBytes + wideBytes * limits.keyBytes;

/** Writes one entry at a time, into a buffer that is used again. */
export class EntryWriter {
  readonly bytes = Buffer.alloc(entryBytesMax + numberBytes);
  readonly view = viewOf(this.bytes);
  /** 0 if the entry has no value. */
  keyStart = 0;
  length = 0;

  /** Starts an entry. Throws a `TypeError` that names the value, if no index can hold it. */
  value(value: unknown): this {
    this.length = 0;
    if (Array.isArray(value)) {
      this.#byte(Tag.array);
      for (let at = 0; at < value.length; at++) this.#scalar(value[at], 'an array with ');
      this.#byte(Tag.end);
    } else if (value !== undefined) this.#scalar(value, '');
    this.#checkLength();
    this.keyStart = this.length;
    return this;
  }

  key(key: string): this {
    this.#text(key, entryBytesMax);
    return this;
  }

  /** The bytes with which the entries of this value start, and for an array those of any longer one too. */
  prefix(value: unknown): Buffer {
    this.value(value);
    return Buffer.from(this.bytes.subarray(0, this.length - (Array.isArray(value) ? 1 : 0)));
  }

  #scalar(value: unknown, within: string): void {
    if (typeof value === 'number' && !Number.isNaN(value)) this.#number(Tag.number, value);
    else if (typeof value === 'boolean') this.#byte(value ? Tag.true : Tag.false);
    else if (value instanceof Date && !Number.isNaN(value.getTime())) this.#number(Tag.date, value.getTime());
    else if (typeof value === 'string') {
      this.#byte(Tag.string);
      this.#text(value, limits.indexValueBytes);
      this.#byte(Tag.end);
    } else {
      const found = typeof value === 'bigint' ? 'a BigInt' : shown(value);
      throw new TypeError(`${within}${found}, where a number, string, boolean or Date belongs`);
    }
    this.#checkLength();
  }

  #checkLength(): void {
    if (this.length > limits.indexValueBytes) throw new TypeError(`a value of over ${limits.indexValueBytes} bytes`);
  }

  #byte(byte: number): void {
    this.bytes[this.length++] = byte;
  }

  /** A float's bits sort as its size does, so the sign is turned over, and all of a negative one. */
  #number(tag: number, value: number): void {
    const { view } = this;
    const at = this.length + 1;
    view.setUint8(at - 1, tag);
    // The sum turns -0 into 0.
    view.setFloat64(at, value + 0);
    const high = view.getInt32(at);
    view.setInt32(at, high ^ ((high >> 31) | (1 << 31)));
    view.setInt32(at + 4, view.getInt32(at + 4) ^ (high >> 31));
    this.length += numberBytes;
  }

  /** By UTF-16 code units, as JavaScript compares strings. It stops once it is past `end`. */
  #text(text: string, end: number): void {
    const { bytes } = this;
    let at = this.length;
    for (let index = 0; index < text.length && at <= end; index++) {
      const code = text.charCodeAt(index);
      if (code < narrowEnd) bytes[at++] = code + 1;
      else {
        bytes[at++] = narrowEnd + 1;
        bytes[at++] = code >> 8;
        bytes[at++] = code;
      }
    }
    this.length = at;
  }
}

/** The key that was written to these bytes. */
export function readKey(view: DataView, start: number, end: number): string {
  let key = '';
  for (let at = start; at < end; ) {
    const first = view.getUint8(at);
    key += String.fromCharCode(first > narrowEnd ? view.getUint16(at + 1) : first - 1);
    at += first > narrowEnd ? wideBytes : 1;
  }
  return key;
}
