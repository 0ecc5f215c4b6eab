// What a generation holds, whether or not it is compressed.
import { type FileHandle, mkdtemp, open, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../../base/errors.ts';
import { unlessMissing } from '../../storage/files.ts';
import { holeBytes, utf8 } from '../files/encoding.ts';
import type { Listed } from './generations.ts';
import { bytesAt, leadBytesMax } from './position.ts';

export interface Lead {
  /** Where its text starts, which is after any hole. */
  readonly start: number;
  /** Its first bytes from there, by which it is known. */
  readonly lead: Buffer;
}

export type Generation = Listed & Lead;

/** Thrown when a path no longer leads to the generation that was listed there. */
export class Moved extends Error {}

const chunkBytes = 256 * 1024;

export function isPacked({ path }: Listed): boolean {
  return path.endsWith('.gz');
}

/** A file that is damaged or forbidden is known by its inode, so that it is in the way only if it has to be read. */
export async function withLead(listed: Listed): Promise<Generation> {
  let file: FileHandle | undefined;
  try {
    file = await openListed(listed);
    return { ...listed, ...(await leadIn(isPacked(listed) ? unpacking(file) : chunksOf(file, 0))) };
  } catch (error) {
    if (!/^(?:EACCES$|Z_)/.test((error as NodeJS.ErrnoException).code ?? '')) throw error;
    return { ...listed, start: 0, lead: Buffer.from(`unreadable ${listed.inode}.`) };
  } finally {
    await file?.close();
  }
}

/** `from` is known to be no later than the start of the text. */
export function leadOf(file: FileHandle, from: number): Promise<Lead> {
  return leadIn(chunksOf(file, from), from);
}

async function leadIn(chunks: AsyncIterable<Buffer>, from = 0): Promise<Lead> {
  let [start, lead] = [from, Buffer.alloc(0)];
  for await (const chunk of chunks) {
    const hole = lead.length === 0 ? holeBytes(chunk, utf8) : 0;
    start += hole;
    lead = Buffer.concat([lead, chunk.subarray(hole, hole + leadBytesMax - lead.length)]);
    if (lead.length === leadBytesMax) break;
  }
  return { start, lead };
}

/** Most files have no hole, so the first chunk is no longer than a lead. */
async function* chunksOf(file: FileHandle, from: number): AsyncGenerator<Buffer> {
  for (let at = from; ; ) {
    const chunk = await bytesAt(file, at, at === from ? leadBytesMax : chunkBytes);
    if (chunk.length === 0) return;
    at += chunk.length;
    yield chunk;
  }
}

function unpacking(packed: FileHandle): AsyncIterable<Buffer> {
  // A failure of either stream reaches the reader through the last one, so the callback has nothing to do.
  return pipeline(chunksOf(packed, 0), createGunzip(), () => {});
}

/** A compressed generation is unpacked first. */
export async function openGeneration(listed: Listed): Promise<FileHandle> {
  const file = await openListed(listed);
  if (!isPacked(listed)) return file;
  try {
    return await unpacked(file);
  } catch (error) {
    throw new Error(`${listed.path} cannot be unpacked: ${messageOf(error)}`, { cause: error });
  } finally {
    await file.close();
  }
}

async function openListed({ path, inode }: Listed): Promise<FileHandle> {
  const file = await unlessMissing(open(path));
  if (file && String((await file.stat({ bigint: true })).ino) === inode) return file;
  await file?.close();
  throw new Moved();
}

/** The copy has no name, so not even a crash leaves it behind. */
async function unpacked(packed: FileHandle): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), 'slotmesh-'));
  const copy = await open(join(folder, 'unpacked'), 'w+').finally(() => rm(folder, { recursive: true }));
  try {
    await writeFile(copy, unpacking(packed));
    return copy;
  } catch (error) {
    await copy.close();
    throw error;
  }
}
