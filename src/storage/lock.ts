// Node cannot lock a file. An empty LevelDB can, and the system lifts that lock however the process ends.
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { SlotmeshError } from '../base/errors.ts';
import { diskFailure } from './disk.ts';

export const lockName = 'lock';

/** LevelDB refuses a second open in one process too, but closes the file as it does, which lifts the first lock. */
const lockedHere = new Set<string>();

/** Takes a path without links, and returns the function that lifts the lock. */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  if (lockedHere.has(folder)) throw locked(folder);
  lockedHere.add(folder);
  const path = join(folder, lockName);
  const level = new ClassicLevel(path);
  try {
    await level.open().catch(async (error: unknown) => {
      if (isLocked(error)) throw error;
      // It holds no data, so damage to it is mended by starting afresh.
      for (const name of await readdir(path)) if (name !== 'LOCK') await rm(join(path, name), { force: true });
      await level.open();
    });
  } catch (error) {
    lockedHere.delete(folder);
    throw isLocked(error) ? locked(folder) : diskFailure(folder, (error as Error).cause ?? error);
  }
  let lifted: Promise<void> | undefined;
  return () => {
    lifted ??= level.close().finally(() => lockedHere.delete(folder));
    return lifted;
  };
}

function isLocked(error: unknown): boolean {
  return (error as { cause?: { code?: string } }).cause?.code === 'LEVEL_LOCKED';
}

function locked(folder: string): SlotmeshError {
  return new SlotmeshError('DATA_LOCKED', `${folder} is in use by another node; give each node its own data folder`);
}
