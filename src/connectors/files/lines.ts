import { isUtf8 } from 'node:buffer';
import { limits } from '../../base/limits.ts';

/** One line of a file. Every format is read from these, so all agree on sizes, encoding and line numbers. */
export interface Line {
  readonly number: number;
  text: string;
  /** Its line break, which a quoted CSV cell keeps. */
  readonly ending: string;
  /** Set if `text` is not what the file holds. */
  problem: string | undefined;
}

const lineFeed = 10;
const carriageReturn = 13;
const byteOrderMark = 0xfeff;

/** Cuts bytes at LF, CRLF or CR, and gives each chunk's complete lines at once. */
export async function* readLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Line[]> {
  const splitter = new LineSplitter();
  for await (const chunk of chunks) yield splitter.push(chunk);
  yield splitter.end();
}

class LineSplitter {
  #count = 0;
  /** The start of a line whose end has not come. Dropped once it is too long, while its bytes are still counted. */
  #unfinished: Buffer[] = [];
  #unfinishedBytes = 0;
  /** A chunk's last CR waits for the next chunk, which may start with its LF. */
  #holdsReturn = false;

  push(chunk: Buffer): Line[] {
    const bytes = this.#holdsReturn ? Buffer.concat([Buffer.of(carriageReturn), chunk]) : chunk;
    this.#holdsReturn = bytes.at(-1) === carriageReturn;
    return this.#take(this.#holdsReturn ? bytes.subarray(0, -1) : bytes);
  }

  end(): Line[] {
    return this.#unfinishedBytes > 0 || this.#holdsReturn ? this.#take(Buffer.of(lineFeed)) : [];
  }

  #take(bytes: Buffer): Line[] {
    const firstBreak = Math.min(indexOrEnd(bytes, '\n', 0), indexOrEnd(bytes, '\r', 0));
    this.#keep(bytes.subarray(0, firstBreak));
    if (firstBreak === bytes.length) return [];

    const end = Math.max(bytes.lastIndexOf(lineFeed), bytes.lastIndexOf(carriageReturn)) + 1;
    const lines = this.#decode(Buffer.concat([...this.#unfinished, bytes.subarray(firstBreak, end)]));
    if (this.#unfinishedBytes > limits.eventBytes) {
      lines[0]!.problem = `the line has ${this.#unfinishedBytes} bytes, and an event may have ${limits.eventBytes}; split it`;
    }
    this.#unfinished = [];
    this.#unfinishedBytes = 0;
    this.#keep(bytes.subarray(end));
    return lines;
  }

  #keep(bytes: Buffer): void {
    this.#unfinishedBytes += bytes.length;
    if (this.#unfinishedBytes > limits.eventBytes) this.#unfinished = [];
    else this.#unfinished.push(bytes);
  }

  #decode(block: Buffer): Line[] {
    if (isUtf8(block)) return this.#split(block.toString());
    // Latin-1 keeps one character for each byte, which lets us find the lines at fault and spare the others.
    const lines = this.#split(block.toString('latin1'));
    for (const line of lines) {
      const bytes = Buffer.from(line.text, 'latin1');
      line.text = withoutMark(bytes.toString());
      if (!isUtf8(bytes)) line.problem = 'the line is not valid UTF-8; save the file as UTF-8';
    }
    return lines;
  }

  /** `text` ends with a line break. */
  #split(text: string): Line[] {
    const lines: Line[] = [];
    let feedAt = -1;
    let returnAt = -1;
    for (let start = 0; start < text.length; ) {
      if (feedAt < start) feedAt = indexOrEnd(text, '\n', start);
      if (returnAt < start) returnAt = indexOrEnd(text, '\r', start);
      const end = Math.min(feedAt, returnAt);
      const ending = end === feedAt ? '\n' : text.charCodeAt(end + 1) === lineFeed ? '\r\n' : '\r';
      lines.push({ number: ++this.#count, text: withoutMark(text.slice(start, end)), ending, problem: undefined });
      start = end + ending.length;
    }
    return lines;
  }
}

function indexOrEnd(text: string | Buffer, wanted: string, from: number): number {
  const at = text.indexOf(wanted, from);
  return at < 0 ? text.length : at;
}

/** Files joined with `cat` have a byte order mark where each began, so any line may start with one. */
function withoutMark(text: string): string {
  return text.charCodeAt(0) === byteOrderMark ? text.slice(1) : text;
}
