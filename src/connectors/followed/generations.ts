// A followed file's generations are the file at its path and those that rotation has made of it.
import { type FileHandle, mkdtemp, open, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { SlotmeshError } from '../../base/errors.ts';
import { unlessMissing } from '../../storage/files.ts';

export interface Generation {
  readonly path: string;
  readonly isLive: boolean;
  readonly inode: string;
  readonly modifiedMs: number;
  readonly size: number;
}

/** What rotation adds to a name: a number or a date. */
const suffix = /^[._-]\d[\d._T-]*$/;
/** Before the extension a bare number is not enough, since `worker-2.log` is no generation of `worker.log`. */
const infix = /^(\.\d+|[._-]\d{4}-?\d\d-?\d\d[\d._T-]*)$/;

/** Oldest first, and the live one last. */
export async function generationsOf(path: string): Promise<Generation[]> {
  const [folder, live] = [dirname(path), basename(path)];
  const names = await readdir(folder);
  // While both exist, the compressed file is still being written.
  const isKin = (name: string): boolean =>
    name.endsWith('.gz')
      ? isRotated(name.slice(0, -3), live) && !names.includes(name.slice(0, -3))
      : isRotated(name, live);
  const found = await Promise.all(
    names.filter((name) => name === live || isKin(name)).map((name) => generationAt(join(folder, name), name === live)),
  );
  const generations = found.filter((generation) => generation !== undefined);
  // A live path that is a link leads to a file which may also be listed by its own name.
  const liveInode = generations.find(({ isLive }) => isLive)?.inode;
  return generations.filter(({ isLive, inode }) => isLive || inode !== liveInode).sort(byAge);
}

/** Differs once a rotation has happened. */
export function layoutOf(generations: readonly Generation[]): string {
  return generations.map(({ path, inode }) => `${inode} ${path}`).join('\n');
}

/** Gives `undefined` if the path no longer leads to that generation. A compressed one is unpacked first. */
export async function openGeneration({ path, inode }: Generation): Promise<FileHandle | undefined> {
  const file = await unlessMissing(open(path));
  if (!file) return undefined;
  const isSame = String((await file.stat({ bigint: true })).ino) === inode;
  if (isSame && !path.endsWith('.gz')) return file;
  try {
    return isSame ? await unpacked(file) : undefined;
  } finally {
    await file.close();
  }
}

/** The copy has no name, so not even a crash leaves it behind. */
async function unpacked(packed: FileHandle): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), 'slotmesh-'));
  const copy = await open(join(folder, 'unpacked'), 'w+').finally(() => rm(folder, { recursive: true }));
  try {
    await pipeline(packed.createReadStream(), createGunzip(), (bytes) => writeFile(copy, bytes));
    return copy;
  } catch (error) {
    await copy.close();
    throw error;
  }
}

export async function generationAt(path: string, isLive: boolean): Promise<Generation | undefined> {
  const stats = await unlessMissing(stat(path, { bigint: true }));
  if (!stats) return undefined;
  if (isLive && !stats.isFile())
    throw new SlotmeshError('BAD_INPUT', `${path} is not a regular file, so it cannot be followed`);
  return {
    path,
    isLive,
    inode: String(stats.ino),
    modifiedMs: Number(stats.mtimeNs / 1000n) / 1000,
    size: Number(stats.size),
  };
}

function isRotated(name: string, live: string): boolean {
  if (name.startsWith(live) && suffix.test(name.slice(live.length))) return true;
  const extension = extname(live);
  const stem = basename(live, extension);
  return (
    name.startsWith(stem) &&
    name.endsWith(extension) &&
    infix.test(name.slice(stem.length, name.length - extension.length))
  );
}

/** Where times are equal, `log.2` is older than `log.1`. */
function byAge(one: Generation, other: Generation): number {
  const byName = other.path.localeCompare(one.path, 'en', { numeric: true });
  return Number(one.isLive) - Number(other.isLive) || one.modifiedMs - other.modifiedMs || byName;
}
