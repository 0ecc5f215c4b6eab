// Most payloads, states and replies are a few numbers and short texts. For those, a call into the codec costs more
// than the encoding itself, so they are written and read here, as the same MessagePack. All else is left to the codec.
// Without this, the counter costs a node at least half as much CPU again.

import { copyInto } from './bytes.ts';

/** Small enough for a length of one byte. */
export const smallBytesMax = 127;
/** The room that `packSmall` needs: it looks at the limit between items, and one item may go this far past it. */
export const smallRoomBytes = smallBytesMax + 2 * (2 + 63) + 16;

const { hasOwnProperty: isOwn } = Object.prototype;

const depthMax = 4;
const shortTextMax = 31;
const textLengthMax = 63;
const itemsMax = 15;

const Tag = {
  map: 0x80,
  array: 0x90,
  text: 0xa0,
  nil: 0xc0,
  false: 0xc2,
  true: 0xc3,
  bytes: 0xc4,
  f64: 0xcb,
  longText: 0xd9,
} as const;
const Whole = { u8: 0xcc, u16: 0xcd, u32: 0xce } as const;

/** Writes the value at `start` and returns where it ends, or -1 if it is not small and plain. */
export function packSmall(value: unknown, buffer: Buffer, start: number): number {
  const end = packItem(value, buffer, start, start + smallBytesMax, 0);
  return end > start + smallBytesMax ? -1 : end;
}

function packItem(value: unknown, buffer: Buffer, at: number, limit: number, depth: number): number {
  if (typeof value === 'number') return packNumber(value, buffer, at);
  if (typeof value === 'string') return packText(value, buffer, at);
  if (typeof value === 'object' && value !== null)
    return depth < depthMax ? packObject(value, buffer, at, limit, depth + 1) : -1;
  if (value !== null && typeof value !== 'boolean') return -1;
  buffer[at] = value === null ? Tag.nil : value ? Tag.true : Tag.false;
  return at + 1;
}

function packNumber(value: number, buffer: Buffer, at: number): number {
  if (value >>> 0 !== value) {
    buffer[at] = Tag.f64;
    return buffer.writeDoubleBE(value, at + 1);
  }
  if (value < 0x80) {
    buffer[at] = value;
    return at + 1;
  }
  const size = value < 0x100 ? 1 : value < 0x10000 ? 2 : 4;
  buffer[at] = size === 1 ? Whole.u8 : size === 2 ? Whole.u16 : Whole.u32;
  for (let index = size, rest = value; index > 0; index--, rest >>>= 8) buffer[at + index] = rest;
  return at + 1 + size;
}

function packText(text: string, buffer: Buffer, start: number): number {
  const { length } = text;
  if (length > textLengthMax) return -1;
  const at = length > shortTextMax ? start + 1 : start;
  let bits = 0;
  for (let index = 0; index < length; index++) {
    const code = text.charCodeAt(index);
    bits |= code;
    buffer[at + 1 + index] = code;
  }
  buffer[start] = Tag.longText;
  buffer[at] = length > shortTextMax ? length : Tag.text | length;
  return bits < 0x80 ? at + 1 + length : -1;
}

function packBytes(bytes: Buffer, buffer: Buffer, at: number): number {
  if (bytes.length > textLengthMax) return -1;
  buffer[at] = Tag.bytes;
  buffer[at + 1] = bytes.length;
  copyInto(bytes, 0, bytes.length, buffer, at + 2);
  return at + 2 + bytes.length;
}

function packObject(value: object, buffer: Buffer, start: number, limit: number, depth: number): number {
  let at = start + 1;
  let count = 0;
  // Asking for the prototype itself is a call into the runtime, which costs as much as the rest.
  if (value.constructor === Object) {
    for (const field in value) {
      if (at > limit || ++count > itemsMax || field === '__proto__' || !isOwn.call(value, field)) return -1;
      at = packText(field, buffer, at);
      if (at >= 0) at = packItem((value as Record<string, unknown>)[field], buffer, at, limit, depth);
      if (at < 0) return -1;
    }
    buffer[start] = Tag.map | count;
    return at;
  }
  if (value.constructor === Buffer) return packBytes(value as Buffer, buffer, start);
  const items = value as unknown[];
  if (!Array.isArray(items) || items.constructor !== Array || items.length > itemsMax) return -1;
  for (; count < items.length && at >= 0; count++)
    at = at > limit ? -1 : packItem(items[count], buffer, at, limit, depth);
  buffer[start] = Tag.array | count;
  return at;
}

