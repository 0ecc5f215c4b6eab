// Text of one record a line, written and read in chunks so that the benchmark's own share of the work stays small.
import type { Readable } from 'node:stream';

/** What a pipe holds. */
const chunkCharacters = 65_536;

export function* chunksOf<Item>(items: Iterable<Item>, lineOf: (item: Item) => string, header = ''): Generator<string> {
  let chunk = header;
  for (const item of items) {
    chunk += `${lineOf(item)}\n`;
    if (chunk.length < chunkCharacters) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}

export async function eachLine(text: Readable, take: (line: string) => void): Promise<void> {
  let rest = '';
  for await (const chunk of text.setEncoding('utf8')) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop()!;
    for (const line of lines) take(line);
  }
}
