import { constants, createReadStream } from 'node:fs';
import { access, stat } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { Encoding, encodingOf, holeBytes } from './encoding.ts';
import { badFile, isInline } from './records.ts';

/** A chunk's records stay in the young generation, and no line inside one chunk can pass the size limit. */
const chunkBytes = 64 * 1024;

/** A text file that is open. */
export interface Text {
  readonly encoding: Encoding;
  /** The first chunk, which `chunks` gives again. */
  readonly head: Buffer;
  readonly chunks: AsyncIterable<Buffer>;
  close(): Promise<unknown>;
}

export function isCompressed(source: string): boolean {
  return /\.gz$/i.test(source);
}

/** Does not open the file: that would use up a named pipe. */
export async function checkReadable(source: string): Promise<void> {
  if (source === '-' || isInline(source)) return;
  try {
    if ((await stat(source)).isDirectory()) throw badFile(source, 'is a folder; name the files in it');
    await access(source, constants.R_OK);
  } catch (thrown) {
    throw explain(source, thrown);
  }
}

/** With `needsContent` the head reaches past leading white space, for which a slow pipe may have to be waited on. */
export async function openText(source: string, stated: Encoding, needsContent: boolean): Promise<Text> {
  const rest = readBytes(source);
  const close = (): Promise<unknown> => rest.return(undefined);
  try {
    let head: Buffer = Buffer.alloc(0);
    const isShort = (): boolean => {
      // A pipe may cut a byte order mark in two.
      if (head.length === 0 || (head.length < 3 && head[0]! >= 0xef)) return true;
      if (!needsContent || head.length >= chunkBytes) return false;
      return new TextDecoder(encodingOf(source, head, stated).name).decode(head, { stream: true }).trim() === '';
    };
    while (isShort()) {
      const next = await rest.next();
      if (next.done) break;
      head = Buffer.concat([head, next.value]);
      head = head.subarray(holeBytes(head, stated));
    }
    async function* chunks(): AsyncGenerator<Buffer> {
      yield head;
      yield* rest;
    }
    return { encoding: encodingOf(source, head, stated), head, chunks: chunks(), close };
  } catch (thrown) {
    await close();
    throw thrown;
  }
}

/** All the text of a file or of stdin. */
export async function readWhole(source: string, maxBytes: number): Promise<string> {
  const { chunks, encoding } = await openText(source, new Encoding(), false);
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw badFile(source, `is larger than the limit of ${maxBytes} bytes`);
    parts.push(chunk);
  }
  const text = encoding.decode(Buffer.concat(parts));
  if (text === undefined) throw badFile(source, `is not valid ${encoding.name.toUpperCase()}; convert it to UTF-8`);
  return text.replace(/^\uFEFF/, '');
}

/** The bytes of a file or of stdin, unpacked, as they arrive. */
async function* readBytes(source: string): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of open(source) as AsyncIterable<Buffer>) {
      for (let at = 0; at < chunk.length; at += chunkBytes) yield chunk.subarray(at, at + chunkBytes);
    }
  } catch (thrown) {
    throw explain(source, thrown);
  }
}

function open(source: string): Readable {
  if (source === '-') return process.stdin;
  if (isInline(source)) return Readable.from([Buffer.from(source)]);
  const file = createReadStream(source, { highWaterMark: chunkBytes });
  // A failure of either stream reaches the reader through the last one, so the callback has nothing to do.
  return isCompressed(source) ? pipeline(file, createGunzip({ chunkSize: chunkBytes }), () => {}) : file;
}

function explain(source: string, thrown: unknown): SlotmeshError {
  if (thrown instanceof SlotmeshError) return thrown;
  switch ((thrown as NodeJS.ErrnoException).code) {
    case 'ENOENT':
    case 'ENOTDIR':
      return badFile(source, 'no such file; check the path');
    case 'EACCES':
      return badFile(source, 'this user may not read it; check its permissions');
    case 'Z_BUF_ERROR':
      return badFile(source, 'the gzip data is cut short; copy or compress the file again');
    case 'Z_DATA_ERROR':
      return badFile(source, `is damaged or not gzip (${messageOf(thrown)}); copy or compress the file again`);
    default:
      return badFile(source, `cannot be read (${messageOf(thrown)})`);
  }
}
