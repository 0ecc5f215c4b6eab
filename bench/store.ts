// Storage on real files, and the two embedded stores that it could rest on.
//   npx jiti bench/store.ts append          what a record costs, and a lone sync
//   npx jiti bench/store.ts storage [ROWS]  many rows through the whole of storage
//   npx jiti bench/store.ts level [ROWS]    the same rows straight into classic-level
//   npx jiti bench/store.ts lmdb [ROWS]     and into lmdb
import { closeSync, fdatasync, mkdtempSync, openSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { ClassicLevel } from 'classic-level';
import { systemClock, systemRandom } from '../src/base/system.ts';
import { silentLog } from '../src/base/world.ts';
import type { Storage } from '../src/storage/contract.ts';
import { fileDisk } from '../src/storage/file-disk.ts';
import { partitionOf } from '../src/storage/log/record.ts';
import { RecordBuilder } from '../src/storage/log/write-batch.ts';
import { openStorage } from '../src/storage/open.ts';
import { levelOptions } from '../src/storage/store/level-store.ts';
import { rowKey } from '../src/storage/store/store-keys.ts';

const [mode = 'append', rowsArgument = '2000000'] = process.argv.slice(2);
const rowCount = Number(rowsArgument);
const slotCount = 4096;
const readCount = 50_000;
const folder = mkdtempSync(join(tmpdir(), 'slotmesh-store-'));
const value = Buffer.alloc(10, 7);
const results: Record<string, number | string> = { mode };

const slotOfRow = (row: number): number => Math.imul(row, 0x9e3779b1) >>> 20;
const nameOfRow = (row: number): string => `tally:user-${row}`;
const keyOfRow = (row: number): Buffer => rowKey(partitionOf(slotOfRow(row), 0), Buffer.from(nameOfRow(row)));
const randomRow = (count: number): number => Math.floor(Math.random() * count);
const synced = (storage: Storage): Promise<void> => new Promise((resolve) => storage.sync(resolve));
const rounded = (figure: number): number => Number(figure.toPrecision(3));

function check(holds: unknown): void {
  if (!holds) throw new Error('a read gave the wrong answer');
}

function open(): Promise<Storage> {
  const world = { clock: systemClock, random: systemRandom, log: silentLog };
  return openStorage(fileDisk(folder), world, {
    onFailure(error) {
      throw error;
    },
  });
}

/** Records wall and CPU microseconds for each of `count` operations. CPU includes the store's own threads. */
async function measure(name: string, count: number, work: () => unknown): Promise<void> {
  const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(startCpu);
  const wallMicros = ((performance.now() - startMs) * 1000) / count;
  results[name] = `${rounded(wallMicros)} µs, ${rounded((user + system) / count)} µs CPU`;
}

async function measureReads(
  get: (row: number) => unknown,
  countSlot: (slot: number) => Promise<number>,
): Promise<void> {
  await measure('miss', readCount, () => {
    for (let read = 0; read < readCount; read++) check(!get(rowCount + randomRow(rowCount)));
  });
  await measure('hit', readCount, () => {
    for (let read = 0; read < readCount; read++) check(get(randomRow(rowCount)));
  });
  await measure('scanned row', (rowCount * 128) / slotCount, async () => {
    for (let slot = 0; slot < 128; slot++) check(await countSlot(slot));
  });
  results['peak RSS MB'] = rounded(process.resourceUsage().maxRSS / 1024);
  if (process.platform === 'linux') {
    const mapped = /RssFile:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))![1];
    results['now RSS MB, of it mapped files'] =
      `${rounded(process.memoryUsage.rss() / 2 ** 20)}, ${rounded(Number(mapped) / 1024)}`;
  }
}

/** Writes as a checkpoint does: 400,000 rows at a time, slot by slot, in synced batches of 2,000. */
async function measureWrites(write: (keys: Buffer[]) => Promise<unknown>): Promise<void> {
  await measure('write', rowCount, async () => {
    for (let first = 0; first < rowCount; first += 400_000) {
      const rows = Array.from({ length: Math.min(400_000, rowCount - first) }, (_, index) => first + index);
      rows.sort((a, b) => slotOfRow(a) - slotOfRow(b));
      for (let at = 0; at < rows.length; at += 2000) await write(rows.slice(at, at + 2000).map(keyOfRow));
    }
  });
}

