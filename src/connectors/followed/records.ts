// Reads a block of a generation, and gives its records, each with the position after it.

import type { FileHandle } from 'node:fs/promises';
import { basename } from 'node:path';
import { limits } from '../../base/limits.ts';
import { type Encoding, encodingOf } from '../files/encoding.ts';
import type { LineReader } from '../files/line-records.ts';
import { type Line, LineSplitter, tooLong } from '../files/lines.ts';
import type { SourceRecord } from '../source.ts';
import { type Lead, leadOf } from './contents.ts';
import { bytesAt, type FilePosition, holds, markBytesMax, markOf } from './position.ts';

export type LineRecord = SourceRecord<FilePosition>;

/** The longest line, and a CRLF in any encoding. */
export const readBytesMax = limits.eventBytes + 4;

/** What one read of a generation gave. */
export interface Block extends Lead {
  /** The file's name, for messages. */
  readonly name: string;
  readonly encoding: Encoding;
  readonly offset: number;
  readonly bytes: Buffer;
}

/**
 * The bytes after a position, or nothing if the file may have been truncated. `textAt` is where its text was last seen
 * to start.
 */
export async function readBlock(
  file: FileHandle,
  path: string,
  stated: Encoding,
  position: FilePosition,
  { textAt, size }: { textAt: number; size: number },
): Promise<Block | undefined> {
  const before = await leadOf(file, textAt);
  const encoding = encodingOf(path, before.lead, stated);
  const offset = blockOffset(position, before.start, encoding);
  const length = before.lead.length > 0 ? Math.min(Math.max(size - offset, 0), readBytesMax) : 0;
  const bytes = await bytesAt(file, offset, length);
  // Checked after the read: bytes from a file that was truncated and has grown again must not be used.
  const { start, lead } = await leadOf(file, textAt);
  const isSame = size >= textAt && start === before.start && before.lead.equals(lead.subarray(0, before.lead.length));
  if (!isSame || !(await holds(file, lead, position))) return undefined;
  return { name: basename(path), encoding, offset, bytes, start, lead };
}

function blockOffset({ offset, unendedBytes = 0 }: FilePosition, start: number, { unitBytes }: Encoding): number {
  // 0.1.0 took UTF-16 for bytes, and could stop in the middle of a line feed.
  const next = Math.ceil((offset - unendedBytes) / unitBytes) * unitBytes;
  return Math.max(next, start - (start % unitBytes));
}

/** A last line without its line break is left for later, unless `takesLast`. */
export function* recordsIn(
  block: Block,
  from: FilePosition,
  read: LineReader,
  takesLast: boolean,
): Generator<LineRecord> {
  const { name, encoding, offset, bytes, start } = block;
  let isAgain = from.isInLongLine || Boolean(from.unendedBytes);
  const splitter = new LineSplitter(encoding, { line: from.line - Number(isAgain), offset });
  const lines = splitter.push(bytes);
  const isFull = bytes.length === readBytesMax;
  if (!isFull || lines.length === 0) {
    lines.push(...splitter.end().filter(({ ending }) => ending !== '' || takesLast || isFull));
  }

  let { head, headAt, lead } = from;
  let lineAt = offset;
  for (const line of lines) {
    const { end, number } = line;
    const textEnd = end - line.ending.length * encoding.unitBytes;
    const isInLongLine = line.ending === '' && (isFull || (isAgain && from.isInLongLine));
    // A lone CR at the end of a block may be half of a CRLF.
    const isOpen = end === offset + bytes.length && !isInLongLine && !line.ending.endsWith('\n');
    const unendedBytes = isOpen ? end - (line.ending === '' ? lineAt : textEnd) : 0;
    if (number === 1 && lineAt <= start)
      [head, headAt] = [markOf(bytes.subarray(0, Math.min(end - offset, markBytesMax))), offset];
    if (!lead || lead[0] < block.lead.length) lead = markOf(block.lead.subarray(0, end - start));
    const position: FilePosition = {
      offset: end,
      line: number,
      head,
      headAt,
      tail: markOf(bytes.subarray(Math.max(end - offset - markBytesMax, 0), end - offset)),
      lead,
      earlier: from.earlier,
      inode: from.inode,
      base: from.base,
      unendedBytes,
      isInLongLine,
      isFinished: false,
    };
    const place = `${name} line ${number}`;
    const hasGrown = isAgain && !from.isInLongLine && textEnd > from.offset;
    if (hasGrown) yield { position: from, place, problem: readTooSoon };
    if (!isAgain || hasGrown) yield recordOf(line, isInLongLine, read, position, place);
    else if (end > from.offset) yield { position };
    isAgain = false;
    lineAt = end;
  }
}

const readTooSoon = 'the line was taken without a line break and has grown since, so it is now taken again, whole';

function recordOf(line: Line, isCut: boolean, read: LineReader, position: FilePosition, place: string): LineRecord {
  if (isCut) return { position, place, problem: tooLong };
  const record = read(line);
  if (!record) return { position };
  return 'problem' in record
    ? { position, place, problem: record.problem }
    : { position, place, payload: record.payload };
}
