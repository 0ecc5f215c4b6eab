import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode, encode } from '../../src/base/codec.ts';
import { SlotmeshError } from '../../src/base/errors.ts';
import { Reader } from '../../src/base/reader.ts';
import { Writer } from '../../src/base/writer.ts';

const seeded = { seed: 1, numRuns: 300 };
const text = fc.oneof(fc.string({ maxLength: 70, size: 'max' }), fc.string({ unit: 'binary', maxLength: 70 }));
const field = text.filter((name) => name !== '__proto__');
/** MessagePack writes -0 as the integer 0, which `===` does not tell from it. */
const number = fc.oneof(fc.double(), fc.maxSafeInteger(), fc.integer()).map((value) => value + 0);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, number, fc.constantFrom(null, undefined, true, false), fc.bigInt(), fc.date(), fc.uint8Array()),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(field, tie('value'), { maxKeys: 4, noNullPrototype: true }),
    fc.array(fc.tuple(fc.oneof(text, number), tie('value')), { maxLength: 3 }).map((pairs) => new Map(pairs)),
    fc.array(tie('value'), { maxLength: 3 }).map((items) => new Set(items)),
  ),
}));

test('fields named like the methods of an object are kept as data', () => {
  const words = { constructor: 1, toJSON: 2, hasOwnProperty: 3, padding: 'x'.repeat(200) };
  expect(Object.entries(through(words) as object)).toEqual(Object.entries(words));
});

function through(given: unknown, what = 'payload', maxBytes = 1 << 20) {
  const writer = new Writer(1);
  writer.value(given, what, maxBytes);
  return new Reader(writer.take()).value();
}
const failing = (code: string) => expect.objectContaining({ code });

test('a value comes back as it went in', () => {
  fc.assert(
    fc.property(value, (given) => {
      expect(through(given)).toEqual(given);
      expect(decode(encode(given))).toEqual(given);
    }),
    seeded,
  );
});

test('fields come back in order, and any shorter frame is refused', () => {
  const fields = fc.tuple(
    fc.nat(255),
    fc.nat(65_535),
    fc.maxSafeNat(),
    fc.double(),
    text,
    fc.uint8Array({ maxLength: 99, size: 'max' }),
  );
  const read = (from: Reader) => [
    from.u8(),
    from.u16(),
    from.uint(),
    from.f64(),
    from.text(),
    Uint8Array.from(from.bytes()),
  ];
  fc.assert(
    fc.property(fields, fc.nat(), (given, cut) => {
      const writer = new Writer(1);
      writer.u8(given[0]);
      writer.u16(given[1]);
      writer.uint(given[2]);
      writer.f64(given[3]);
      writer.text(given[4]);
      writer.bytes(given[5]);
      const frame = writer.take();
      const reader = new Reader(frame);
      expect([read(reader), reader.done]).toEqual([given, true]);
      expect(() => read(new Reader(frame, 0, cut % frame.length))).toThrow(failing('BAD_FRAME'));
    }),
    seeded,
  );
});

test('a likely text is returned only where it is the text', () => {
  for (const given of ['word', 'ward', 'wörd', 'é', '']) {
    const writer = new Writer();
    writer.text(given);
    for (const likely of ['word', 'Ã©']) expect(new Reader(writer.view()).text(likely)).toBe(given);
  }
});

test('a number that never ends is refused', () => {
  expect(() => new Reader(Buffer.alloc(20, 0xff)).uint()).toThrow(failing('BAD_FRAME'));
});

test('a value that is cut short is refused, even with its rest lying behind it', () => {
  fc.assert(
    fc.property(value, fc.nat(), (given, cut) => {
      const bytes = encode(given);
      expect(() => decode(bytes, 0, cut % bytes.length)).toThrow(failing('BAD_FRAME'));
    }),
    seeded,
  );
});

test('random bytes give a value or an error of ours, and do not disturb the next value', () => {
  const next = { list: [{ a: 1 }, { a: 2 }], map: new Map([[1, { b: 2 }]]) };
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 24 }), fc.boolean(), (bytes, isRich) => {
      try {
        decode(Buffer.from(isRich ? [0xc1, ...bytes] : bytes));
      } catch (error) {
        expect(error).toBeInstanceOf(SlotmeshError);
      }
      expect(through(next)).toEqual(next);
    }),
    seeded,
  );
});

test('decoded bytes share nothing with the frame', () => {
  const frame = encode({ bytes: Buffer.from('abc') });
  const { bytes } = decode<{ bytes: Buffer }>(frame);
  frame.fill(0);
  expect(Buffer.from(bytes).toString()).toBe('abc');
});

const cycle: unknown[] = [];
cycle.push(cycle);

test.each([
  [{ a: [1, () => 1] }, /payload\.a\[1\] must be plain data.*function/],
  [{ at: new URL('file:///') }, /payload\.at .*URL/],
  [new Set([Symbol()]), /symbol/],
  [new Float64Array(1), /Float64Array/],
  ['\ud800', /surrogate/],
  [JSON.parse('{"__proto__":1}'), /use a Map/],
  [{ cycle }, /refers to itself/],
])('what the codec would change is refused by name (%#)', (given, message) => {
  expect(() => through(given)).toThrow(message);
  expect(() => through(given)).toThrow(failing('INVALID_VALUE'));
});

test('an object without a prototype passes as a payload and not as a state', () => {
  expect(through(Object.create(null))).toEqual({});
  expect(() => through(Object.create(null), 'state')).toThrow(failing('INVALID_VALUE'));
});

test('too large a value is refused, and nothing is written', () => {
  const writer = new Writer();
  for (const given of ['x'.repeat(101), '键'.repeat(40), new Array(1e6), new Uint8Array(200)]) {
    expect(() => writer.value(given, 'payload', 100)).toThrow(failing('TOO_LARGE'));
  }
  expect(writer.length).toBe(0);
});
