// The formats that have one record a line, for files that are read once, followed files and HTTP bodies.
import type { DateOrder } from './dates.ts';
import { parseJson } from './json.ts';
import type { Line } from './lines.ts';
import { badFile, type InputRecord, Unreadable } from './records.ts';
import type { Shape } from './schema.ts';

/** Gives `undefined` for a line that is skipped. */
export type LineReader = (line: Line) => InputRecord | undefined;

export function readTextLine({ number: line, text, problem }: Line): InputRecord {
  return problem === undefined ? { line, payload: { text } } : { line, problem };
}

/** A field that the event requires and a line of text cannot fill. */
export function lackedByText(shape: Shape): string | undefined {
  return shape.required.find((field) => field !== 'text');
}

/** One JSON value a line. Blank lines are skipped. */
export function jsonLineReader(shape: Shape, dateOrder: DateOrder | undefined): LineReader {
  return ({ number: line, text, problem }) => {
    if (problem !== undefined) return { line, problem };
    const json = text.trim();
    if (json === '') return undefined;
    const payload = parseJson(json, shape, dateOrder);
    return payload instanceof Unreadable ? { line, problem: payload.said('the line') } : { line, payload };
  };
}

/** `documentFix` is what to do with a JSON document, where there is a better way than converting it. */
export async function* readNdjson(
  chunks: AsyncIterable<Line[]>,
  source: string,
  shape: Shape,
  { dateOrder, documentFix }: { dateOrder?: DateOrder | undefined; documentFix?: string | undefined } = {},
): AsyncGenerator<InputRecord[]> {
  const read = jsonLineReader(shape, dateOrder);
  let first: Line | undefined;
  for await (const lines of chunks) {
    if (!first) {
      first = lines.find(({ text, problem }) => problem === undefined && text.trim() !== '');
      if (first) refuseDocument(source, first.text, shape, documentFix);
    }
    yield lines.map(read).filter((record) => record !== undefined);
  }
}

/** One message for a file that is a single JSON document, in place of one for each of its lines. */
export function refuseDocument(source: string, firstLine: string, shape: Shape, fix?: string): void {
  const json = firstLine.trim();
  const refuse = (what: string, filter: string): never => {
    throw badFile(source, `is ${what}, not one value a line; ${fix ?? `convert it with: jq -c '${filter}' FILE`}`);
  };
  if (json === '{') refuse('indented JSON', '.');
  if (/^\[\s*(?:\{|$)/.test(json) && (!shape.takes('array') || parseJson(json, shape) instanceof Unreadable)) {
    refuse('one JSON array', '.[]');
  }
}
