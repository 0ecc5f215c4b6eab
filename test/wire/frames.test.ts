import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Bug, SlotmeshError } from '../../src/base/errors.ts';
import { limits } from '../../src/base/limits.ts';
import { FrameReader, framed } from '../../src/wire/frames.ts';

const bytesOf = (parts: Uint8Array[]) => Buffer.concat([framed(parts)].flat());
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function feed(reader: FrameReader, stream: Buffer, sizes: number[]) {
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    const end = at + sizes[turn % sizes.length]!;
    reader.push(stream.subarray(at, end));
    at = end;
  }
}

function header(size: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(size);
  return bytes;
}

test('frames come out as they went in, wherever the stream is cut', () => {
  const property = fc.property(fc.array(fc.array(fc.uint8Array(), { maxLength: 4 })), cuts, (sent, sizes) => {
    const frames: Buffer[] = [];
    const reader = new FrameReader((frame) => frames.push(frame));
    feed(reader, Buffer.concat(sent.map(bytesOf)), sizes);
    expect(frames).toEqual(sent.map((parts) => Buffer.concat(parts)));
    expect(reader.isMidFrame).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('arbitrary bytes give the same frames and the same refusal in pieces as whole', () => {
  const outcome = (stream: Buffer, sizes: number[]) => {
    const seen: string[] = [];
    try {
      feed(new FrameReader((frame) => seen.push(frame.toString('hex'))), stream, sizes);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      seen.push(error.code);
    }
    return seen;
  };
  // Mostly zeros, or nearly every first header would be refused.
  const noise = fc.array(fc.constantFrom(0, 0, 0, 0, 0, 0, 1, 3, 255), { maxLength: 80, size: 'max' });
  const property = fc.property(noise, cuts, (bytes, sizes) => {
    expect(outcome(Buffer.from(bytes), sizes)).toEqual(outcome(Buffer.from(bytes), [80]));
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test('a frame over the limit is refused from its header alone, and never sent', () => {
  new FrameReader(() => {}).push(header(limits.frameBytes));
  expect(() => new FrameReader(() => {}).push(header(limits.frameBytes + 1))).toThrow(/over the limit/);
  expect(() => framed([Buffer.allocUnsafe(limits.frameBytes), Buffer.alloc(1)])).toThrow(Bug);
});

test('a frame within one chunk is not copied', () => {
  const chunk = bytesOf([Buffer.from('abc')]);
  const frames: Buffer[] = [];
  new FrameReader((frame) => frames.push(frame)).push(chunk);
  chunk.write('xyz', 4);
  expect(`${frames}`).toBe('xyz');
});

test('the largest frame arrives whole from 65,536 pieces', () => {
  const frames: Buffer[] = [];
  const sent = Buffer.alloc(limits.frameBytes, 'seven b');
  const reader = new FrameReader((frame) => frames.push(frame));
  reader.push(header(sent.length));
  feed(reader, sent, [1024]);
  expect(frames.map((frame) => frame.equals(sent))).toEqual([true]);
});

test('small parts become one write, and large ones are not copied', () => {
  expect(framed([Buffer.from('a'), Buffer.from('bc')])).toEqual(Buffer.from([3, 0, 0, 0, 97, 98, 99]));
  const large = Buffer.alloc(100_000);
  expect((framed([large]) as Uint8Array[])[1]).toBe(large);
});
