// A unit's states in the order of their keys, in bounded memory: sorted runs go to disk and are merged.
import type { FileHandle } from 'node:fs/promises';
import { toJson } from '../base/json.ts';
import { type OutputFlags, printJson, printRows, showsTables, stdoutClosed } from './output.ts';
import { unnamedFile } from './unnamed-file.ts';

interface Keyed {
  readonly key: string;
  readonly state: unknown;
}

type Row = readonly [key: string, json: string];

/** With their keys and arrays, rows of this much JSON take about 100 MB. */
const runCharactersDefault = 16 * 1024 * 1024;

export async function printStates(states: AsyncIterable<Keyed>, flags: OutputFlags): Promise<void> {
  const lines = sortedLines(states);
  if (showsTables(flags)) await printRows(parsed(lines), flags, columnsOf);
  else {
    for await (const line of lines) {
      if (stdoutClosed.aborted) break;
      await printJson(line);
    }
  }
}

/** Each `{ key, state }` as JSON, sorted by the keys' UTF-16 code units. */
export async function* sortedLines(
  states: AsyncIterable<Keyed> | Iterable<Keyed>,
  runCharacters: number = runCharactersDefault,
): AsyncGenerator<string> {
  const files: FileHandle[] = [];
  let rows: Row[] = [];
  let characters = 0;
  try {
    for await (const { key, state } of states) {
      const json = toJson({ key, state });
      rows.push([key, json]);
      characters += json.length;
      if (characters < runCharacters) continue;
      const lines = rows.sort(byKey).map(([, line]) => line);
      files.push(await unnamedFile('sort', lines.join('\n')));
      [rows, characters] = [[], 0];
    }
    yield* merge([rows.sort(byKey).values(), ...files.map(rowsIn)]);
  } finally {
    await Promise.all(files.map((file) => file.close()));
  }
}

function byKey([one]: Row, [other]: Row): number {
  return one < other ? -1 : 1;
}

async function* rowsIn(file: FileHandle): AsyncGenerator<Row> {
  let rest = '';
  for await (const chunk of file.createReadStream({ start: 0, encoding: 'utf8', autoClose: false })) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop()!;
    for (const json of lines) yield [JSON.parse(json).key, json];
  }
  yield [JSON.parse(rest).key, rest];
}

async function* merge(runs: readonly (Iterator<Row> | AsyncIterator<Row>)[]): AsyncGenerator<string> {
  const heads: (Row | undefined)[] = [];
  for (const run of runs) heads.push((await run.next()).value);
  for (;;) {
    let least = -1;
    for (const [at, head] of heads.entries()) if (head && (least < 0 || head[0] < heads[least]![0])) least = at;
    if (least < 0) return;
    yield heads[least]![1];
    heads[least] = (await runs[least]!.next()).value;
  }
}

async function* parsed(lines: AsyncIterable<string>): AsyncGenerator<Keyed> {
  for await (const line of lines) yield JSON.parse(line);
}

/** A state that is an object gets a column for each field. */
export function columnsOf({ key, state }: Keyed): Record<string, unknown> {
  const hasFields = typeof state === 'object' && state !== null && !Array.isArray(state) && !('key' in state);
  return hasFields ? { key, ...state } : { key, state };
}
