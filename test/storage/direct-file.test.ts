import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { syncFile } from '../../src/storage/disk.ts';
import { fileDisk } from '../../src/storage/file-disk.ts';

test('a log file holds what was appended, whatever the sizes and however far zeros were laid ahead', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'slotmesh-log-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const disk = fileDisk(folder);
  const size = fc.oneof(fc.integer({ min: 1, max: 9000 }), fc.constantFrom(4095, 4096, 4097, 2 ** 20, 2 ** 21 + 1));
  const group = fc.record({
    sizes: fc.array(size, { minLength: 1, maxLength: 3 }),
    zeros: fc.constantFrom(0, 100, 20_000),
  });
  let files = 0;
  const property = fc.asyncProperty(fc.array(group, { minLength: 1, maxLength: 6 }), async (groups) => {
    const name = `log-${++files}`;
    const file = await disk.open(name, 'forLog');
    const appended: Buffer[] = [];
    let at = 0;
    for (const { sizes, zeros } of groups) {
      const parts = sizes.map((bytes, index) => Buffer.alloc(bytes, `${at}:${index};`));
      file.write([...parts, Buffer.alloc(zeros)], at);
      await syncFile(file);
      appended.push(...parts);
      at += sizes.reduce((sum, bytes) => sum + bytes);
    }
    await file.close();
    const bytes = await readFile(join(folder, name));
    expect(bytes.subarray(0, at).equals(Buffer.concat(appended))).toBe(true);
    expect(bytes.subarray(at).equals(Buffer.alloc(bytes.length - at))).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
