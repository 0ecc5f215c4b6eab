// A snapshot on disk: a start mark, a frame with the format's version, a frame for each part, the SHA-256 of all
// that, and an end mark. Frames find damage before it is decoded; the hash finds frames that are missing or moved.
import { createHash, randomUUID } from 'node:crypto';
import { type FileHandle, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { decode, encode } from '../base/codec.ts';
import { invariant, messageOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { SnapshotHead, SnapshotPart } from '../client/snapshot.ts';
import { fileMode, syncFolder, unlessMissing } from '../storage/files.ts';
import { bodyOf, frameBytes, frameHeadBytes, frameOf } from '../storage/log/frame.ts';

const formatVersion = 2;
const startMark = Buffer.from('slotmesh snapshot\n');
const endMark = Buffer.from('\nend of snapshot\n');
const hashBytes = 32;
/** A part crosses a link in one frame; a length far beyond that is damage, and must not be allocated. */
const partBytesMax = 2 * limits.frameBytes;

/** If the parts end in an error, so do these, before the checksum and the end mark. */
export async function* snapshotBytes(parts: AsyncIterable<SnapshotPart>): AsyncGenerator<Buffer, void> {
  const hash = createHash('sha256');
  const hashed = (bytes: Buffer): Buffer => {
    hash.update(bytes);
    return bytes;
  };
  yield hashed(Buffer.concat([startMark, frameOf(Buffer.from(String(formatVersion)))]));
  for await (const part of parts) yield hashed(frameOf(encode(part)));
  yield Buffer.concat([hash.digest(), endMark]);
}

/** Returns the file's size. The file is for its owner only, and is the old one or the whole new one at any moment. */
export async function writeSnapshotFile(path: string, parts: AsyncIterable<SnapshotPart>): Promise<number> {
  const draft = `${path}.${randomUUID().slice(0, 8)}.partial`;
  try {
    const old = await unlessMissing(stat(path));
    if (old && !old.isFile()) throw badFile(path, 'is a folder or a device; name a file');
    const file = await open(draft, 'wx', fileMode);
    try {
      for await (const bytes of snapshotBytes(parts)) await file.writeFile(bytes);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(draft, path);
    await syncFolder(dirname(path));
    return (await stat(path)).size;
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw isSystemError(error) ? new SlotmeshError('DISK_FAILED', `cannot write ${path}: ${messageOf(error)}`) : error;
  }
}

/** Reads the whole snapshot, and throws unless all of it is sound. */
export async function checkSnapshot(parts: AsyncIterable<SnapshotPart>): Promise<SnapshotHead> {
  let head: SnapshotHead | undefined;
  for await (const part of parts) if (part.kind === 'head') head = part;
  invariant(head, 'a sound snapshot has a head');
  return head;
}

/** The parts, each checked. Only reaching the end without an error shows that they were all of them. */
export async function* readSnapshotFile(path: string): AsyncGenerator<SnapshotPart, void> {
  let file: FileHandle | undefined;
  try {
    if (!(await stat(path)).isFile())
      throw badFile(path, 'is a folder or a device; name a snapshot file, or - for stdin');
    file = await open(path, 'r');
    yield* readOpenSnapshot(path, file);
  } catch (error) {
    if (!isSystemError(error)) throw error;
    throw badFile(
      path,
      error.code === 'ENOENT' ? 'does not exist; check the path' : `cannot be read: ${error.message}`,
    );
  } finally {
    await file?.close();
  }
}

/** Like `readSnapshotFile`, from a file that is open. `path` only names it in errors. */
export async function* readOpenSnapshot(path: string, file: FileHandle): AsyncGenerator<SnapshotPart, void> {
  const read = async (at: number, length: number): Promise<Buffer> => {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, Math.max(at, 0));
    return buffer.subarray(0, bytesRead);
  };
  const { size } = await file.stat();
  const start = await read(0, startMark.length);
  if (size === 0 || !start.equals(startMark.subarray(0, size))) {
    throw badFile(path, 'is not a snapshot; name a file that slotmesh snapshot wrote');
  }
  const hasEndMark = (await read(size - endMark.length, endMark.length)).equals(endMark);
  const hash = createHash('sha256').update(start);
  const end = size - endMark.length - hashBytes;
  let at = start.length;
  const unsound = (): SlotmeshError => {
    const how = hasEndMark ? `is damaged at or after byte ${at}` : 'is truncated: its end mark is missing';
    return new SlotmeshError('DATA_DAMAGED', `${path} ${how}; use another copy`);
  };
  const nextBody = async (): Promise<Buffer> => {
    const length = frameBytes(await read(at, frameHeadBytes));
    const frame = length <= partBytesMax && at + length <= size ? await read(at, length) : undefined;
    const body = frame && bodyOf(frame);
    if (!body) throw unsound();
    hash.update(frame);
    at += length;
    return body;
  };

  // Before the end mark counts, since a later format may end in another way.
  const version = Number((await nextBody()).toString());
  if (version > formatVersion) {
    const cause = `${path} is of the newer snapshot format ${version}, and this slotmesh reads ${formatVersion}`;
    throw new SlotmeshError('DATA_TOO_NEW', `${cause}; upgrade it`);
  }
  if (!hasEndMark || at >= end) throw unsound();
  while (at < end) yield decode<SnapshotPart>(await nextBody());
  if (at === end && hash.digest().equals(await read(end, hashBytes))) return;
  throw new SlotmeshError('DATA_DAMAGED', `${path} is damaged: its checksum does not match; use another copy`);
}

function badFile(path: string, causeAndFix: string): SlotmeshError {
  return new SlotmeshError('BAD_INPUT', `${path} ${causeAndFix}`);
}

function isSystemError(error: unknown): error is NodeJS.ErrnoException {
  return error instanceof Error && 'syscall' in error;
}