async function level(): Promise<void> {
  const store = new ClassicLevel<Buffer, Buffer>(folder, levelOptions);
  await store.open();
  await measureWrites((keys) =>
    keys.reduce((batch, key) => batch.put(key, value), store.batch()).write({ sync: true }),
  );
  await measureReads(
    (row) => store.getSync(keyOfRow(row)),
    async (slot) =>
      (await store.iterator({ gte: rowKey(partitionOf(slot, 0)), lt: rowKey(partitionOf(slot, 1)) }).all()).length,
  );
  await store.close();
}

async function lmdb(): Promise<void> {
  const store = (await import('lmdb')).open({ path: folder, keyEncoding: 'binary', encoding: 'binary' });
  await measureWrites(async (keys) => {
    await keys.map((key) => store.put(key, value)).at(-1);
    await store.flushed;
  });
  await measureReads(
    (row) => store.get(keyOfRow(row)),
    async (slot) =>
      [...store.getRange({ start: rowKey(partitionOf(slot, 0)), end: rowKey(partitionOf(slot, 1)) })].length,
  );
  await store.close();
}

async function storage(): Promise<void> {
  let storage = await open();
  const writeBatch = new RecordBuilder();
  const stalls = monitorEventLoopDelay({ resolution: 1 });
  stalls.enable();
  await measure('miss and write', rowCount, async () => {
    for (let row = 0; row < rowCount; row++) {
      check(!storage.get(slotOfRow(row), 0, nameOfRow(row)));
      writeBatch.put(slotOfRow(row), 0, nameOfRow(row), value, 0, value.length);
      if (row % 1000 !== 999 && row !== rowCount - 1) continue;
      storage.append(writeBatch.seal({ epoch: 1, batch: row }));
      await synced(storage);
      while (storage.congested) await delay(1);
    }
  });
  results['event loop delay ms: p99, max'] = `${rounded(stalls.percentile(99) / 1e6)}, ${rounded(stalls.max / 1e6)}`;
  await measureReads(
    (row) => storage.get(slotOfRow(row), 0, nameOfRow(row)),
    async (slot) => {
      let page = await storage.scan({ slot, maxBytes: 2 ** 20 }, (page) => page);
      let count = page.rows.length;
      for (; page.next; count += page.rows.length) {
        page = await storage.scan({ slot, after: page.next, maxBytes: 2 ** 20 }, (page) => page);
      }
      return count;
    },
  );
  await storage.close();
  await measure('reopen', 1, async () => {
    storage = await open();
  });
  await measure('scan of empty tables in every slot', 1, () =>
    Promise.all(
      Array.from({ length: slotCount }, (_, slot) =>
        storage.scan({ slot, tables: [1, 7], maxBytes: 2 ** 20 }, (page) => check(page.rows.length === 0)),
      ),
    ),
  );
  await storage.close();
}

async function append(): Promise<void> {
  const storage = await open();
  const writeBatch = new RecordBuilder();
  const names = Array.from({ length: 67_000 }, (_, row) => Buffer.from(nameOfRow(row)).toString());
  let number = 0;
  const build = (eventCount: number): Buffer => {
    writeBatch.lowWatermark('client', Math.max(0, number - 8000));
    for (let event = 0; event < eventCount; event++) {
      const row = randomRow(names.length);
      writeBatch.put(slotOfRow(row), 0, names[row]!, value, 0, value.length);
      writeBatch.note('receipt', slotOfRow(row), 'client', ++number, value, 0, 3);
    }
    return writeBatch.seal({ epoch: 1, batch: number });
  };
  let records: Buffer[] = [];
  await measure('draft, per event', 4_000_000, () => {
    records = Array.from({ length: 4000 }, () => build(1000));
  });
  await measure('append, log and checkpoints, per event', 4_000_000, async () => {
    for (const [index, record] of records.entries()) {
      storage.append(record);
      if (index % 4 === 3) await synced(storage);
    }
  });
  const file = openSync(join(folder, 'bare'), 'a');
  const lone = {
    'lone record, p50 µs': (): Promise<void> => {
      storage.append(build(1));
      return synced(storage);
    },
    'bare append and fdatasync, p50 µs': (): Promise<unknown> => {
      writeSync(file, value);
      return new Promise((resolve) => fdatasync(file, resolve));
    },
  };
  for (const [name, work] of Object.entries(lone)) {
    const times: number[] = [];
    while (times.length < 2000) {
      const startMs = performance.now();
      await work();
      times.push(performance.now() - startMs);
    }
    results[name] = rounded(times.sort((a, b) => a - b)[1000]! * 1000);
  }
  closeSync(file);
  await storage.close();
}

try {
  const run = { append, storage, level, lmdb }[mode];
  if (!run) throw new Error('the modes are append, storage, level and lmdb');
  await run();
  console.log(results);
} finally {
  rmSync(folder, { recursive: true });
}
