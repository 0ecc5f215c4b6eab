// An open LevelDB cannot be renamed, so a store that is rewritten while it is in use goes on in `store.1`, `store.2` and
// so on. Such a folder counts once it holds the mark of being whole. The next opening gives it the plain name back.
import { mkdir, readdir, rename, rm, stat, statfs, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { fileMode, folderMode, syncFolder, unlessMissing } from '../files.ts';

const wholeName = 'whole';

/** What a copy leaves free, for the log and checkpoints that are written meanwhile. */
const spareBytes = 64 * 1024 * 1024;

export async function makeSuccessor(path: string, number: number): Promise<string> {
  await mkdir(`${path}.${number}`, { mode: folderMode });
  return `${path}.${number}`;
}

/** From here on a restart opens this folder. */
export async function markWhole(folder: string): Promise<void> {
  await syncFolder(folder);
  await writeFile(join(folder, wholeName), '', { mode: fileMode, flush: true });
  await syncFolder(folder);
  await syncFolder(dirname(folder));
}

/** Puts the latest whole successor in the closed store's place, and removes the rest. After a crash it can be run again. */
export async function adoptSuccessor(path: string): Promise<void> {
  const prefix = `${basename(path)}.`;
  const numbers = ((await unlessMissing(readdir(dirname(path)))) ?? [])
    .filter((name) => name.startsWith(prefix))
    .map((name) => Number(name.slice(prefix.length)))
    .filter(Number.isInteger);
  let latest: string | undefined;
  for (const folder of numbers.sort((a, b) => b - a).map((number) => `${path}.${number}`)) {
    if (!latest && (await unlessMissing(stat(join(folder, wholeName))))) {
      // The crash may have come before the mark was synced.
      await markWhole(folder);
      latest = folder;
    } else await removeFolder(folder);
  }
  if (!latest) return;
  await removeFolder(path);
  await rename(latest, path);
  await syncFolder(dirname(path));
}

/** A file at a time, since thousands at once would take all the threads that the log needs too. */
export async function removeFolder(folder: string): Promise<void> {
  for (const name of (await unlessMissing(readdir(folder))) ?? []) await rm(join(folder, name), { force: true });
  await rm(folder, { recursive: true, force: true });
  await syncFolder(dirname(folder));
}

export async function hasRoom(folder: string): Promise<boolean> {
  const { bavail, bsize } = await statfs(folder);
  return bavail * bsize > spareBytes;
}
