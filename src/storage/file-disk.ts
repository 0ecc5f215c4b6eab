import { constants, fdatasync, writevSync } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Disk, DiskFile } from './disk.ts';
import { fileMode, folderMode, syncFolder } from './files.ts';
import { alignedStage, directAppends } from './log/direct-file.ts';
import { openLevelStore } from './store/level-store.ts';

const openFlags = constants.O_RDWR | constants.O_CREAT;

/** The real disk: files in a folder, and the store in a folder below it. */
export function fileDisk(folder: string): Disk {
  let stage: Buffer | undefined;
  return {
    list: () => readdir(folder),
    async open(name, use) {
      const direct = use === 'forLog' ? await openDirect(join(folder, name)) : undefined;
      if (!direct) return diskFile(await open(join(folder, name), openFlags, fileMode));
      stage ??= alignedStage();
      return { ...diskFile(direct), ...directAppends(direct.fd, stage) };
    },
    remove: (name) => rm(join(folder, name), { force: true }),
    syncFolder: () => syncFolder(folder),
    pathOf: (name) => join(folder, name),
    async openStore(onDamage) {
      if (await mkdir(join(folder, 'store'), { recursive: true, mode: folderMode })) await syncFolder(dirname(folder));
      return openLevelStore(join(folder, 'store'), onDamage);
    },
  };
}

/** Nothing where the system or the file system has no direct writes. */
async function openDirect(path: string): Promise<FileHandle | undefined> {
  if (!constants.O_DIRECT) return undefined;
  return open(path, openFlags | constants.O_DIRECT | constants.O_DSYNC, fileMode).catch(
    (error: NodeJS.ErrnoException) => (error.code === 'EINVAL' ? undefined : Promise.reject(error)),
  );
}

function diskFile(handle: FileHandle): DiskFile {
  return {
    size: async () => (await handle.stat()).size,
    async read(at, count) {
      const bytes = Buffer.allocUnsafe(count);
      let length = 0;
      while (length < count) {
        const { bytesRead } = await handle.read(bytes, length, count - length, at + length);
        if (bytesRead === 0) break;
        length += bytesRead;
      }
      return bytes.subarray(0, length);
    },
    write: (parts, at) => writeAll(handle.fd, parts, at),
    sync: (done) => fdatasync(handle.fd, done),
    close: () => handle.close(),
  };
}

/** A disk that fills up takes a part without an error, and gives the error when asked for the rest. */
function writeAll(descriptor: number, parts: readonly Uint8Array[], at: number): void {
  const written = writevSync(descriptor, parts as Uint8Array[], at);
  if (written < parts.reduce((sum, part) => sum + part.length, 0)) {
    writeAll(descriptor, [Buffer.concat(parts).subarray(written)], at + written);
  }
}