/** Where `unpackSmall` has got to. Past the value's end once it has met something that it leaves to the codec. */
let cursor = 0;
const givenUp = 2 ** 30 - 1024;

/** Field names by a hash of their bytes. A name that has been a field before is much quicker to use as one again. */
const fieldNames: string[] = new Array(256).fill('');

/** The value, or `undefined` if it is not one that `packSmall` could have written. */
export function unpackSmall(bytes: Buffer, start: number, end: number): unknown {
  cursor = start;
  const value = unpackItem(bytes, end, 0);
  return cursor === end ? value : undefined;
}

function unpackItem(bytes: Buffer, end: number, depth: number): unknown {
  if (cursor >= end) return giveUp();
  const tag = bytes[cursor++]!;
  if (tag < Tag.map) return tag;
  if (tag < Tag.text) return depth < depthMax ? unpackObject(tag, bytes, end, depth + 1) : giveUp();
  if (tag < Tag.nil) return unpackText(tag - Tag.text, bytes, end);
  if (tag === Tag.longText && cursor < end) return unpackText(bytes[cursor++]!, bytes, end);
  if (tag === Tag.bytes && cursor < end) return unpackBytes(bytes[cursor++]!, bytes, end);
  if (tag >= Whole.u8 && tag <= Whole.u32) {
    let value = 0;
    for (let left = 1 << (tag - Whole.u8); left > 0; left--) value = value * 256 + bytes[cursor++]!;
    return value;
  }
  if (tag === Tag.f64 && cursor + 8 <= end) {
    cursor += 8;
    return bytes.readDoubleBE(cursor - 8);
  }
  return tag === Tag.nil ? null : tag === Tag.true || tag === Tag.false ? tag === Tag.true : giveUp();
}

function unpackObject(tag: number, bytes: Buffer, end: number, depth: number): unknown {
  if (tag >= Tag.array) {
    const items: unknown[] = [];
    for (let left = tag - Tag.array; left > 0; left--) items.push(unpackItem(bytes, end, depth));
    return items;
  }
  const object: Record<string, unknown> = {};
  for (let left = tag - Tag.map; left > 0; left--) {
    const field = unpackField(bytes, end);
    if (field === undefined) return giveUp();
    object[field] = unpackItem(bytes, end, depth);
  }
  return object;
}

function unpackField(bytes: Buffer, end: number): string | undefined {
  const length = cursor < end ? bytes[cursor++]! - Tag.text : -1;
  if (length < 1 || length > shortTextMax || cursor + length > end) return undefined;
  const place = (bytes[cursor]! * 31 + bytes[cursor + length - 1]! * 7 + length * 17) & 0xff;
  const known = fieldNames[place]!;
  let same = 0;
  if (known.length === length) while (same < length && known.charCodeAt(same) === bytes[cursor + same]) same++;
  if (same === length) {
    cursor += length;
    return known;
  }
  const field = unpackText(length, bytes, end);
  if (field === undefined || field === '__proto__') return undefined;
  fieldNames[place] = Object.keys({ [field]: 0 })[0]!;
  return field;
}

/** By length: `fromCharCode` makes a short text several times faster than a decoder does, given exactly its codes. */
const codes = Array.from({ length: textLengthMax + 1 }, (_, length) => Array.from({ length }, () => 0));

function unpackText(length: number, bytes: Buffer, end: number): string | undefined {
  if (length > textLengthMax || cursor + length > end) return giveUp();
  const list = codes[length]!;
  const start = cursor;
  let bits = 0;
  for (let index = 0; index < length; index++) {
    const code = bytes[start + index]!;
    bits |= code;
    list[index] = code;
  }
  cursor = start + length;
  return bits < 0x80 ? String.fromCharCode.apply(undefined, list) : giveUp();
}

function unpackBytes(length: number, bytes: Buffer, end: number): Buffer | undefined {
  if (cursor + length > end) return giveUp();
  // With memory of its own, as the codec's have.
  const copy = Buffer.alloc(length);
  copyInto(bytes, cursor, cursor + length, copy, 0);
  cursor += length;
  return copy;
}

function giveUp(): undefined {
  cursor = givenUp;
  return undefined;
}
