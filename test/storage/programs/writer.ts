// Writes to the given data folder until it is killed, and prints each count of records that is synced.
import { writeSync } from 'node:fs';
import { openDataFolder } from '../../../src/storage/data-folder.ts';
import { openIn, writeRecords } from '../folder-rig.ts';

const recordsMax = 1_000_000;

const storage = await openIn(await openDataFolder(process.argv[2]!));
// So that the kill finds a purge at any of its steps.
void (async () => {
  for (let epoch = 1; epoch < recordsMax; epoch++) await storage.purge(epoch);
})();
for (let count = 0; count < recordsMax; ) {
  count = await writeRecords(storage, 20);
  writeSync(1, `${count}\n`);
}
