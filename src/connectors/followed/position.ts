import type { FileHandle } from 'node:fs/promises';
import { hashBytes } from '../../base/hash.ts';

/** A place in a generation. Names move and inodes are used again, so the generation is known by its content. */
export interface FilePosition {
  readonly offset: number;
  /** Lines before the offset. */
  readonly line: number;
  /** The file's first bytes, and the last ones before the offset. */
  readonly head: Mark;
  readonly tail: Mark;
  /** Decides between generations with the same content. */
  readonly inode: string;
  /** The generation's time when it was read. Those of later times come after it. */
  readonly modifiedMs: number;
  /** The offset is within a line that was rejected for its length. */
  readonly isInLongLine: boolean;
  /** Nothing more is expected of the generation, so nothing is lost if it is deleted. */
  readonly isFinished: boolean;
}

type Mark = readonly [length: number, hash: number];

/** A few lines of a log, and so a few of its timestamps. */
export const markBytesMax = 256;

export function markOf(bytes: Uint8Array): Mark {
  return [bytes.length, hashBytes(bytes)];
}

/** In no generation: before all that were changed after a time. */
export function positionAfter(modifiedMs: number): FilePosition {
  const empty = markOf(new Uint8Array());
  return { offset: 0, line: 0, head: empty, tail: empty, inode: '', modifiedMs, isInLongLine: false, isFinished: true };
}

export async function bytesAt(file: FileHandle, offset: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
  return buffer.subarray(0, bytesRead);
}

/** Whether the file starts as the position's generation did. */
export function startsAlike(file: FileHandle, { head }: FilePosition): Promise<boolean> {
  return hasMark(file, 0, head);
}

/** Whether the file has what was read up to the position. */
export async function holds(file: FileHandle, position: FilePosition): Promise<boolean> {
  const { offset, tail } = position;
  return (await startsAlike(file, position)) && hasMark(file, offset - tail[0], tail);
}

async function hasMark(file: FileHandle, offset: number, [length, hash]: Mark): Promise<boolean> {
  const bytes = await bytesAt(file, offset, length);
  return bytes.length === length && hashBytes(bytes) === hash;
}
