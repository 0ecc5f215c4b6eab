import fc from 'fast-check';
import { expect, test } from 'vitest';
import xxhash from 'xxhash-wasm';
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

test('any bytes, seed and text give what the library of 0.1.0 gave, so stored keys stay in their slots', async () => {
  const { h32, h32Raw } = await xxhash();
  const sized = { maxLength: 2000, size: 'max' } as const;
  const texts = fc.oneof(
    fc.string({ maxLength: 70, size: 'max' }),
    fc.string({ unit: 'binary', ...sized }),
    fc.string({ unit: fc.constantFrom('a', '\ud83d', '\udd11'), maxLength: 30, size: 'max' }),
  );
  const property = fc.property(fc.uint8Array(sized), fc.maxSafeNat(), texts, (bytes, seed, text) => {
    expect([hashBytes(bytes, seed >>> 0), hashText(text)]).toEqual([h32Raw(bytes, seed >>> 0), h32(text)]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
