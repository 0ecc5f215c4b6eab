import type { FileHandle } from 'node:fs/promises';
import { type Generation, openGeneration } from './generations.ts';
import { type FilePosition, holds, positionAfter, startsAlike } from './position.ts';

/** Where reading goes on. The file is open, and is the caller's to close. */
export interface Opened {
  readonly generation: Generation;
  readonly file: FileHandle;
  readonly position: FilePosition;
}

/** A rotation is under way, or there is no file to read yet. */
export const notNow = 'not-now';

/** Compression may round a file's time down to this. */
const timeGrainMs = 1000;

/**
 * Finds the generation that a position is in or, if that one is finished, the next. Where the generation is gone
 * unfinished, gives the position from which to go on without it.
 */
export async function resume(
  generations: readonly Generation[],
  position: FilePosition,
): Promise<Opened | { readonly afterLoss: FilePosition } | typeof notNow> {
  const candidates = generations
    .filter(
      ({ isLive, modifiedMs }) => position.offset > 0 && (isLive || modifiedMs > position.modifiedMs - timeGrainMs),
    )
    .sort((one, other) => Number(other.inode === position.inode) - Number(one.inode === position.inode));
  // Lines written between a copy and the truncation may have been read, and then the copy ends before the position.
  let shortCopy: Generation | undefined;
  for (const generation of candidates) {
    const file = await openGeneration(generation);
    if (!file) return notNow;
    let isKept = false;
    try {
      if (await holds(file, position)) {
        const isSpent = position.isFinished && !generation.isLive && (await file.stat()).size === position.offset;
        if (isSpent) return await openStart(generations[generations.indexOf(generation) + 1]);
        isKept = true;
        return { generation, file, position: { ...position, inode: generation.inode, isFinished: false } };
      }
      const isShort = !generation.isLive && (await file.stat()).size < position.offset;
      if (isShort && (await startsAlike(file, position))) shortCopy ??= generation;
    } finally {
      if (!isKept) await file.close();
    }
  }
  if (!position.isFinished)
    return { afterLoss: positionAfter(Math.max(position.modifiedMs, shortCopy?.modifiedMs ?? 0)) };
  return openStart(generations.find(({ isLive, modifiedMs }) => isLive || modifiedMs > position.modifiedMs));
}

async function openStart(generation: Generation | undefined): Promise<Opened | typeof notNow> {
  const file = generation && (await openGeneration(generation));
  if (!file) return notNow;
  return {
    generation,
    file,
    position: { ...positionAfter(generation.modifiedMs), inode: generation.inode, isFinished: false },
  };
}
