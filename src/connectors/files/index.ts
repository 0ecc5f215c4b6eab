import { extname } from 'node:path';
import { SlotmeshError } from '../../base/errors.ts';
import { readCsv, statedDelimiter } from './csv.ts';
import { type Line, readLines } from './lines.ts';
import { readNdjson } from './ndjson.ts';
import { badFile, type InputFormat, type InputOptions, type InputRecord, inputFormats } from './records.ts';
import { shapeOf } from './schema.ts';
import { checkReadable, isCompressed, readBytes } from './source.ts';

export { type InputFormat, type InputOptions, type InputRecord, inputFormats, sourceName } from './records.ts';

const formatsByExtension: Readonly<Record<string, InputFormat>> = {
  '.csv': 'csv',
  '.tsv': 'csv',
  '.ndjson': 'ndjson',
  '.jsonl': 'ndjson',
};
const spreadsheetExtensions = ['.xlsx', '.xlsm', '.xls', '.ods', '.numbers'];

/**
 * Streams the records of a file, or of stdin for `-`, in chunks that are never empty. A bad record is given as a
 * problem and reading goes on; a problem with the whole file throws `BAD_INPUT`.
 *
 * @example
 * for await (const records of readRecords('book.txt', { event: 'line', hasSchema: false })) {
 *   for (const record of records) console.log(record.line, 'problem' in record ? record.problem : record.payload);
 * }
 */
export async function* readRecords(source: string, options: InputOptions): AsyncIterable<InputRecord[]> {
  await checkSources([source], options);
  const lines = readLines(readBytes(source));
  const shape = shapeOf(options.jsonSchema);
  const readers = { lines: readTexts, csv: readCsv, ndjson: readNdjson };
  for await (const records of readers[formatOf(source, options)](lines, source, shape, options)) {
    if (records.length > 0) yield records;
  }
}

/** Throws what can be known without reading, so that a mistake in the last file stops a run before the first. */
export async function checkSources(sources: readonly string[], options: InputOptions): Promise<void> {
  checkOptions(options);
  if (sources.indexOf('-') !== sources.lastIndexOf('-')) throw badFile('-', 'can be read only once; name it once');
  for (const source of sources) {
    await checkReadable(source);
    checkEvent(source, formatOf(source, options), options);
  }
}

async function* readTexts(chunks: AsyncIterable<Line[]>): AsyncGenerator<InputRecord[]> {
  for await (const lines of chunks) {
    yield lines.map(({ number: line, text, problem }) => (problem ? { line, problem } : { line, payload: { text } }));
  }
}

function formatOf(source: string, { format }: InputOptions): InputFormat {
  if (format) return format;
  const extension = extname(isCompressed(source) ? source.slice(0, -'.gz'.length) : source).toLowerCase();
  if (spreadsheetExtensions.includes(extension)) throw badFile(source, 'is a spreadsheet; save it as CSV in UTF-8');
  if (extension === '.json') {
    const fix = "pass --format ndjson if it has one value a line, or convert an array with: jq -c '.[]' FILE";
    throw badFile(source, `a JSON document cannot be streamed; ${fix}`);
  }
  return formatsByExtension[extension] ?? 'lines';
}

function checkEvent(source: string, format: InputFormat, { event, hasSchema, jsonSchema }: InputOptions): void {
  if (format === 'csv' && !hasSchema) {
    const fix = `give event "${event}" a schema, or pass --format lines`;
    throw badFile(source, `CSV needs a schema to tell numbers from text; ${fix}`);
  }
  const lacking = format === 'lines' && shapeOf(jsonSchema).required.find((field) => field !== 'text');
  if (lacking) {
    const fix = 'pass --format csv or --format ndjson';
    throw badFile(source, `is read as lines, each { text }, but event "${event}" needs "${lacking}"; ${fix}`);
  }
}

function checkOptions(options: InputOptions): void {
  const { format = 'lines', decimal = '.' } = options;
  const delimiter = statedDelimiter(options) ?? ',';
  const refuse = (flag: string, wanted: string, found: string): never => {
    throw new SlotmeshError('BAD_SETTING', `${flag} must be ${wanted}, found ${JSON.stringify(found)}`);
  };
  if (!inputFormats.includes(format)) refuse('--format', 'lines, csv or ndjson', format);
  if (!/^[^"\r\n]$/.test(delimiter)) refuse('--delimiter', '"tab" or one character other than a quote', delimiter);
  if (decimal !== '.' && decimal !== ',') refuse('--decimal', '"." or ","', decimal);
}
