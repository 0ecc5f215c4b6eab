// LevelDB 1.20 can bring back a key's older value once two of its versions lie in neighbouring tables.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ClassicLevel } from 'classic-level';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock, systemRandom } from '../../src/base/system.ts';
import { silentLog } from '../../src/base/world.ts';
import type { Store } from '../../src/storage/disk.ts';
import { fileDisk } from '../../src/storage/file-disk.ts';
import { partitionOf } from '../../src/storage/log/record.ts';
import { RecordBuilder } from '../../src/storage/log/write-batch.ts';
import { openStorage } from '../../src/storage/open.ts';
import type { Level } from '../../src/storage/store/level-rewrite.ts';
import { levelOptions, openLevelStore } from '../../src/storage/store/level-store.ts';
import { rowKey } from '../../src/storage/store/store-keys.ts';

const root = fs.mkdtempSync(join(tmpdir(), 'slotmesh-rollback-'));
afterAll(() => fs.rmSync(root, { recursive: true }));
afterEach(() => void vi.restoreAllMocks());

const newPath = (): string => join(fs.mkdtempSync(join(root, 'data-')), 'store');
const tableBytes = levelOptions.maxFileSize;

async function withStore<T>(path: string, work: (store: Store) => T): Promise<Awaited<T>> {
  const store = await openLevelStore(path, () => {});
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}

function put(store: Store, key: Buffer, value: Buffer): Promise<void> {
  const batch = store.batch();
  batch.put(key, value);
  return batch.commit();
}

test('a row that is written while a cut is open does not go back, and the cut does not move', async () => {
  const opens = vi.spyOn(ClassicLevel.prototype, 'open');
  const world = { clock: systemClock, random: systemRandom, log: silentLog };
  const storage = await openStorage(fileDisk(dirname(newPath())), world, {
    partitionBytes: 100,
    backlogBytes: 0,
    onFailure() {},
  });
  onTestFinished(() => storage.close());
  const level = opens.mock.contexts[0] as Level;
  const keyOf = (slot: number): Buffer => rowKey(partitionOf(slot, 0), Buffer.from('row'));
  const compact = (slot: number): Promise<void> => level.compactRange(keyOf(slot), keyOf(slot));
  const writeBatch = new RecordBuilder();
  const spill = async (slot: number, version: number, bytes = 1000): Promise<void> => {
    writeBatch.put(slot, 0, 'row', Buffer.alloc(bytes, version), 0, bytes);
    storage.append(writeBatch.seal({ epoch: 1, batch: version }));
    await vi.waitUntil(() => level.getSync(keyOf(slot))?.[0] === version, { interval: 1, timeout: 30_000 });
  };

  // The lowest level gets a table on either side of slot 1.
  await spill(2, 1);
  await compact(2);
  await spill(0, 1, tableBytes);
  await compact(0);
  // With a snapshot, the level above would get a table that ends in version 2, and one that starts with version 1.
  await spill(1, 1);
  await spill(2, 2);
  await compact(9);
  const cut = storage.cut(new Set([1]));
  await spill(1, 2, tableBytes);
  await compact(1);
  expect((await cut.scan({ slot: 1, maxBytes: 1 })).rows[0]?.value[0], 'the cut shows the row as it was').toBe(1);
  await cut.close();
  // The first of those would now move down alone.
  await compact(0);
  expect(storage.get(1, 0, 'row')?.[0], 'the row reads as it was last written').toBe(2);
});

test('no iterator is open during a write, and reads and writes take turns', async () => {
  const events: string[] = [];
  const { iterator, batch } = ClassicLevel.prototype;
  await withStore(newPath(), async (store) => {
    vi.spyOn(ClassicLevel.prototype, 'iterator').mockImplementation(function (this: ClassicLevel, options) {
      const opened = iterator.call(this, options);
      const close = opened.close.bind(opened);
      events.push('(');
      return Object.assign(opened, { close: () => close().then(() => void events.push(')')) });
    });
    vi.spyOn(ClassicLevel.prototype, 'batch').mockImplementation(function (this: ClassicLevel) {
      const chained = batch.call(this);
      const write = chained.write.bind(chained);
      return Object.assign(chained, {
        write: () => events.push('[') && write().then(() => void events.push(']')),
      }) as never;
    });
    const read = (): Promise<unknown> => store.range(Buffer.of(1), Buffer.of(2), 100);
    const write = (): Promise<unknown> => put(store, Buffer.of(1), Buffer.of(1));
    await Promise.all([read(), read(), write(), read(), read(), write(), write(), nextTurn().then(read)]);
  });
  expect(events.join(''), 'iterators ( ) and writes [ ] never overlap').toBe('(())[](())[][]()');
});

