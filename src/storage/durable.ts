import { readFile } from 'node:fs/promises';
import type { Durable } from '../base/world.ts';
import { damaged, diskFailure } from './disk.ts';
import { replaceFile, unlessMissing } from './files.ts';
import { bodyOf, frameOf } from './frame.ts';

/**
 * A `Durable` in a file, on any thread. A write costs two syncs, the file's and the folder's. Two alternating copies
 * would need only one, but damage to the newer could not be told from a torn write, and would bring back the older.
 */
export function openDurable(path: string): Durable {
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>): Promise<T> => {
    const result = last.then(work).catch((error: unknown) => Promise.reject(diskFailure(path, error)));
    last = result.catch(() => {});
    return result;
  };
  return {
    read: () =>
      inTurn(async () => {
        const frame = await unlessMissing(readFile(path));
        const body = frame && bodyOf(frame);
        if (frame && !body) throw damaged(path, 'does not match its checksum');
        return body;
      }),
    write(bytes) {
      const frame = frameOf(bytes);
      return inTurn(() => replaceFile(path, frame));
    },
  };
}
