import { constants, createReadStream } from 'node:fs';
import { access, stat } from 'node:fs/promises';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { badFile } from './records.ts';

/** A chunk's records stay in the young generation, and no line inside one chunk can pass the size limit. */
const chunkBytes = 64 * 1024;

/** How files that are not UTF-8 text begin, read as Latin-1. They are named, never decoded. */
const foreignStarts: readonly (readonly [starts: readonly string[], causeAndFix: string])[] = [
  [['\xff\xfe', '\xfe\xff'], 'is UTF-16; save it as UTF-8'],
  [['\x1f\x8b'], 'is compressed; give it a name that ends in .gz, or pipe it through gunzip'],
  [['PK\x03\x04', '\xd0\xcf\x11\xe0'], 'is a spreadsheet or a zip archive; save it as CSV in UTF-8, or unpack it'],
];

export function isCompressed(source: string): boolean {
  return /\.gz$/i.test(source);
}

/** Does not open the file: that would use up a named pipe. */
export async function checkReadable(source: string): Promise<void> {
  if (source === '-') return;
  try {
    if ((await stat(source)).isDirectory()) throw badFile(source, 'is a folder; name the files in it');
    await access(source, constants.R_OK);
  } catch (thrown) {
    throw explain(source, thrown);
  }
}

/** The bytes of a file or of stdin, unpacked, as they arrive. */
export async function* readBytes(source: string): AsyncGenerator<Buffer> {
  let isFirst = true;
  try {
    for await (const chunk of open(source) as AsyncIterable<Buffer>) {
      if (isFirst) refuseForeign(source, chunk.toString('latin1', 0, 8));
      isFirst = false;
      for (let at = 0; at < chunk.length; at += chunkBytes) yield chunk.subarray(at, at + chunkBytes);
    }
  } catch (thrown) {
    throw explain(source, thrown);
  }
}

function open(source: string): Readable {
  if (source === '-') return process.stdin;
  const file = createReadStream(source, { highWaterMark: chunkBytes });
  // A failure of either stream reaches the reader through the last one, so the callback has nothing to do.
  return isCompressed(source) ? pipeline(file, createGunzip({ chunkSize: chunkBytes }), () => {}) : file;
}

function refuseForeign(source: string, head: string): void {
  for (const [starts, causeAndFix] of foreignStarts) {
    if (starts.some((start) => head.startsWith(start))) throw badFile(source, causeAndFix);
  }
  if (head.includes('\0')) throw badFile(source, 'holds zero bytes, so it is UTF-16 or not text; save it as UTF-8');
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
