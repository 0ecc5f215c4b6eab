// The epoch of the last purge is the name of an empty file, which can be read in a folder that was set aside as damaged.
import type { Disk } from './disk.ts';

const prefix = 'purged-';

export function purgedEpochIn(names: readonly string[]): number {
  return Math.max(0, ...names.filter(isMark).map((name) => Number(name.slice(prefix.length))));
}

export async function markPurged(disk: Disk, epoch: number): Promise<void> {
  const earlier = (await disk.list()).filter((name) => isMark(name) && name !== prefix + epoch);
  await (await disk.open(prefix + epoch)).close();
  await disk.syncFolder();
  for (const name of earlier) await disk.remove(name);
}

function isMark(name: string): boolean {
  return name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length));
}
