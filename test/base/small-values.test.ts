import fc from 'fast-check';
import { pack, unpack } from 'msgpackr';
import { expect, test } from 'vitest';
import { packSmall, smallRoomBytes, unpackSmall } from '../../src/base/small-values.ts';

const seeded = { seed: 1, numRuns: 3000 };
const scalar = fc.oneof(
  fc.double().map((value) => value + 0),
  fc.integer(),
  fc.nat(2 ** 17),
  fc.string({ maxLength: 70, size: 'max' }),
  fc.string({ unit: 'grapheme', maxLength: 3 }),
  fc.constantFrom(null, true, false),
);
const field = fc
  .oneof(fc.constantFrom('n', 'key', 'kay', 'constructor'), fc.string({ maxLength: 40 }))
  .filter((name) => name !== '__proto__');
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 5 },
    scalar,
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(field, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  ),
}));

test('what is written in place is MessagePack that the codec reads as the same value, and stays within its room', () => {
  let written = 0;
  const property = fc.property(value, (given) => {
    const buffer = Buffer.alloc(1 + smallRoomBytes + 64, 0xee);
    const end = packSmall(given, buffer, 1);
    expect([buffer[0], ...buffer.subarray(1 + smallRoomBytes)].every((byte) => byte === 0xee)).toBe(true);
    if (end < 0) return;
    written++;
    expect(unpack(buffer.subarray(1, end))).toEqual(given);
    expect([given, undefined]).toContainEqual(unpackSmall(buffer, 1, end));
  });
  fc.assert(property, seeded);
  expect(written).toBeGreaterThan(1000);
});

test('bytes are either read as the codec reads them, or left to it', () => {
  const bytes = fc.oneof(
    fc.uint8Array({ maxLength: 6 }),
    value.map((given) => pack(given).subarray(0, 127)),
  );
  const property = fc.property(bytes, (given) => {
    const small = unpackSmall(Buffer.from([...given, 1, 1, 1, 1]), 0, given.length);
    if (small !== undefined) expect(small).toEqual(unpack(given));
  });
  fc.assert(property, seeded);
});

test('a field named __proto__, an inherited field and a class instance are left to the checks', () => {
  const unfit = [JSON.parse('{"__proto__":1}'), Object.create({ a: 1 }), new (class extends Array {})(), new Date()];
  expect(unfit.map((given) => packSmall(given, Buffer.alloc(300), 0))).toEqual([-1, -1, -1, -1]);
  const bytes = Buffer.from([0x81, 0xa9, ...Buffer.from('__proto__'), 0x80]);
  expect(unpackSmall(bytes, 0, bytes.length)).toBeUndefined();
});
