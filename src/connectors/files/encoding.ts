import { isUtf8 } from 'node:buffer';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { badFile } from './records.ts';

/** How a file's bytes spell text. */
export class Encoding {
  readonly name: string;
  /** The width of a line feed. */
  readonly unitBytes: 1 | 2;
  /** What to say of bytes that `decode` refuses. */
  readonly complaint: string;

  /** Takes the labels of the WHATWG Encoding Standard. */
  constructor(label = 'utf-8') {
    try {
      this.name = new TextDecoder(label).encoding;
    } catch {
      const wanted = 'a name such as utf-8, utf-16le, windows-1252 or shift_jis';
      throw new SlotmeshError('BAD_SETTING', `--encoding must be ${wanted}, found ${shown(label)}`);
    }
    this.unitBytes = this.name.startsWith('utf-16') ? 2 : 1;
    const example = this.name === 'utf-8' ? ', such as --encoding windows-1252' : '';
    this.complaint = `is not valid ${this.name.toUpperCase()}; name the file's encoding with --encoding${example}`;
  }

  /** Throws at bytes that are not valid. */
  decoder(): InstanceType<typeof TextDecoder> {
    return new TextDecoder(this.name, { fatal: true, ignoreBOM: true });
  }

  decode(bytes: Buffer): string | undefined {
    if (this.name === 'utf-8') return isUtf8(bytes) ? bytes.toString() : undefined;
    const decoder = this.decoder();
    try {
      // Unless it streams, Node.js 20 reads Windows-1252 as Latin-1, which has no € and no curly quotes.
      return decoder.decode(bytes, { stream: true }) + decoder.decode();
    } catch {
      return undefined;
    }
  }

  unitAt(bytes: Buffer, offset: number): number {
    if (this.unitBytes === 1) return bytes[offset]!;
    return this.name === 'utf-16be' ? bytes.readUInt16BE(offset) : bytes.readUInt16LE(offset);
  }

  /** One character for each code unit, valid or not, so that a line break's index gives its offset. */
  units(bytes: Buffer): string {
    if (this.unitBytes === 1) return bytes.toString('latin1');
    const whole = bytes.subarray(0, bytes.length - (bytes.length % 2));
    return (this.name === 'utf-16be' ? Buffer.from(whole).swap16() : whole).toString('utf16le');
  }
}

export const utf8 = new Encoding();

export const tarArchive = 'is a tar archive; unpack it, or pipe one file of it: tar -xOf ARCHIVE FILE | slotmesh …';

/** How files begin, read as Latin-1. */
const byteOrderMarks: readonly (readonly [start: string, encoding: Encoding])[] = [
  ['\xef\xbb\xbf', utf8],
  ['\xff\xfe', new Encoding('utf-16le')],
  ['\xfe\xff', new Encoding('utf-16be')],
];
const foreignStarts: readonly (readonly [starts: readonly string[], causeAndFix: string])[] = [
  [['\xff\xfe\0\0'], 'is UTF-32; save it as UTF-8'],
  [['\x1f\x8b'], 'is compressed; give it a name that ends in .gz, or pipe it through gunzip'],
  [['\xfd7zXZ', '\x28\xb5\x2f\xfd', 'BZh91AY', '7z\xbc\xaf'], 'is compressed, and not by gzip; unpack it first'],
  [['PK\x03\x04', '\xd0\xcf\x11\xe0'], 'is a spreadsheet or a zip archive; save it as CSV, or unpack it'],
  [['PAR1\x15'], 'is Parquet; export it as CSV or NDJSON'],
];
const tarMarkAt = 257;

/** The encoding that a file's byte order mark names, else the stated one. Refuses a file that is not text. */
export function encodingOf(source: string, firstBytes: Buffer, stated: Encoding): Encoding {
  const head = firstBytes.toString('latin1', 0, 512);
  for (const [starts, causeAndFix] of foreignStarts) {
    if (starts.some((start) => head.startsWith(start))) throw badFile(source, causeAndFix);
  }
  if (head.startsWith('ustar', tarMarkAt) && head.includes('\0')) throw badFile(source, tarArchive);
  const encoding = byteOrderMarks.find(([start]) => head.startsWith(start))?.[1] ?? stated;
  if (encoding.unitBytes === 1 && head.slice(0, 8).includes('\0')) {
    throw badFile(source, 'holds zero bytes; if it is UTF-16 text, pass --encoding utf-16le or --encoding utf-16be');
  }
  return encoding;
}

const zeros = Buffer.alloc(4096);

/**
 * The length of the zeros with which the bytes begin. A writer that does not append goes on at its old offset when
 * its log is truncated, and so leaves a hole before the text.
 */
export function holeBytes(bytes: Buffer, { unitBytes }: Encoding): number {
  let length = 0;
  while (zeros.equals(bytes.subarray(length, length + zeros.length))) length += zeros.length;
  while (bytes[length] === 0) length++;
  return length - (length % unitBytes);
}
