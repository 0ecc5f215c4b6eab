// Format 1 used LevelDB's snapshots, so its stores may hold a key's versions in neighbouring tables, or the older above
// the newer. A point read then finds the older one, but an iterator weighs all versions and finds the newest. So such
// a store is copied through an iterator into a new one, which takes its place.
import { mkdir, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ClassicLevel, type DatabaseOptions } from 'classic-level';
import { folderMode, syncFolder, unlessMissing } from '../files.ts';

export type Level = ClassicLevel<Buffer, Buffer>;

/** In every store on which no snapshot was ever open across a write. */
const soundKey = Buffer.of(0xff);

const pageEntries = 10_000;
const pageBytes = 2 * 1024 * 1024;

export function isMarkedSound(level: Level): boolean {
  return level.getSync(soundKey) !== undefined;
}

export function markSound(level: Level): Promise<void> {
  return level.put(soundKey, Buffer.of(), { sync: true });
}

/** Leaves a copy for `adoptRewrite`. Call it as soon as the store is open, since it may be compacting already. */
export async function rewrite(
  level: Level,
  options: DatabaseOptions<Buffer, Buffer>,
  checkSource: () => Promise<void>,
): Promise<void> {
  // It keeps the tables as they are now, whatever is compacted meanwhile.
  const source = level.iterator({ highWaterMarkBytes: pageBytes });
  const draftPath = `${level.location}.new`;
  await checkSource();
  await rm(draftPath, { recursive: true, force: true });
  await mkdir(draftPath, { mode: folderMode });
  const writeBatch: Level = new ClassicLevel(draftPath, options);
  try {
    for (let page = await source.nextv(pageEntries); page.length > 0; page = await source.nextv(pageEntries)) {
      await writeBatch.batch(
        page.map(([key, value]) => ({ type: 'put', key, value })),
        { sync: true },
      );
    }
    await markSound(writeBatch);
    await writeBatch.close();
  } catch (error) {
    await writeBatch.close();
    // It may be what filled the disk.
    await rm(draftPath, { recursive: true, force: true });
    throw error;
  }
  await syncFolder(draftPath);
  await rename(draftPath, `${level.location}.whole`);
}

/** Puts a finished copy, if there is one, in the place of the closed store. After a crash it can be run again. */
export async function adoptRewrite(path: string): Promise<void> {
  if (!(await unlessMissing(stat(`${path}.whole`)))) return;
  // The copy's name must be on disk before the original goes.
  await syncFolder(dirname(path));
  await rm(path, { recursive: true, force: true });
  await rename(`${path}.whole`, path);
  await syncFolder(dirname(path));
}
