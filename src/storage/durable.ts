import { readFile, stat } from 'node:fs/promises';
import type { Durable } from '../base/world.ts';
import { damaged, diskFailure } from './disk.ts';
import { replaceFile, unlessMissing } from './files.ts';
import { bodyOf, frameOf } from './log/frame.ts';

/**
 * A `Durable` in a file, on any thread. A write costs two syncs, the file's and the folder's. Two alternating copies
 * would need only one, but damage to the newer could not be told from a torn write, and would bring back the older.
 */
export function openDurable(path: string): Durable {
  // Made once the value is on disk, so that a value which is lost is not taken for one that was never written.
  const witness = `${path}.written`;
  let hasWitness = false;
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
        if (!frame && (await unlessMissing(stat(witness)))) throw damaged(path, 'is missing');
        const body = frame && bodyOf(frame);
        if (frame && !body) throw damaged(path, 'does not match its checksum');
        return body;
      }),
    write(bytes) {
      const frame = frameOf(bytes);
      return inTurn(async () => {
        await replaceFile(path, frame);
        if (!hasWitness && !(await unlessMissing(stat(witness)))) await replaceFile(witness, '');
        hasWitness = true;
      });
    },
  };
}
