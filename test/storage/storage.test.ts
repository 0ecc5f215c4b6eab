import { expect, test } from 'vitest';
import { brokenPosition, emptyPosition, senderKeepMs } from '../../src/storage/contract.ts';
import { frameHeadBytes, frameOf } from '../../src/storage/log/frame.ts';
import { segmentsMax } from '../../src/storage/log/log.ts';
import { RecordBuilder } from '../../src/storage/log/write-batch.ts';
import { undoKeys } from '../../src/storage/store/store-keys.ts';
import { tinySizes } from '../simulator/disk.ts';
import { readAll } from './model.ts';
import { Rig } from './rig.ts';

const bytes = Buffer.from('answer');

async function churn(rig: Rig, count: number): Promise<void> {
  for (let index = 0; index < count; index++) {
    rig.put(2, `row ${index % 50}`, 'x'.repeat(100));
    await rig.sync();
  }
}

const changedSince = (rig: Rig, ...positions: [number, { epoch: number; batch: number }][]) =>
  rig.scheduler.settle(rig.storage.changedSince(new Map(positions)));

test('a malformed record is refused before any of it is applied or logged', async () => {
  const rig = await new Rig().open();
  const writeBatch = new RecordBuilder();
  writeBatch.put(1, 0, 'first', bytes, 0, 6);
  writeBatch.put(1, 0, 'second', bytes, 0, 6);
  const record = writeBatch.seal({ epoch: 1, batch: 1 });
  expect(writeBatch.length).toBe(0);
  const flipped = Array.from(record, (_, at) =>
    Buffer.from(record.map((byte, index) => (index === at ? ~byte : byte))),
  );
  const body = record.subarray(frameHeadBytes);
  const overrun = Buffer.from(body);
  overrun[body.indexOf('second') - 1] = 100;
  const resealed = [body.subarray(0, -1), Buffer.concat([body, Buffer.of(99)]), overrun].map(frameOf);
  for (const bad of [...flipped, ...resealed, record.subarray(0, -1), Buffer.alloc(0)]) {
    expect(() => rig.storage.append(bad)).toThrow(expect.objectContaining({ code: 'BAD_FRAME' }));
  }
  expect(rig.storage.get(1, 0, 'first')).toBeUndefined();
  await rig.sync();
  rig.stop('crash');
  expect((await rig.open()).storage.position(1)).toEqual(emptyPosition);
});

test('values that were read stay as they were after later writes', async () => {
  const rig = await new Rig().open();
  rig.put(1, 'key', 'old');
  const value = rig.storage.get(1, 0, 'key');
  const page = await rig.storage.scan({ slot: 1, maxBytes: 100 }, (page) => page);
  rig.put(1, 'key', 'new');
  expect([String(value), String(page.rows[0]!.value)]).toEqual(['old', 'old']);
});

test('a long table comes back in order while rows are added to it', async () => {
  const rig = await new Rig(1, { memtableBytes: 2 ** 20, partitionBytes: 2 ** 20, checkpointLogBytes: 2 ** 20 }).open();
  const names: string[] = [];
  for (const count of [1000, 3, 200]) {
    for (let left = count; left > 0; left--) rig.put(1, names[names.push(String(rig.random())) - 1]!);
    const lines = await readAll(rig.storage, { slot: 1, maxBytes: 500 });
    expect(lines.map(([, , name]) => name)).toEqual(names.toSorted());
  }
});

test('sync calls back at once when all is on disk, and in order of asking', async () => {
  const rig = await new Rig().open();
  const calls: string[] = [];
  rig.storage.sync(() => calls.push('idle'));
  rig.put(1, 'key');
  rig.storage.sync(() => rig.storage.sync(() => calls.push('nested')));
  rig.storage.sync(() => calls.push('second'));
  expect(calls).toEqual(['idle']);
  await rig.sync();
  expect(calls).toEqual(['idle', 'second', 'nested']);
});

test('a slot stays broken until its copy ends, and a copy restarts its history', async () => {
  const rig = await new Rig().open();
  const before = rig.put(1, 'old');
  rig.append((writeBatch) => writeBatch.beginCopy(1, false));
  rig.put(1, 'copied');
  expect(rig.storage.position(1)).toEqual(brokenPosition);
  const copied = { epoch: 0, batch: 77 };
  rig.append((writeBatch) => writeBatch.endCopy(1, copied));
  rig.put(1, 'later');
  expect(await changedSince(rig, [1, before])).toEqual(new Map());
  expect(await changedSince(rig, [1, copied])).toEqual(new Map([[1, [{ table: 0, name: 'later' }]]]));
});

test('the log stays bounded, and still finds a slot that was idle since before its start', async () => {
  const rig = await new Rig().open();
  const [idle, busy, still] = [rig.put(1, 'old'), rig.put(2, 'old'), rig.put(3, 'old')];
  await churn(rig, 600);
  rig.put(1, 'new');
  await rig.sync();
  rig.stop('crash');
  await rig.open();
  expect(rig.disk.bytes).toBeLessThan(2 * tinySizes.retainedLogBytes);
  const changes = await changedSince(rig, [1, idle], [2, busy], [3, still], [4, idle]);
  expect(Object.fromEntries(changes)).toEqual({ 1: [{ table: 0, name: 'new' }], 3: [] });
});

test('restarts without writes do not pile up segments', async () => {
  const rig = new Rig(1, { checkpointLogBytes: 2 ** 20 });
  for (let start = 0; start < 3 * segmentsMax; start++) {
    await rig.open();
    await rig.scheduler.run(50);
    rig.stop('crash');
  }
  expect(rig.disk.names().length).toBeLessThan(2.2 * segmentsMax);
});

