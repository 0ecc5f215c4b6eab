import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { ClassicLevel } from 'classic-level';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import type { SlotmeshError } from '../../src/base/errors.ts';
import type { Storage } from '../../src/storage/contract.ts';
import { openDataFolder, openDurable } from '../../src/storage/data-folder.ts';
import { levelOptions, openLevelStore } from '../../src/storage/store/level-store.ts';
import { compiledProgram } from '../compiled-program.ts';
import { briefRunFlags } from '../v8-flags.ts';
import { checkRecords, openIn, rowCount, writeRecords } from './folder-rig.ts';
import { readAll } from './model.ts';

const root = fs.mkdtempSync(join(tmpdir(), 'slotmesh-storage-'));
afterAll(() => fs.rmSync(root, { recursive: true }));

const newFolder = (): string => fs.mkdtempSync(join(root, 'data-'));
const filesIn = (path: string): string[] =>
  fs
    .readdirSync(path, { recursive: true, encoding: 'utf8' })
    .filter((name) => fs.statSync(join(path, name)).isFile())
    .sort();

async function using<T>(path: string, work: (storage: Storage) => T): Promise<Awaited<T>> {
  const folder = await openDataFolder(path);
  let storage: Storage | undefined;
  try {
    storage = await openIn(folder);
    return await work(storage);
  } finally {
    await storage?.close();
    await folder.close();
  }
}

