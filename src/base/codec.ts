import { Packr, REUSE_BUFFER_MODE } from 'msgpackr';
import { SlotmeshError } from './errors.ts';
import { smallBytesMax, unpackSmall } from './small-values.ts';

/** `toJSON` is a field like any other: a table of words may well have it. */
const options = { moreTypes: true, useBigIntExtension: true, copyBuffers: true, useToJSON: false };

/** Writes objects as MessagePack maps: the quickest for one small value, but a Map would come back as an object. */
const flat = new Packr({ ...options, useRecords: false, variableMapSize: true });

/** Writes objects as records, which leaves MessagePack's maps to Map. */
const rich = new Packr({ ...options, useRecords: true });

/** Precedes a value written by `rich`. MessagePack itself never uses this byte. */
export const richMark = 0xc1;

/** The codec's own scratch space: `start` to `end` hold the value until the next call. */
export type Packed = Buffer & { readonly start: number; readonly end: number };

export function pack(value: unknown, holdsMap: boolean): Packed {
  return (holdsMap ? rich : flat).pack(value, REUSE_BUFFER_MODE) as Packed;
}

/** Encodes one of our own messages. Users' values go through `Writer.value`, which checks them. */
export function encode(message: unknown): Buffer {
  const isRich = mayHoldMap(message, 0);
  const packed = pack(message, isRich);
  const bytes = Buffer.allocUnsafe((isRich ? 1 : 0) + packed.end - packed.start);
  bytes[0] = richMark;
  packed.copy(bytes, isRich ? 1 : 0, packed.start, packed.end);
  return bytes;
}

/** Looks only as far as is quick. Records cost a microsecond or two a message, which matters for small ones alone. */
function mayHoldMap(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if (depth > 4 || value instanceof Map || value instanceof Set) return true;
  const items = Array.isArray(value) ? value : Object.values(value);
  return items.length > 16 || items.some((item) => mayHoldMap(item, depth + 1));
}

const range = { start: 0, end: 0 };

/** Reads what `encode` or `Writer.value` wrote. The result shares nothing with the bytes. */
export function decode<T = unknown>(bytes: Buffer, start = 0, end: number = bytes.length): T {
  const small = end - start <= smallBytesMax ? unpackSmall(bytes, start, end) : undefined;
  if (small !== undefined) return small as T;
  const isRich = bytes[start] === richMark;
  range.start = isRich ? start + 1 : start;
  range.end = end;
  try {
    if (range.start < end) return (isRich ? rich : flat).unpack(bytes, range) as T;
  } catch {
    // Reported below, as is an empty value.
  }
  throw new SlotmeshError('BAD_FRAME', 'a value could not be decoded');
}

/** What storing the value and reading it again would give. */
export function copyValue<Value>(value: Value): Value {
  return decode<Value>(encode(value));
}
