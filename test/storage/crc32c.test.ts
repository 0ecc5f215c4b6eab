import { expect, test } from 'vitest';
import { seededRandom } from '../../src/base/random.ts';
import { crc32c } from '../../src/storage/store/crc32c.ts';

function bitByBit(bytes: Uint8Array): number {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc;
}

test("the checksum of the nine digits is the standard's", () => {
  expect(crc32c(Buffer.from('123456789'), 0, 9) >>> 0).toBe(0xe3069283);
});

test('short and long runs at any offset, whole or in two parts, agree with a naive checksum', () => {
  const random = seededRandom(1);
  const bytes = Uint8Array.from({ length: 1300 }, () => random() * 256).subarray(3);
  for (let length = 0; length < 1200; length++) {
    const [start, end] = [length % 7, (length % 7) + length];
    const middle = start + Math.floor(random() * length);
    const expected = bitByBit(bytes.subarray(start, end));
    expect(crc32c(bytes, start, end)).toBe(expected);
    expect(crc32c(bytes, middle, end, crc32c(bytes, start, middle))).toBe(expected);
  }
});
