import { limits } from '../../base/limits.ts';
import { type Encoding, utf8 } from './encoding.ts';

/** One line of a file. Followed files and all formats of lines are read from these, so they agree on what a line is. */
export interface Line {
  readonly number: number;
  text: string;
  /** Its line break, which a quoted CSV cell keeps. Empty if the file ends without one. */
  readonly ending: string;
  /** The offset after its line break, if the splitter was told where it starts. */
  end: number;
  /** Set if `text` is not what the file holds. */
  problem: string | undefined;
}

const lineFeed = 10;
const carriageReturn = 13;
const byteOrderMark = 0xfeff;

export const tooLong = `the line is longer than the ${limits.eventBytes} bytes that an event may have; split it`;

/** Gives each chunk's complete lines at once. */
export async function* readLines(chunks: AsyncIterable<Buffer>, encoding: Encoding = utf8): AsyncGenerator<Line[]> {
  const splitter = new LineSplitter(encoding);
  for await (const chunk of chunks) yield splitter.push(chunk);
  yield splitter.end();
}

/** Cuts bytes at LF, CRLF or CR. Only a line that spans chunks, or opens one, is checked for its length. */
export class LineSplitter {
  readonly #encoding: Encoding;
  #count: number;
  /** Where the unfinished line starts. */
  #offset: number;
  readonly #givesOffsets: boolean;
  /** The start of a line whose end has not come. Dropped once it is too long, while its bytes are still counted. */
  #unfinished: Buffer[] = [];
  #unfinishedBytes = 0;
  /** Half a code unit waits for the next chunk, and so does a last CR, which that chunk may complete with an LF. */
  #held: Buffer = Buffer.alloc(0);

  /** `from` is the place of the first chunk in its file, for a reader that needs to come back to a line's end. */
  constructor(encoding: Encoding, from?: { readonly line: number; readonly offset: number }) {
    this.#encoding = encoding;
    this.#count = from?.line ?? 0;
    this.#offset = from?.offset ?? 0;
    this.#givesOffsets = from !== undefined;
  }

  push(chunk: Buffer): Line[] {
    const encoding = this.#encoding;
    const { unitBytes } = encoding;
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    const whole = bytes.length - (bytes.length % unitBytes);
    const length =
      whole > 0 && encoding.unitAt(bytes, whole - unitBytes) === carriageReturn ? whole - unitBytes : whole;
    this.#held = bytes.subarray(length);

    let [firstBreak, end] = [0, length];
    while (firstBreak < length && !isBreak(encoding.unitAt(bytes, firstBreak))) firstBreak += unitBytes;
    this.#keep(bytes.subarray(0, firstBreak));
    if (firstBreak === length) return [];
    while (!isBreak(encoding.unitAt(bytes, end - unitBytes))) end -= unitBytes;
    const lines = this.#finish(bytes.subarray(firstBreak, end));
    this.#keep(bytes.subarray(end, length));
    return lines;
  }

  /** The last line, if it has no line break or a lone CR. */
  end(): Line[] {
    return this.#unfinishedBytes + this.#held.length > 0 ? this.#finish(this.#held) : [];
  }

  #keep(bytes: Buffer): void {
    this.#unfinishedBytes += bytes.length;
    if (this.#unfinishedBytes > limits.eventBytes) this.#unfinished = [];
    else this.#unfinished.push(bytes);
  }

  /** The unfinished line, and the others in the bytes that follow it. */
  #finish(rest: Buffer): Line[] {
    const isTooLong = this.#unfinishedBytes > limits.eventBytes;
    if (isTooLong) this.#offset += this.#unfinishedBytes;
    const block = Buffer.concat([...this.#unfinished, rest]);
    const lines = this.#decode(block);
    if (isTooLong) lines[0]!.problem = tooLong;
    this.#count += lines.length;
    this.#offset += block.length;
    this.#unfinished = [];
    this.#unfinishedBytes = 0;
    return lines;
  }

  #decode(block: Buffer): Line[] {
    const encoding = this.#encoding;
    const { unitBytes } = encoding;
    const text = encoding.decode(block);
    const lines = this.#split(text ?? encoding.units(block));
    const hasWideCharacters = text !== undefined && text.length * unitBytes !== block.length;
    if (hasWideCharacters && this.#givesOffsets) this.#measure(lines, encoding.units(block));
    lines.at(-1)!.end = this.#offset + block.length;
    if (text !== undefined) return lines;

    // Each line is decoded by itself, to find those at fault and spare the others.
    let start = 0;
    for (const line of lines) {
      const bytes = block.subarray(start, line.end - this.#offset - line.ending.length * unitBytes);
      const decoded = encoding.decode(bytes);
      if (decoded === undefined) line.problem = `the line ${encoding.complaint}`;
      else line.text = withoutMark(decoded);
      start = line.end - this.#offset;
    }
    return lines;
  }

  /** Gives one line at least. Their ends are right if each character took one code unit. */
  #split(text: string): Line[] {
    const { unitBytes } = this.#encoding;
    const lines: Line[] = [];
    let [start, feedAt, returnAt] = [0, -1, -1];
    do {
      if (feedAt < start) feedAt = indexOrEnd(text, '\n', start);
      if (returnAt < start) returnAt = indexOrEnd(text, '\r', start);
      const end = Math.min(feedAt, returnAt);
      const ending =
        end === text.length ? '' : end === feedAt ? '\n' : text.charCodeAt(end + 1) === lineFeed ? '\r\n' : '\r';
      lines.push({
        number: this.#count + lines.length + 1,
        text: withoutMark(text.slice(start, end)),
        ending,
        end: this.#offset + (end + ending.length) * unitBytes,
        problem: undefined,
      });
      start = end + ending.length;
    } while (start < text.length);
    return lines;
  }

  #measure(lines: readonly Line[], units: string): void {
    let end = 0;
    for (const line of lines) {
      end = units.indexOf(line.ending, end) + line.ending.length;
      line.end = this.#offset + end * this.#encoding.unitBytes;
    }
  }
}

function isBreak(unit: number): boolean {
  return unit === lineFeed || unit === carriageReturn;
}

function indexOrEnd(text: string, wanted: string, from: number): number {
  const at = text.indexOf(wanted, from);
  return at < 0 ? text.length : at;
}

/** Files joined with `cat` have a byte order mark where each began, so any line may start with one. */
function withoutMark(text: string): string {
  return text.charCodeAt(0) === byteOrderMark ? text.slice(1) : text;
}
