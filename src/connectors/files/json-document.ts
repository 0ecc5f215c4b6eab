// JSON that is not one value a line: an array of records, or indented records one after another.
import { shown } from '../../app/name.ts';
import { limits } from '../../base/limits.ts';
import type { DateOrder } from './dates.ts';
import { parseJson } from './json.ts';
import { badFile, type InputRecord, isInline, Unreadable } from './records.ts';
import type { Shape } from './schema.ts';
import type { Text } from './source.ts';

export type JsonLayout = 'array' | 'indented' | 'ndjson';

/** What a JSON file is, from its first chunk. */
export function layoutOf({ head, encoding }: Text, source: string, shape: Shape): JsonLayout {
  const start = new TextDecoder(encoding.name).decode(head, { stream: true }).trimStart();
  if (/^(?:\/[/*]|#|```)/.test(start))
    throw badFile(source, 'starts with a comment or a code fence, which JSON cannot have; remove it');
  const firstLine = /^.*/.exec(start)![0];
  const rest = start.slice(firstLine.length);
  const isWhole = (): boolean => !(parseJson(firstLine, shape) instanceof Unreadable);
  const isIndented = firstLine.trim() === '{' || (/^[\r\n]+[ \t]/.test(rest) && /[{[,:]\s*$/.test(firstLine));
  if (start[0] === '{') return isIndented || isInline(source) ? 'indented' : 'ndjson';
  if (start[0] !== '[') return 'ndjson';
  // Each line may be a record that is itself an array.
  const areRecords = shape.takes('array') ? !/^\[\s*\[/.test(start) || shape.item(0).takes('array') : false;
  const mayBeRecords = areRecords || (rest.trim() !== '' && !shape.takes('object'));
  return mayBeRecords && isWhole() ? 'ndjson' : 'array';
}

/** Records are numbered from 1, since many may share a line. */
export async function* readJsonDocument(
  { chunks, encoding }: Text,
  source: string,
  layout: 'array' | 'indented',
  shape: Shape,
  dateOrder: DateOrder | undefined,
): AsyncGenerator<InputRecord[]> {
  const splitter = new ItemSplitter(layout === 'array');
  const decoder = encoding.decoder();
  const decoded = (chunk?: Buffer): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw badFile(source, encoding.complaint);
    }
  };
  let line = 0;
  const recordOf = (item: string | Unreadable): InputRecord => {
    const payload = typeof item === 'string' ? parseJson(item, shape, dateOrder) : item;
    line++;
    return payload instanceof Unreadable ? { line, problem: payload.said('the item') } : { line, payload };
  };
  for await (const chunk of chunks) {
    yield splitter.push(decoded(chunk)).map(recordOf);
    if (splitter.fault !== undefined) break;
  }
  const fault = splitter.fault ?? (decoded() || splitter.end());
  if (fault !== undefined) throw badFile(source, `line ${splitter.line}: ${fault}; ${line} items were read before it`);
}

const [lineFeed, space, quote, comma, backslash, byteOrderMark] = [10, 32, 34, 44, 92, 0xfeff];
const [openArray, closeArray, openObject, closeObject] = [91, 93, 123, 125];

/** Finds where each item ends, by its brackets and quotes. Whether it is JSON is left to `JSON.parse`. */
class ItemSplitter {
  line = 1;
  /** Why no further item can be found. */
  fault: string | undefined;
  /** The depth of the items: 1 in an array, and otherwise 0. */
  readonly #level: number;
  #depth = 0;
  #isInString = false;
  #isEscaped = false;
  #isInItem = false;
  /** The part of an item that earlier chunks held. Dropped once it is too long, while it is still counted. */
  #unfinished = '';
  #unfinishedLength = 0;

  constructor(isArray: boolean) {
    this.#level = isArray ? 1 : 0;
  }

  push(text: string): (string | Unreadable)[] {
    const items: (string | Unreadable)[] = [];
    let start = 0;
    for (let at = 0; at < text.length && this.fault === undefined; at++) {
      const code = text.charCodeAt(at);
      if (this.#isInString) this.#inString(code);
      else if (code <= space || code === byteOrderMark) this.line += Number(code === lineFeed);
      else if (this.#depth < this.#level) {
        // Arrays may follow one another, as the pages of an API do.
        if (code === openArray) this.#depth++;
        else this.fault = `${shown(text[at])} follows the end of the array`;
      } else if (this.#depth === this.#level && (code === comma || (code === closeArray && this.#level > 0))) {
        if (this.#isInItem) items.push(this.#finish(text.slice(start, at)));
        if (code === closeArray) this.#depth--;
      } else {
        if (!this.#isInItem) [this.#isInItem, start] = [true, at];
        if (code === quote) this.#isInString = true;
        else if (code === openArray || code === openObject) this.#depth++;
        else if (code === closeArray || code === closeObject) {
          if (--this.#depth < this.#level) this.fault = `${shown(text[at])} closes nothing`;
          else if (this.#depth === this.#level) items.push(this.#finish(text.slice(start, at + 1)));
        }
      }
    }
    if (this.#isInItem) this.#keep(text.slice(start));
    return items;
  }

  end(): string | undefined {
    return this.#depth > 0 || this.#isInItem ? 'the JSON is cut short, or lacks a closing bracket' : undefined;
  }

  #inString(code: number): void {
    if (code === lineFeed) this.fault = 'a string is not closed on its line';
    else if (this.#isEscaped) this.#isEscaped = false;
    else if (code === backslash) this.#isEscaped = true;
    else if (code === quote) this.#isInString = false;
  }

  #keep(text: string): void {
    this.#unfinishedLength += text.length;
    this.#unfinished = this.#unfinishedLength > limits.eventBytes ? '' : this.#unfinished + text;
  }

  #finish(rest: string): string | Unreadable {
    this.#keep(rest);
    const item = this.#unfinishedLength > limits.eventBytes ? oversized : this.#unfinished;
    this.#isInItem = false;
    this.#unfinished = '';
    this.#unfinishedLength = 0;
    return item;
  }
}

const oversized = new Unreadable(
  `is longer than the ${limits.eventBytes} bytes that an event may have; if it holds the records, take them out with: jq -c '.FIELD[]' FILE`,
);
