import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hashBytes, hashText, slotOf } from '../../src/base/hash.ts';

test.each([
  ['', 0x02cc5d05],
  ['a', 0x550d7456],
  ['abc', 0x32d153ff],
  ['Nobody inspects the spammish repetition', 0xe2293b2f],
])('%j has its published xxHash32', (text, hash) => {
  expect([hashText(text), hashBytes(Buffer.from(text)), slotOf(text, 1000)]).toEqual([hash, hash, hash % 1000]);
});

test('text is hashed as UTF-8, at any length', () => {
  for (const text of ['é', '键🔑', '键'.repeat(100_000)]) expect(hashText(text)).toBe(hashBytes(Buffer.from(text)));
});

test('a text of any length and script has the hash of its UTF-8 bytes', () => {
  const text = fc.oneof(fc.string({ maxLength: 20 }), fc.string({ unit: 'grapheme', maxLength: 8 }));
  const property = fc.property(text, (given) => hashText(given) === hashBytes(Buffer.from(given)));
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
