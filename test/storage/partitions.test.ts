import { expect, test } from 'vitest';
import { viewOf } from '../../src/base/bytes.ts';
import { seededRandom } from '../../src/base/random.ts';
import { Reader } from '../../src/base/reader.ts';
import { silentLog } from '../../src/base/world.ts';
import { MemtablePartition } from '../../src/storage/memtable/partition.ts';
import { memoryStorage } from '../../src/storage/open.ts';
import { RowName } from '../../src/storage/row-name.ts';
import { pick, readAll } from './model.ts';
import { Rig } from './rig.ts';

const roomy = { memtableBytes: 2 ** 24, partitionBytes: 2 ** 24, checkpointLogBytes: 2 ** 24, segmentBytes: 2 ** 20 };

test.each([1, 2, 3, 4])('a shelf agrees with a Map as its values grow, shrink and go (seed %i)', async (seed) => {
  const random = seededRandom(seed);
  const storage = memoryStorage({ clock: new Rig().clock, random, log: silentLog }, roomy);
  const writeBatch = storage.ownWriteBatch();
  const model = new Map();
  // Ever shorter in common, and of lengths on both sides of what one byte can count.
  const heads = ['counter\0user-', 'counter\0u', `counter\0${'k'.repeat(245)}`, 'c', ''];
  for (let batch = 1; batch <= 4000; batch++) {
    const name = pick(heads.slice(0, 1 + batch / 800), random) + Math.floor(random() * 150);
    const value = Buffer.alloc(pick([0, 3, 4, 96, 97, 253, 256, 600], random) + Math.floor(random() * 3), `${batch}`);
    if (random() < 0.3) {
      writeBatch.delete(1, 2, name);
      model.delete(name);
    } else {
      writeBatch.put(1, 2, name, value, 0, value.length);
      model.set(name, value.toString('hex'));
    }
    expect(storage.get(1, 2, name)?.toString('hex')).toBe(model.get(name));
    if (random() < 0.2 || batch % 500 === 0) storage.appendOwn(writeBatch.seal({ epoch: 1, batch }));
    if (batch % 500 !== 0) continue;
    const lines = await readAll(storage, { slot: 1, maxBytes: 2000 });
    expect(lines.map(([, , name, value]) => [name, value])).toEqual([...model].sort(([a], [b]) => (a < b ? -1 : 1)));
  }
});

test('a value that was peeked at stays as it is while its partition grows', async () => {
  const rig = await new Rig(1, roomy).open();
  rig.put(1, 'first', 'kept');
  const reader = new Reader(Buffer.alloc(0));
  rig.storage.peek(1, 0, new RowName().set('first'), reader);
  for (let row = 0; row < 500; row++) rig.put(1, `row ${row}`);
  expect(rig.storage.get(1, 0, 'row 499')).toBeDefined();
  expect(reader.buffer.toString('utf8', reader.at, reader.end)).toBe('kept');
});

test('a last row that shrinks gives its room back, and leaves none of its bytes to the next', () => {
  const partition = new MemtablePartition(Buffer.of(0), 1, 2000);
  const put = (name: string, value: string): boolean => {
    const bytes = Buffer.from(name + value);
    const row = { bytes, view: viewOf(bytes), nameStart: 0, nameEnd: 1, valueStart: 1, valueLength: value.length };
    return partition.write(row as never);
  };
  expect([put('a', 'x'.repeat(200)), put('a', 'short'), put('b', '1'), put('b', '22')]).not.toContain(false);
  expect(partition.image.length).toBeLessThan(30);
  expect(partition.image.includes('x')).toBe(false);
});

test('a scan goes on rightly after the last row has grown where it is', async () => {
  const rig = await new Rig(1, roomy).open();
  // These leave dead bytes, so the partition gets room to spare.
  for (const length of [900, 0]) rig.put(1, 'a', 'x'.repeat(length));
  rig.put(1, 'a', 'x'.repeat(1200));
  for (const name of ['b', 'c']) rig.put(1, name);
  const { next } = await rig.storage.scan({ slot: 1, maxBytes: 1 }, (page) => page);
  rig.put(1, 'c', 'a longer value');
  rig.put(1, 'd');
  const { rows } = await rig.storage.scan({ slot: 1, after: next, maxBytes: 1000 }, (page) => page);
  expect(rows.map(({ name, value }) => `${name}: ${value}`)).toEqual(['b: value', 'c: a longer value', 'd: value']);
});

/** A read that reaches a damaged store throws, which tells where a row is. */
function isInMemory(rig: Rig, slot: number, name: string): boolean {
  try {
    return rig.storage.get(slot, 0, name) !== undefined;
  } catch {
    return false;
  }
}

test('rows stay in memory through checkpoints and a restart', async () => {
  const rig = await new Rig().open();
  rig.put(1, 'quiet');
  for (let count = 0; count < 400; count++) {
    rig.put(2, 'busy', 'x'.repeat(100));
    await rig.sync();
  }
  expect(rig.disk.names()).not.toContain('0000000001.log');
  rig.stop('powerCut');
  await rig.open();
  rig.disk.damage('flip', 'store');
  expect([isInMemory(rig, 1, 'quiet'), isInMemory(rig, 2, 'busy')]).toEqual([true, true]);
});

test('a full memtable spills the partitions that nobody reads, and keeps those in use', async () => {
  const rig = await new Rig().open();
  rig.put(0, 'read');
  for (let slot = 1; slot < 100; slot++) {
    rig.put(slot, 'unread');
    rig.storage.get(0, 0, 'read');
    await rig.scheduler.run(20);
  }
  expect(String(rig.storage.get(1, 0, 'unread'))).toBe('value');
  rig.disk.damage('flip', 'store');
  expect([isInMemory(rig, 0, 'read'), isInMemory(rig, 1, 'unread')]).toEqual([true, false]);
});

test('a large row is no reason to spill its partition', async () => {
  const rig = await new Rig(1, { ...roomy, partitionBytes: 100_000 }).open();
  rig.put(1, 'small');
  for (const length of [45_000, 46_000, 44_000]) {
    rig.put(1, 'large', 'x'.repeat(length));
    rig.storage.get(1, 0, 'large');
    await rig.scheduler.run(100);
  }
  rig.disk.damage('flip', 'store');
  expect(isInMemory(rig, 1, 'small')).toBe(true);
});
