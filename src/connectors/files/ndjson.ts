import { parseJson } from './json.ts';
import type { Line } from './lines.ts';
import { badFile, type InputRecord, Unreadable } from './records.ts';
import type { EventShape } from './schema.ts';

/** One JSON value a line. Blank lines are skipped. */
export async function* readNdjson(
  chunks: AsyncIterable<Line[]>,
  source: string,
  shape: EventShape,
): AsyncGenerator<InputRecord[]> {
  let isFirst = true;
  for await (const lines of chunks) {
    const records: InputRecord[] = [];
    for (const { number: line, text, problem } of lines) {
      const json = text.trim();
      if (problem !== undefined) records.push({ line, problem });
      else if (json !== '') {
        const payload = parseJson(json);
        if (isFirst) refuseDocument(source, json, payload, shape);
        isFirst = false;
        records.push(
          payload instanceof Unreadable ? { line, problem: `the line ${payload.reason}` } : { line, payload },
        );
      }
    }
    yield records;
  }
}

/** One message for a file that is a single JSON document, in place of one for each of its lines. */
function refuseDocument(source: string, json: string, payload: unknown, shape: EventShape): void {
  if (json === '{') throw badFile(source, "is indented JSON, not one value a line; convert it with: jq -c '.' FILE");
  if (/^\[\s*(?:\{|$)/.test(json) && (payload instanceof Unreadable || !shape.takesArrays)) {
    throw badFile(source, "is one JSON array, not one value a line; convert it with: jq -c '.[]' FILE");
  }
}
