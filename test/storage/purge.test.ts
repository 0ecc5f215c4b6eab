import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock, systemRandom } from '../../src/base/system.ts';
import { silentLog } from '../../src/base/world.ts';
import { openDataFolder } from '../../src/storage/data-folder.ts';
import { RecordBuilder } from '../../src/storage/log/write-batch.ts';
import { openStorage } from '../../src/storage/open.ts';
import * as folders from '../../src/storage/store/level-folders.ts';
import { openLevelStore } from '../../src/storage/store/level-store.ts';
import { pagesOf } from '../../src/storage/store/store-keys.ts';
import { bytesIn, filesHolding } from '../erasing/folders.ts';
import { type Change, readAll } from './model.ts';

const root = fs.mkdtempSync(join(tmpdir(), 'slotmesh-purge-'));
afterAll(() => fs.rmSync(root, { recursive: true }));
const newFolder = (): string => fs.mkdtempSync(join(root, 'data-'));

/** A table of over 20 kB spills. */
const sizes = { partitionBytes: 20_000, checkpointLogBytes: 400_000, segmentBytes: 100_000, paddingBytes: 4096 };
const [spilling, small] = [1, 2];

async function open(path: string, more = {}) {
  const folder = await openDataFolder(path);
  const world = { clock: systemClock, random: systemRandom, log: silentLog };
  const failures: unknown[] = [];
  const onFailure = (error: unknown) => void failures.push(error);
  const storage = await openStorage(folder.disk, world, { ...sizes, ...more, onFailure });
  const close = () => storage.close().then(folder.close);
  onTestFinished(() => storage.close().then(() => expect(failures).toEqual([])));
  function write(change: Change): Promise<void> {
    const writeBatch = new RecordBuilder();
    change(writeBatch);
    storage.append(writeBatch.seal({ epoch: 1, batch: storage.position(0).batch + 1 }));
    return new Promise((resolve) => storage.sync(resolve));
  }
  const put = (table: number, name: string, text: string) =>
    write((it) => it.put(0, table, name, Buffer.from(text), 0, text.length));
  const fill = (count: number, text = 'filler'.repeat(80)) =>
    write((it) => {
      for (let at = 0; at < count; at++) it.put(0, spilling, `row ${at}`, Buffer.from(text), 0, text.length);
    });
  return { folder, storage, close, write, put, fill };
}

test('a purge takes what was deleted, overwritten or passed out of every file, and keeps the rest', async () => {
  const path = newFolder();
  const first = await open(path);
  const note = Buffer.from('MARKER');
  for (const table of [spilling, small]) {
    await first.put(table, 'shortened', 'what stays, and a MARKER');
    await first.put(table, 'lengthened', 'MARKER');
    await first.put(table, 'kept', 'as it was');
    // The last name of a table of LevelDB's goes into its manifest.
    await first.put(table, '~MARKER', 'named so');
  }
  await first.write((it) => {
    it.note('receipt', 0, 'client', 1, note, 0, note.length);
    it.note('receipt', 0, 'client', 2, note, 0, 1);
  });
  await first.fill(1000);
  await first.storage.purge(0);
  await first.close();

  const { storage, write, put, close } = await open(path);
  await write((it) => it.lowWatermark('client', 2));
  for (const table of [spilling, small]) {
    await put(table, 'shortened', 'what stays');
    await put(table, 'lengthened', 'a value for which there was no room');
    await write((it) => it.delete(0, table, '~MARKER'));
  }
  const endings = filesHolding(path, 'MARKER').map((file) => file.replace(/.*\/slots\/|\d+/g, ''));
  expect(endings, 'the search can fail').toEqual(expect.arrayContaining(['.log', 'store/.ldb']));
  const rows = await readAll(storage, { slot: 0, maxBytes: 1e6 });

  expect(await storage.purge(7)).toBe(true);
  expect(filesHolding(path, 'MARKER')).toEqual([]);
  await close();
  const { storage: again } = await open(path);
  expect(await readAll(again, { slot: 0, maxBytes: 1e6 })).toEqual(rows);
  expect([again.purgedEpoch, again.notes(new Set([0])).map(({ number }) => number)]).toEqual([7, [2]]);
});