function startWriter(path: string) {
  const child = spawn(process.execPath, [...briefRunFlags, compiledProgram('test/storage/programs/writer.ts'), path]);
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

function flip(path: string, at: number): void {
  const bytes = fs.readFileSync(path);
  bytes[at]! ^= 0x10;
  fs.writeFileSync(path, bytes, { flag: 'r+' });
}

test('kill -9 under load loses nothing synced, and lifts the lock', async () => {
  const path = newFolder();
  for (const killAt of [1500, 4000]) {
    const child = startWriter(path);
    const exited = once(child, 'exit');
    let synced = 0;
    for await (const line of createInterface(child.stdout)) {
      if (synced === 0) await expect(openDataFolder(path)).rejects.toMatchObject({ code: 'DATA_LOCKED' });
      synced = Number(line);
      if (synced >= killAt) child.kill('SIGKILL');
    }
    await exited;
    expect(synced).toBeGreaterThanOrEqual(killAt);
    expect(await using(path, checkRecords)).toBeGreaterThanOrEqual(synced);
  }
});

test('a second open in one process is refused, and the lock still holds against other processes', async () => {
  const path = newFolder();
  const folder = await openDataFolder(path);
  fs.symlinkSync(path, `${path}-link`);
  await expect(openDataFolder(`${path}-link`)).rejects.toMatchObject({ code: 'DATA_LOCKED' });
  expect((await startWriter(path).stderr.toArray()).join('')).toContain('DATA_LOCKED');
  await folder.close();
  const again = await openDataFolder(path);
  expect(again.id).toBe(folder.id);
  await again.close();
});

test.each([
  ['from a newer version', 'slotmesh.json', 'DATA_TOO_NEW'],
  ['that holds something else', 'thesis.txt', 'BAD_SETTING'],
])('a folder %s is refused untouched', async (_, name, code) => {
  const path = newFolder();
  fs.writeFileSync(join(path, name), '{"format":3}');
  const { ctimeMs } = fs.statSync(path);
  await expect(openDataFolder(path)).rejects.toMatchObject({ code });
  expect([fs.readdirSync(path), fs.statSync(path).ctimeMs]).toEqual([[name], ctimeMs]);
});

test('a fresh volume is taken, and closed to other users', async () => {
  const path = newFolder();
  fs.chmodSync(path, 0o755);
  for (const name of ['lost+found', '.snapshots']) fs.mkdirSync(join(path, name));
  await using(path, (storage) => writeRecords(storage, 1));
  for (const name of ['', 'slotmesh.json', 'slots', 'slots/synced'])
    expect(fs.statSync(join(path, name)).mode & 0o77).toBe(0);
});

test('a durable value is the last one written, and neither damage nor loss is taken for absence', async () => {
  const folder = await openDataFolder(newFolder());
  onTestFinished(folder.close);
  const durable = folder.durable('votes');
  expect(await durable.read()).toBeUndefined();
  await Promise.all(['a long first value', 'second'].map((text) => durable.write(Buffer.from(text))));
  expect(String(await openDurable(durable.path).read())).toBe('second');
  for (const harm of [
    () => flip(durable.path, 9),
    () => fs.truncateSync(durable.path, 0),
    () => fs.rmSync(durable.path),
  ]) {
    harm();
    await expect(
      openDurable(durable.path).read(),
      'a value that was written never reads as unwritten',
    ).rejects.toMatchObject({ code: 'DATA_DAMAGED' });
  }
});

test('setting data aside starts a new copy, keeps durable values, and keeps only the last two', async () => {
  const path = newFolder();
  const folder = await openDataFolder(path);
  onTestFinished(folder.close);
  await folder.durable('votes').write(Buffer.from('kept'));
  const copies = new Set<string>();
  for (let round = 0; round < 4; round++) {
    const storage = await openIn(folder);
    copies.add(storage.copy);
    expect(await writeRecords(storage, 5)).toBe(5);
    await storage.close();
    await folder.setAside();
  }
  expect([copies.size, fs.readdirSync(join(path, 'damaged'))]).toEqual([4, ['3', '4']]);
  expect(String(await folder.durable('votes').read())).toBe('kept');
});

describe('with data in tables, in the log of the store and in our log', () => {
  const original = newFolder();
  const copyOfOriginal = (): string => {
    const path = newFolder();
    fs.cpSync(original, path, { recursive: true });
    return path;
  };
  let count = 0;

  beforeAll(async () => {
    // Opening again turns the store's own log into a table.
    for (const records of [600, 300]) {
      count = await using(original, async (storage) => {
        const [oldest] = fs.readdirSync(join(original, 'slots')).sort();
        await writeRecords(storage, records);
        await vi.waitUntil(() => !fs.existsSync(join(original, 'slots', oldest!)), { interval: 2, timeout: 30_000 });
        return writeRecords(storage, 10);
      });
    }
  });

  test('a scan pages through every row', async () => {
    const lines = await using(copyOfOriginal(), (storage) => readAll(storage, { slot: 1, maxBytes: 1000 }));
    expect(lines.map(([, , name]) => name)).toEqual(Array.from({ length: rowCount }, (_, row) => `row ${row}`).sort());
  });

  const middleOf = (path: string): number => fs.readFileSync(path).findLastIndex((byte) => byte !== 0) >> 1;
  test.each([
    ['a flipped byte in', (path: string) => flip(path, middleOf(path))],
    ['the truncation of', (path: string) => fs.truncateSync(path, middleOf(path))],
    ['the loss of', (path: string) => fs.rmSync(path)],
  ])('%s any file is reported, or changes no data', async (_, harm) => {
    const reported: string[] = [];
    for (const name of filesIn(original).filter((name) => fs.statSync(join(original, name)).size > 0)) {
      const path = copyOfOriginal();
      harm(join(path, name));
      const outcome = await using(path, checkRecords).catch((error) => error);
      if (outcome === count) continue;
      expect(outcome, name).toMatchObject({ code: 'DATA_DAMAGED', message: expect.stringContaining(basename(path)) });
      reported.push(name.replace(/\d+/, 'N'));
    }
    const store = ['CURRENT', 'MANIFEST-N', 'N.ldb', 'N.log'].map((name) => `slots/store/${name}`);
    expect(new Set(reported)).toEqual(new Set(['slotmesh.json', 'slots/N.log', 'slots/synced', ...store]));
  });

  test('a half-written table, as a crash leaves it, is not taken for damage', async () => {
    const path = copyOfOriginal();
    fs.writeFileSync(join(path, 'slots/store/000099.ldb'), 'half of a table');
    expect(await using(path, checkRecords)).toBe(count);
  });

  test('a missing store is not taken for an empty one', async () => {
    const path = copyOfOriginal();
    fs.rmSync(join(path, 'slots/store'), { recursive: true });
    await expect(using(path, checkRecords)).rejects.toThrow(/store is missing/);
  });
});

describe('the store', () => {
  async function fill(path: string, batchCount: number): Promise<void> {
    const store = await openLevelStore(path, () => {});
    for (let index = 1; index <= batchCount; index++) {
      const batch = store.batch();
      batch.put(Buffer.of(index), Buffer.alloc(20_000, index));
      await batch.commit();
    }
    await store.close();
  }
  const find = (path: string, end: string): string => join(path, filesIn(path).find((name) => name.endsWith(end))!);

  test('notices a batch lost from the middle of its own log', async () => {
    const path = newFolder();
    await fill(path, 8);
    flip(find(path, '.log'), 50_000);
    await expect(openLevelStore(path, () => {})).rejects.toThrow(/lost a part of its own log/);
  });

  test('returns no value that was damaged while it was open', async () => {
    const path = newFolder();
    await fill(path, 1);
    const store = await openLevelStore(path, () => {});
    onTestFinished(() => store.close());
    flip(find(path, '.ldb'), 10_000);
    expect(() => store.get(Buffer.of(1))).toThrow(expect.objectContaining({ code: 'DATA_DAMAGED' }));
    await expect(store.range(Buffer.of(1), Buffer.of(2), 100)).rejects.toMatchObject({ code: 'DATA_DAMAGED' });
  });

  test('finds damage that no read runs into, in the background', async () => {
    const path = newFolder();
    await fill(path, 1);
    const found: SlotmeshError[] = [];
    const store = await openLevelStore(path, (error) => found.push(error), 1);
    onTestFinished(() => store.close());
    flip(find(path, '.ldb'), 10_000);
    await vi.waitUntil(() => found.length > 0, { interval: 2, timeout: 30_000 });
    expect(found[0]!.message).toContain(find(path, '.ldb'));
  });

  test('finds a damaged key that a compaction has put under fresh block checksums', async () => {
    const path = newFolder();
    await fill(path, 1);
    const level = new ClassicLevel<Buffer, Buffer>(path, levelOptions);
    await level.open();
    await level
      .batch()
      .put(Buffer.of(0x11), level.getSync(Buffer.of(1))!)
      .del(Buffer.of(1))
      .write();
    await level.close();
    const found: SlotmeshError[] = [];
    const store = await openLevelStore(path, (error) => found.push(error), 1);
    onTestFinished(() => store.close());
    const isReported = () =>
      expect(found, 'a row that looks absent is reported').toMatchObject([{ code: 'DATA_DAMAGED' }]);
    await vi.waitFor(isReported, { interval: 2, timeout: 10_000 });
  });
});

test('a full disk stops acknowledgements and loses nothing', async ({ skip }) => {
  const volume = newFolder();
  skip(spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', volume]).status !== 0, 'cannot mount a tmpfs here');
  onTestFinished(() => void spawnSync('umount', ['-l', volume]));
  const path = join(volume, 'data');
  const folder = await openDataFolder(path);
  const failures: SlotmeshError[] = [];
  let onFailure = (): void => {};
  const failed = new Promise<void>((resolve) => (onFailure = resolve));
  const storage = await openIn(folder, (error) => failures.push(error) && onFailure());
  let synced = await writeRecords(storage, 100);
  fs.writeFileSync(join(volume, 'ballast'), Buffer.alloc(800_000));
  while (failures.length === 0) synced = (await Promise.race([writeRecords(storage, 20), failed])) ?? synced;
  await storage.close();
  await folder.close();
  expect(failures).toMatchObject([{ code: 'DISK_FAILED', message: expect.stringMatching(/no space/i) }]);
  fs.rmSync(join(volume, 'ballast'));
  expect(await using(path, checkRecords)).toBeGreaterThanOrEqual(synced);
});
