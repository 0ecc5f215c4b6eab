import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { adviceOn } from '../base/advice.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';

/** A temporary file that has no name by the time that it is written, so it goes with this process however that ends. */
export async function unnamedFile(purpose: string, contents: string | AsyncIterable<Buffer>): Promise<FileHandle> {
  const path = join(tmpdir(), `slotmesh-${randomUUID()}`);
  try {
    const file = await open(path, 'wx+', 0o600);
    await unlink(path);
    await writeFile(file, contents);
    return file;
  } catch (error) {
    throw new SlotmeshError(
      'DISK_FAILED',
      `cannot ${purpose} in the temporary folder (${messageOf(error)}); ${adviceOn(error, 'check the disk')}, or set TMPDIR`,
    );
  }
}
