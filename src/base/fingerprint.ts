import { hashBytes, hashText } from './hash.ts';

/**
 * 32 bits that tell a decoded payload from another. The order of fields, or within a Map or Set, does not count, nor
 * does a field that is `undefined`. A Date, a BigInt and bytes equal the text that stands for them in JSON. It is
 * stored, and catches mistakes, not forgeries.
 */
export function fingerprintOf(value: unknown): number {
  return hashOf(value) >>> 0;
}

const Seed = { number: 1, text: 2, word: 3, array: 4, object: 5, set: 6, map: 7 } as const;

const float = new Float64Array(1);
const floatBytes = new Uint8Array(float.buffer);

function hashOf(value: unknown): number {
  if (typeof value === 'string' || typeof value === 'bigint') return mix(Seed.text, hashText(String(value)));
  if (typeof value === 'number') return mix(Seed.number, (value | 0) === value ? value : hashFloat(value));
  if (typeof value !== 'object' || value === null) return mix(Seed.word, hashText(String(value ?? null)));
  if (Array.isArray(value)) return value.reduce<number>((hash, item) => mix(hash, hashOf(item)), Seed.array);
  if (value instanceof Date) return hashOf(value.toJSON());
  if (value instanceof Uint8Array) return hashOf(Buffer.from(value).toString('base64'));
  // A sum is the same in any order, so nothing has to be sorted.
  let sum = 0;
  if (value instanceof Set || value instanceof Map) {
    for (const item of value) sum = (sum + hashOf(item)) | 0;
    return mix(value instanceof Set ? Seed.set : Seed.map, sum);
  }
  for (const field in value) {
    const item = (value as Record<string, unknown>)[field];
    if (item !== undefined) sum = (sum + mix(hashText(field), hashOf(item))) | 0;
  }
  return mix(Seed.object, sum);
}

function hashFloat(value: number): number {
  float[0] = Number.isNaN(value) ? Number.NaN : value;
  return hashBytes(floatBytes);
}

/** For a given `hash`, no two values of `next` give the same result. */
function mix(hash: number, next: number): number {
  let mixed = (Math.imul(hash, 0x9e3779b1) + next) | 0;
  mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}
