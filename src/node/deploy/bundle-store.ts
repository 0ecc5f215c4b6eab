import { mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { hashOf } from '../../client/deploying.ts';
import { diskFailure } from '../../storage/disk.ts';
import { folderMode, replaceFile, syncFolder, unlessMissing } from '../../storage/files.ts';

/** Bundles that the topology does not name: those of deploys that are under way, or were refused. */
const unlistedMax = 3;

/** A node's bundles, by hash. */
export interface BundleStore {
  /** Nothing if it is missing or damaged. */
  read(hash: string): Promise<Uint8Array | undefined>;
  /** Keeps it through a power cut, and drops the oldest of those that are not `listed`. */
  write(hash: string, code: Uint8Array, listed: readonly string[]): Promise<void>;
}

export function folderBundles(folder: string): BundleStore {
  let last: Promise<unknown> = Promise.resolve();

  async function write(hash: string, code: Uint8Array, listed: readonly string[]): Promise<void> {
    if (await mkdir(folder, { recursive: true, mode: folderMode })) await syncFolder(dirname(folder));
    await replaceFile(join(folder, hash), code);
    const others = (await readdir(folder)).filter((name) => name !== hash && !listed.includes(name));
    const dated = await Promise.all(others.map(async (name) => ({ name, ...(await stat(join(folder, name))) })));
    for (const { name } of dated.sort((a, b) => b.mtimeMs - a.mtimeMs).slice(unlistedMax)) await rm(join(folder, name));
  }

  const fail = (error: unknown): Promise<never> => Promise.reject(diskFailure(folder, error));
  return {
    async read(hash) {
      const code = await unlessMissing(readFile(join(folder, hash))).catch(fail);
      return code && hashOf(code) === hash ? code : undefined;
    },
    write(hash, code, listed) {
      const written = last.then(() => write(hash, code, listed)).catch(fail);
      last = written.catch(() => {});
      return written;
    },
  };
}

/** For a node without a data folder. */
export function memoryBundles(): BundleStore {
  const bundles = new Map<string, Uint8Array>();
  return {
    read: async (hash) => bundles.get(hash),
    async write(hash, code, listed) {
      const others = [...bundles.keys()].filter((other) => !listed.includes(other));
      for (const other of others.slice(0, -unlistedMax)) bundles.delete(other);
      bundles.set(hash, code);
    },
  };
}
