// What a restart has to do is bounded, however much memory there is and however much has spilled.
import { expect, test } from 'vitest';
import { Rig } from './rig.ts';

const kilobyte = 1024;
const slots = 100;
const sizes = { partitionBytes: 2 ** 20, segmentBytes: 16 * kilobyte, retainedLogBytes: 0, sliceEntries: 64 };

const textOf = (write: number): string => String(write).padEnd(kilobyte, '.');

/** Writes the rows in turn, as a node does, which waits while storage is congested. */
async function write(rig: Rig, rows: number, count: number, afterEach = (): void => {}): Promise<void> {
  for (let index = 0; index < count; index++) {
    rig.put((index % rows) % slots, `row ${index % rows}`, textOf(index));
    await rig.sync();
    while (rig.storage.congested) await rig.scheduler.run(1);
    afterEach();
  }
}

/** Syncs are made so slow that the time counts them. */
async function syncsToRestart(rig: Rig): Promise<number> {
  const delayMs = 1000;
  rig.stop('crash');
  rig.disk.delayMs = delayMs;
  const startMs = rig.scheduler.nowMs;
  await rig.open();
  rig.disk.delayMs = 0;
  return Math.round((rig.scheduler.nowMs - startMs) / delayMs);
}

test('much memory does not lengthen the log of a node that holds little', async () => {
  const checkpointLogBytes = 64 * kilobyte;
  const rig = await new Rig(1, { ...sizes, memtableBytes: 2 ** 30, checkpointLogBytes }).open();
  await write(rig, 10, 600, () => expect(rig.disk.bytes).toBeLessThan(2 * checkpointLogBytes));
});

test('a node that holds much checkpoints after about as much log as its rows take', async () => {
  const rows = 300;
  const rig = await new Rig(1, { ...sizes, memtableBytes: 2 ** 30, checkpointLogBytes: 16 * kilobyte }).open();
  let longestBytes = 0;
  await write(rig, rows, 5 * rows, () => {
    longestBytes = Math.max(longestBytes, rig.disk.bytes);
  });
  expect(longestBytes / (rows * kilobyte)).toBeGreaterThan(1);
  expect(longestBytes / (rows * kilobyte)).toBeLessThan(2.5);
});

test.each([900, 1000, 1100])(
  'a restart after %i large rows, most of them spilled, waits for no spill',
  async (rows) => {
    const roomy = { ...sizes, memtableBytes: 512 * kilobyte, checkpointLogBytes: 2 ** 21 };
    const [empty, rig] = [await new Rig(1, roomy).open(), await new Rig(1, roomy).open()];
    await write(rig, rows, rows);
    // One more may secure the log's tail.
    expect(await syncsToRestart(rig)).toBeLessThanOrEqual((await syncsToRestart(empty)) + 1);
    expect(rig.storage.congested).toBe(false);
    for (let row = 0; row < rows; row++)
      expect(String(rig.storage.get(row % slots, 0, `row ${row}`))).toBe(textOf(row));
  },
);
