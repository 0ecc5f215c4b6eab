import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkSnapshot, readSnapshotFile, writeSnapshotFile } from '../../src/connectors/snapshot-file.ts';
import { frameOf } from '../../src/storage/log/frame.ts';

const folder = mkdtempSync(join(tmpdir(), 'slotmesh-snapshot-'));
const path = join(folder, 'good');
const parts = [
  { kind: 'head', id: 'x', slots: 4, time: 1 },
  { kind: 'slot', slot: 2, rows: [[1, 'ann', Buffer.from('state')]], undelivered: [] },
] as const;
let good: Buffer;

async function* partsThen(failure?: Error) {
  yield* parts;
  if (failure) throw failure;
}

function check(bytes: Buffer | string) {
  writeFileSync(join(folder, 'changed'), bytes);
  return checkSnapshot(readSnapshotFile(join(folder, 'changed')));
}

beforeAll(async () => {
  await writeSnapshotFile(path, partsThen());
  good = readFileSync(path);
});
afterAll(() => rmSync(folder, { recursive: true }));

test('a snapshot that fails midway leaves the old file, and nothing else', async () => {
  await expect(writeSnapshotFile(path, partsThen(new Error('cut off')))).rejects.toThrow('cut off');
  expect(readdirSync(folder)).toEqual(['good']);
  const read = [];
  for await (const part of readSnapshotFile(path)) read.push(part);
  expect(read).toEqual(parts);
});

test('a file that is cut at any byte is called truncated', async () => {
  for (let length = 1; length < good.length; length++) {
    await expect(check(good.subarray(0, length))).rejects.toThrow(/changed is truncated/);
  }
});

test('a change to any byte is found', async () => {
  for (let at = 0; at < good.length; at++) {
    const bytes = Buffer.from(good);
    bytes[at] ^= 0x10;
    await expect(check(bytes)).rejects.toThrow(
      at < 18 ? /not a snapshot/ : at < good.length - 17 ? /damaged/ : /end mark/,
    );
  }
});

test('a newer or foreign file is named as such', async () => {
  const newer = Buffer.concat([good.subarray(0, 18), frameOf(Buffer.from('3'))]);
  await expect(check(newer)).rejects.toMatchObject({ code: 'DATA_TOO_NEW' });
  await expect(check('user,item\n')).rejects.toThrow(/is not a snapshot/);
  await expect(check('')).rejects.toThrow(/is not a snapshot/);
});
