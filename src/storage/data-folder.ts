import { chmod, mkdir, readdir, readFile, realpath, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { invariant, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { systemRandom } from '../base/system.ts';
import type { Durable } from '../base/world.ts';
import { type Disk, damaged, diskFailure } from './disk.ts';
import { openDurable } from './durable.ts';
import { fileDisk } from './file-disk.ts';
import { folderMode, replaceFile, syncFolder, unlessMissing } from './files.ts';
import { lockFolder, lockName } from './lock.ts';
import { purgedEpochIn } from './purge-mark.ts';

export { openDurable };

/** Rises with any change that an older version would misread. */
export const formatVersion = 2;

const identityName = 'slotmesh.json';
const slotsName = 'slots';
const asideName = 'damaged';

/** Each may be as large as the live data, and is only of use to someone who looks for the cause. */
const asideMax = 2;

interface FolderIdentity {
  readonly id: string;
  readonly format: number;
}

export interface DataFolder {
  /** Random, and kept for as long as the folder is. */
  readonly id: string;
  readonly disk: Disk;
  /** Another thread opens the same value with `openDurable(path)`. Use each value from one place only. */
  durable(name: string): Durable & { readonly path: string };
  /** Moves the log and the store out of the way, so that storage starts as a new, empty copy. Close it first. */
  setAside(): Promise<void>;
  /** Removes the folders that were set aside without having had a purge of this epoch. */
  purgeAside(epoch: number): Promise<void>;
  close(): Promise<void>;
}

/** Its id, if a node has ever used it. Throws for a folder that `openDataFolder` would refuse. */
export async function dataFolderId(path: string): Promise<string | undefined> {
  try {
    return (await unlessMissing(readIdentity(path)))?.id;
  } catch (error) {
    throw diskFailure(path, error);
  }
}

export function durablePath(folder: string, name: string): string {
  invariant(/^[\w-]+$/.test(name), 'a durable value has a plain name');
  return join(folder, `${name}.value`);
}

/** Locks a node's data folder, and makes it if it is missing or empty. A folder that is refused stays untouched. */
export async function openDataFolder(path: string): Promise<DataFolder> {
  let unlock: (() => Promise<void>) | undefined;
  try {
    const firstMade = await mkdir(path, { recursive: true, mode: folderMode });
    if (firstMade) await syncFolder(dirname(firstMade));
    const folder = await realpath(path);
    await readIdentity(folder);
    unlock = await lockFolder(folder);
    // Read again, since another process may have founded the folder before the lock was ours.
    const { id, format } = (await readIdentity(folder)) ?? (await found(folder));
    // Every reader takes the older layouts too, so this only keeps an older version from opening what is written next.
    if (format < formatVersion) await writeIdentity(folder, id);
    return {
      id,
      disk: fileDisk(join(folder, slotsName)),
      durable(name) {
        const path = durablePath(folder, name);
        return { ...openDurable(path), path };
      },
      setAside: () => setAside(folder).catch((error: unknown) => Promise.reject(diskFailure(folder, error))),
      purgeAside: (epoch) =>
        purgeAside(folder, epoch).catch((error: unknown) => Promise.reject(diskFailure(folder, error))),
      close: unlock,
    };
  } catch (error) {
    await unlock?.();
    throw diskFailure(path, error);
  }
}

/** Nothing for a folder that is yet to be founded. */
async function readIdentity(folder: string): Promise<FolderIdentity | undefined> {
  const path = join(folder, identityName);
  const names = await readdir(folder);
  if (!names.includes(identityName)) {
    if (names.includes(lockName) && names.some((name) => name === slotsName || name.endsWith('.value'))) {
      throw damaged(path, 'is missing');
    }
    const harmless = ['lost+found', lockName, `${identityName}.new`];
    const foreign = names.find((name) => !name.startsWith('.') && !harmless.includes(name));
    if (foreign === undefined) return undefined;
    throw new SlotmeshError('BAD_SETTING', `${folder} holds "${foreign}" and is not a data folder; name an empty one`);
  }
  const { format, id, checksum } = parseIdentity(await readFile(path, 'utf8'));
  if (typeof format === 'number' && format > formatVersion) {
    throw new SlotmeshError(
      'DATA_TOO_NEW',
      `${folder} has format ${format}, and this version reads up to ${formatVersion}; upgrade Slotmesh`,
    );
  }
  const isKnown = typeof format === 'number' && Number.isInteger(format) && format >= 1;
  if (!isKnown || typeof id !== 'string' || checksum !== crc32(id)) throw damaged(path, 'is damaged');
  return { id, format };
}

function parseIdentity(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}

async function found(folder: string): Promise<FolderIdentity> {
  // A mounted volume may belong to someone else. What we make inside it is closed to others all the same.
  await chmod(folder, folderMode).catch(() => {});
  const id = randomId(systemRandom);
  await writeIdentity(folder, id);
  return { id, format: formatVersion };
}

function writeIdentity(folder: string, id: string): Promise<void> {
  const text = JSON.stringify({ format: formatVersion, id, checksum: crc32(id) });
  return replaceFile(join(folder, identityName), `${text}\n`);
}

async function purgeAside(folder: string, epoch: number): Promise<void> {
  const aside = join(folder, asideName);
  for (const entry of (await unlessMissing(readdir(aside, { withFileTypes: true }))) ?? []) {
    const path = join(aside, entry.name);
    if (!entry.isDirectory() || purgedEpochIn(await readdir(path)) >= epoch) continue;
    await rm(path, { recursive: true, force: true });
    await syncFolder(aside);
  }
}

async function setAside(folder: string): Promise<void> {
  const aside = join(folder, asideName);
  await mkdir(aside, { recursive: true, mode: folderMode });
  const numbers = (await readdir(aside))
    .map(Number)
    .filter(Number.isInteger)
    .sort((a, b) => b - a);
  for (const number of numbers.slice(asideMax - 1)) await rm(join(aside, String(number)), { recursive: true });
  await unlessMissing(rename(join(folder, slotsName), join(aside, String((numbers[0] ?? 0) + 1))));
  await syncFolder(aside);
  await syncFolder(folder);
}