test('a purge waits for a cut, whose undo log holds what was deleted', async () => {
  const path = newFolder();
  const { storage, write, put, fill } = await open(path);
  await put(spilling, 'secret', 'MARKER');
  await fill(100);
  await storage.purge(0);
  const cut = storage.cut(new Set([0]));
  await write((it) => it.delete(0, spilling, 'secret'));
  const purged = storage.purge(1);
  await vi.waitUntil(() => storage.purgeWaitsForCut, { interval: 5, timeout: 20_000 });
  expect(await readAll(cut, { slot: 0, maxBytes: 1e6 })).toHaveLength(101);
  await cut.close();
  await purged;
  expect(filesHolding(path, 'MARKER')).toEqual([]);
});

test('a folder that was set aside goes with the first purge that it has missed', async () => {
  const { folder, storage, put } = await open(newFolder());
  await put(small, 'row', 'MARKER');
  await storage.purge(5);
  await storage.close();
  await folder.setAside();
  const aside = join(folder.disk.pathOf(''), '..', 'damaged');
  await folder.purgeAside(5);
  expect(filesHolding(aside, 'MARKER')).not.toEqual([]);
  await folder.purgeAside(6);
  expect(fs.readdirSync(aside)).toEqual([]);
  await folder.close();
});

test('the disk of deleted rows comes back by itself', async () => {
  const path = newFolder();
  const { write, fill } = await open(path, { reclaimLookMs: 50 });
  await fill(600, 'filler'.repeat(1500));
  const fullBytes = bytesIn(path);
  await write((it) => {
    for (let at = 30; at < 600; at++) it.delete(0, spilling, `row ${at}`);
  });
  await vi.waitUntil(() => bytesIn(path) < fullBytes / 4, { interval: 20, timeout: 20_000 });
});

const keyOf = (at: number): Buffer => Buffer.from(`\x05${String(at).padStart(5, '0')}`);

async function filledStore(path: string) {
  const store = await openLevelStore(path, () => {});
  const model = new Map<string, string>();
  async function change(first: number, step: number, count: number, value: string | undefined): Promise<void> {
    const batch = store.batch();
    for (let at = 0; at < count; at++) {
      const key = keyOf(first + at * step);
      if (value) batch.put(key, Buffer.from(value));
      else batch.delete(key);
      if (value) model.set(key.toString(), value);
      else model.delete(key.toString());
    }
    // Batches stay open for a while, as a checkpoint's do.
    await new Promise(setImmediate);
    await batch.commit();
  }
  await change(0, 1, 10_000, 'first');
  return { store, model, change };
}

async function entriesAfterRestart(path: string): Promise<Map<string, string>> {
  const store = await openLevelStore(path, () => {});
  const found = new Map<string, string>();
  for await (const page of pagesOf(store, Buffer.of(5), Buffer.of(6))) {
    for (const [key, value] of page) found.set(key.toString(), value.toString());
  }
  await store.close();
  expect(fs.readdirSync(join(path, '..'))).toEqual(['store']);
  return found;
}

test('a store that is written to while it is rewritten loses no change', async () => {
  const path = join(newFolder(), 'store');
  const { store, model, change } = await filledStore(path);
  let [round, isRewriting] = [0, true];
  const rewrites = store
    .rewrite()
    .then(() => store.rewrite())
    .finally(() => (isRewriting = false));
  while (isRewriting) await change(round++ % 500, 500, 20, round % 3 === 0 ? undefined : `round ${round}`);
  await rewrites;
  await store.close();
  expect(round).toBeGreaterThan(10);
  expect(await entriesAfterRestart(path)).toEqual(model);
});

test.each([
  ['the copy is not marked as whole', true],
  ['the original is half removed', false],
])('a crash loses nothing when %s', async (_, isBeforeMark) => {
  const [path, original] = [join(newFolder(), 'store'), newFolder()];
  const { store, model } = await filledStore(path);
  fs.cpSync(path, original, { recursive: true });
  await store.rewrite();
  await store.close();
  fs.cpSync(original, path, { recursive: true });
  for (const name of isBeforeMark ? ['store.1/whole', 'store.1/CURRENT'] : ['store/CURRENT'])
    fs.rmSync(join(path, '..', name));
  expect(await entriesAfterRestart(path)).toEqual(model);
});

test('a rewrite that finds no room leaves the store as it was', async () => {
  const path = join(newFolder(), 'store');
  const { store, model, change } = await filledStore(path);
  const full = vi.spyOn(folders, 'hasRoom').mockResolvedValueOnce(true).mockResolvedValue(false);
  expect(await store.rewrite()).toBe(false);
  full.mockRestore();
  expect(fs.readdirSync(join(path, '..'))).toEqual(['store']);
  await change(0, 1, 10, 'later');
  await store.close();
  expect(await entriesAfterRestart(path)).toEqual(model);
});
