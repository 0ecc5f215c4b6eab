import type { FileHandle } from 'node:fs/promises';
import { hashBytes } from '../../base/hash.ts';

/**
 * A place in a generation. Names move, inodes are used again and compression changes times, so generations are known
 * by their content. Part of the stored format: what is optional here is missing from the positions of 0.1.0.
 */
export interface FilePosition {
  /** At 0 the position is in no generation, but before all that are not `earlier`. */
  readonly offset: number;
  /** Lines before the offset. */
  readonly line: number;
  /** The start of the first line, which is at `headAt`, and the last bytes before the offset. */
  readonly head: Mark;
  readonly headAt?: number;
  readonly tail: Mark;
  /** As much of the generation's lead as was read. */
  readonly lead?: Mark;
  /** The leads of the rotated files that are done with: read, or there before the source. */
  readonly earlier?: readonly EarlierMark[];
  /** What 0.1.0 kept in place of `earlier`: the generation's time when it was read. */
  readonly modifiedMs?: number;
  /** Decides between generations with the same content. */
  readonly inode: string;
  /** The path at which the generation was written, since a link may be pointed elsewhere. */
  readonly base?: string;
  /** The last line was taken before its line break was complete, so this many bytes of it are to be read again. */
  readonly unendedBytes?: number;
  /** The offset is within a line that was rejected for its length. */
  readonly isInLongLine: boolean;
  /** Nothing more is expected of the generation, so nothing is lost if it is deleted. */
  readonly isFinished: boolean;
}

export type Mark = readonly [length: number, hash: number];

/**
 * A lead that is short may grow, or be only the header with which later files start too. So it stands for a longer one
 * only in the file that it names.
 */
export type EarlierMark = readonly [...Mark, file?: number | 'any'];

/** A few lines of a log, and so a few of its timestamps. */
export const markBytesMax = 256;
/** A file's lead is its first bytes after any hole. This many reach past a banner that every generation starts with. */
export const leadBytesMax = 4096;
/** Keeps a position to a few kB. */
export const earlierMax = 200;

export function markOf(bytes: Uint8Array): Mark {
  return [bytes.length, hashBytes(bytes)];
}

export function startsWith(bytes: Buffer, [length, hash]: EarlierMark): boolean {
  return bytes.length >= length && hashBytes(bytes.subarray(0, length)) === hash;
}

/** Before every generation but the earlier ones. */
export function positionAfter(earlier: readonly EarlierMark[], inode: string, base: string): FilePosition {
  const empty = markOf(new Uint8Array());
  return { offset: 0, line: 0, head: empty, tail: empty, earlier, inode, base, isInLongLine: false, isFinished: true };
}

export async function bytesAt(file: FileHandle, offset: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
  return buffer.subarray(0, bytesRead);
}

/** Whether the file's first line is that of the position's generation. */
export function startsAlike(file: FileHandle, { head, headAt = 0 }: FilePosition): Promise<boolean> {
  return hasMark(file, headAt, head);
}

/** Whether the file, whose lead is given, has what was read up to the position. */
export async function holds(file: FileHandle, lead: Buffer, position: FilePosition): Promise<boolean> {
  const { offset, tail } = position;
  const isAlike = position.lead ? startsWith(lead, position.lead) : await startsAlike(file, position);
  return isAlike && hasMark(file, offset - tail[0], tail);
}

async function hasMark(file: FileHandle, offset: number, mark: Mark): Promise<boolean> {
  return startsWith(await bytesAt(file, offset, mark[0]), mark);
}
