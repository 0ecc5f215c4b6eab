// The few file operations that the data folder is built from.
import { open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';

/** Data is for its owner only. */
export const fileMode = 0o600;
export const folderMode = 0o700;

export async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** Makes the creation, renaming and removal of the folder's files survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

/** The file is the old one or the new one whenever the power fails. */
export async function replaceFile(path: string, bytes: Uint8Array | string): Promise<void> {
  const file = await open(`${path}.new`, 'w', fileMode);
  try {
    await file.writeFile(bytes);
    await file.datasync();
  } finally {
    await file.close();
  }
  await rename(`${path}.new`, path);
  await syncFolder(dirname(path));
}