test('a slot with too many changes to list is left out', async () => {
  const rig = await new Rig(1, { changesBytes: 2000 }).open();
  const [small, large] = [rig.put(1, 'old'), rig.put(2, 'old')];
  await churn(rig, 40);
  rig.put(1, 'new');
  expect([...(await changedSince(rig, [1, small], [2, large])).keys()]).toEqual([1]);
});

test('damage in the history leaves slots out rather than shorten their lists', async () => {
  const rig = await new Rig().open();
  const position = rig.put(2, 'old');
  await churn(rig, 60);
  expect((await changedSince(rig, [2, position])).get(2)).toHaveLength(50);
  rig.disk.damage('flip', rig.disk.names()[1]);
  expect(await changedSince(rig, [2, position])).toEqual(new Map());
});

test('storage is congested while checkpoints lag, and no longer', async () => {
  const rig = await new Rig().open();
  let count = 0;
  while (!rig.storage.congested && count < 1000) rig.put(1, `row ${count++}`);
  expect(count).toBeLessThan(1000);
  await rig.scheduler.until(() => !rig.storage.congested);
});

test('a silent client is forgotten after two hours and a node after thirty days, but no outbox note', async () => {
  const rig = await new Rig().open();
  rig.append((writeBatch) => {
    for (const sender of ['client', 'node']) {
      writeBatch.note('receipt', 1, sender, 5, bytes, 0, 6);
      for (const number of [1, 6]) writeBatch.note('outbox', 1, sender, number, bytes, 0, 6);
      writeBatch.lowWatermark(sender, 3);
    }
  });
  const after = async (delayMs: number) => {
    await rig.scheduler.run(delayMs);
    rig.put(2, 'key');
    return [[...rig.storage.lowWatermarks().keys()], rig.storage.notes(new Set([1])).map(({ number }) => number)];
  };
  expect(await after(senderKeepMs('client') - 1)).toEqual([
    ['client', 'node'],
    [5, 6, 5, 6],
  ]);
  expect(await after(120_000)).toEqual([['node'], [6, 5, 6]]);
  expect(await after(senderKeepMs('node'))).toEqual([[], [6, 6]]);
  expect(rig.storage.highestDedupRecord('node')).toBe(0);
});

test('damage met by a read is reported once and thrown each time', async () => {
  const rig = await new Rig(1, { memtableBytes: 1 }).open();
  rig.put(1, 'cold');
  await churn(rig, 300);
  rig.disk.damage('flip', 'store');
  expect(() => rig.storage.get(1, 0, 'cold')).toThrow(/disk\/store/);
  await expect(rig.scheduler.settle(readAll(rig.storage, { slot: 1, maxBytes: 10 }))).rejects.toThrow(/disk\/store/);
  expect(rig.failures.map(({ code }) => code)).toEqual(['DATA_DAMAGED']);
});

test('a crash marker survives a crash, and a damaged one counts as none', async () => {
  const rig = await new Rig().open();
  expect(rig.storage.lastCrashMarker).toBeUndefined();
  rig.storage.writeCrashMarker(Buffer.from('a longer scrap'));
  rig.storage.writeCrashMarker(bytes);
  rig.stop('crash');
  expect((await rig.open()).storage.lastCrashMarker).toEqual(bytes);
  rig.storage.writeCrashMarker(Buffer.alloc(30, 1));
  rig.stop('crash');
  rig.disk.damage('flip', 'scrap');
  expect((await rig.open()).storage.lastCrashMarker).toBeUndefined();
});

test('the last table of the last slot holds a name of 4 kB, through a checkpoint and a restart', async () => {
  const rig = await new Rig().open();
  const name = 'é'.repeat(2048);
  const position = rig.append((writeBatch) => writeBatch.put(65_535, 255, name, bytes, 0, 6));
  expect(rig.storage.get(65_535, 255, name)).toEqual(bytes);
  await rig.scheduler.run(100);
  rig.stop('powerCut');
  const { storage } = await rig.open();
  expect([storage.get(65_535, 255, name), storage.position(65_535)]).toEqual([bytes, position]);
  const lines = await rig.scheduler.settle(readAll(storage, { slot: 65_535, maxBytes: 1 }));
  expect(lines).toEqual([[65_535, 255, name, bytes.toString('hex')]]);
});

test.each(['is closed', 'dies with its process'])('what the store kept for a cut goes when the cut %s', async (end) => {
  const rig = await new Rig(1, { memtableBytes: 2048 }).open();
  const store = await rig.scheduler.settle(rig.disk.mount(rig.clock).openStore(() => {}));
  const keptCount = async (): Promise<number> =>
    (await rig.scheduler.settle(store.range(...undoKeys, Infinity))).entries.length;
  await churn(rig, 100);
  const cut = rig.storage.cut(new Set([2]));
  await churn(rig, 200);
  expect(await keptCount(), 'each row is kept once').toBe(50);
  if (end === 'is closed') {
    const scan = cut.scan({ slot: 2, maxBytes: 100 }).catch((error) => error);
    await rig.scheduler.settle(cut.close());
    expect(await scan).toMatchObject({ code: 'CLOSED' });
    await churn(rig, 50);
  } else {
    await rig.scheduler.settle(rig.storage.close());
    await rig.open();
  }
  expect([await keptCount(), rig.failures]).toEqual([0, []]);
});
