// Storage in a real data folder, where record N puts N in one of a few hundred rows.
import type { SlotmeshError } from '../../src/base/errors.ts';
import { systemClock, systemRandom } from '../../src/base/system.ts';
import { silentLog } from '../../src/base/world.ts';
import type { Storage } from '../../src/storage/contract.ts';
import type { DataFolder } from '../../src/storage/data-folder.ts';
import { RecordBuilder } from '../../src/storage/log/write-batch.ts';
import { openStorage } from '../../src/storage/open.ts';

export const rowCount = 300;

/** Rows both spill and are saved as images. */
const sizes = {
  partitionBytes: 20_000,
  checkpointLogBytes: 32_768,
  segmentBytes: 16_384,
  retainedLogBytes: 0,
  paddingBytes: 4096,
};

export function openIn(folder: DataFolder, onFailure: (error: SlotmeshError) => void = () => {}): Promise<Storage> {
  return openStorage(
    folder.disk,
    { clock: systemClock, random: systemRandom, log: silentLog },
    { ...sizes, onFailure },
  );
}

/** Resolves to the count of all records, once they are synced. */
export function writeRecords(storage: Storage, count: number): Promise<number> {
  const writeBatch = new RecordBuilder();
  const last = storage.position(1).batch + count;
  for (let batch = last - count + 1; batch <= last; batch++) {
    const value = Buffer.from(String(batch).padEnd(100));
    writeBatch.put(1, 0, `row ${batch % rowCount}`, value, 0, value.length);
    storage.append(writeBatch.seal({ epoch: 1, batch }));
  }
  return new Promise((resolve) => storage.sync(() => resolve(last)));
}

/** Returns the count of records, having checked that every row holds what the last of them put there. */
export function checkRecords(storage: Storage): number {
  const last = storage.position(1).batch;
  for (let batch = last; batch > Math.max(0, last - rowCount); batch--) {
    const found = Number(storage.get(1, 0, `row ${batch % rowCount}`)?.toString());
    if (found !== batch) throw new Error(`record ${batch} reads as ${found}`);
  }
  return last;
}
