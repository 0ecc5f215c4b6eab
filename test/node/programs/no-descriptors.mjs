// Opens storage with ever more descriptors to spare, and prints each failure until it opens.
import { closeSync, openSync } from 'node:fs';
import { systemClock, systemRandom } from '../../../src/base/system.ts';
import { silentLog } from '../../../src/base/world.ts';
import { openDataFolder } from '../../../src/storage/data-folder.ts';
import { openStorage } from '../../../src/storage/open.ts';
import { sizesFor } from '../../../src/storage/sizes.ts';

async function openAndClose() {
  const world = { clock: systemClock, random: systemRandom, log: silentLog };
  const folder = await openDataFolder(process.argv[2]);
  try {
    await (await openStorage(folder.disk, world, { ...sizesFor(16), onFailure() {} })).close();
  } finally {
    await folder.close();
  }
}

await openAndClose();
console.log('opened');
const held = [];
try {
  for (;;) held.push(openSync('/dev/null'));
} catch {}
for (const descriptor of held) {
  const failure = await openAndClose().catch((error) => error);
  if (!failure) break;
  console.log(`${failure.code} ${failure.message}`);
  closeSync(descriptor);
}