describe('a store from format 1, which used snapshots', () => {
  // The key is so long that its deletion can fill a table.
  const [first, key, last] = [Buffer.from('a'), Buffer.alloc(3000, 'k'), Buffer.from('z')];

  async function withLevel<T>(path: string, work: (level: Level) => Promise<T>): Promise<T> {
    const level = new ClassicLevel<Buffer, Buffer>(path, levelOptions);
    await level.open();
    return work(level).finally(() => level.close());
  }

  /** With the checksum that the store adds. */
  async function sealed(key: Buffer, value: Buffer): Promise<Buffer> {
    const path = newPath();
    await withStore(path, (store) => put(store, key, value));
    return withLevel(path, async (level) => level.getSync(key)!);
  }

  /** Leaves the key's newer version at the end of one table, and its older one at the start of the next. */
  async function splitStore(newer: string | undefined): Promise<string> {
    const path = newPath();
    const [filler, end] = [await sealed(first, Buffer.alloc(tableBytes - 1000)), await sealed(last, last)];
    const [old, latest] = [await sealed(key, Buffer.from('older')), newer && (await sealed(key, Buffer.from(newer)))];
    await withLevel(path, async (level) => {
      const flush = (): Promise<void> => level.compactRange(Buffer.from('~'), Buffer.from('~'));
      await level.put(first, Buffer.of()).then(flush);
      await level.put(last, end).then(flush);
      await level.batch().put(first, Buffer.of()).put(key, old).put(last, end).write().then(flush);
      const snapshot = level.snapshot();
      await level.put(first, filler);
      await (latest ? level.put(key, latest) : level.del(key));
      await level.compactRange(key, key);
      await snapshot.close();
    });
    return path;
  }

  /** Moves the first of the two tables down a level, and reads the key's value without its checksum. */
  const compactAndRead = (path: string): Promise<string | undefined> =>
    withLevel(path, async (level) => {
      await level.compactRange(first, first);
      return level.getSync(key)?.subarray(0, -4).toString();
    });

  test.each(['newer', undefined])(
    'keeps a key %s through a compaction that would have rolled it back',
    async (newer) => {
      expect(await compactAndRead(await splitStore(newer)), 'LevelDB has the fault').toBe('older');
      const path = await splitStore(newer);
      await withStore(path, () => {});
      expect(await compactAndRead(path), 'the key does not go back').toBe(newer);
    },
  );

  test('gets back a value that an older one was hiding', async () => {
    const path = await splitStore('newer');
    expect(await compactAndRead(path)).toBe('older');
    expect(await withStore(path, (store) => String(store.get(key)))).toBe('newer');
  });

  test('is not rewritten if a table is damaged', async () => {
    const path = await splitStore('newer');
    const table = fs.readdirSync(path).find((name) => name.endsWith('.ldb'))!;
    fs.writeFileSync(join(path, table), 'damage', { flag: 'r+' });
    await expect(withStore(path, () => {})).rejects.toThrow(`${table} does not match its checksums`);
  });

  test('is whole after a crash at either step of its rewrite, and is rewritten once', async () => {
    const path = await splitStore('newer');
    const read = (): Promise<string[]> => withStore(path, (store) => [key, last].map((each) => `${store.get(each)}`));
    await withLevel(`${path}.new`, (level) => level.put(Buffer.from('stray'), last));
    expect(await read()).toEqual(['newer', 'z']);
    expect(await withStore(path, (store) => store.get(Buffer.from('stray')))).toBeUndefined();

    fs.cpSync(path, `${path}.whole`, { recursive: true });
    fs.rmSync(join(path, 'CURRENT'));
    expect(await read()).toEqual(['newer', 'z']);

    fs.writeFileSync(join(path, 'witness'), '');
    await read();
    expect([fs.readdirSync(dirname(path)), fs.existsSync(join(path, 'witness'))]).toEqual([['store'], true]);
  });
});
