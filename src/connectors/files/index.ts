import { extname } from 'node:path';
import { SlotmeshError } from '../../base/errors.ts';
import { readCsv, statedDelimiter } from './csv.ts';
import { statedNames } from './csv-header.ts';
import { checkDateOrder } from './dates.ts';
import { Encoding, tarArchive } from './encoding.ts';
import { layoutOf, readJsonDocument } from './json-document.ts';
import { lackedByText, readNdjson, readTextLine } from './line-records.ts';
import { type Line, readLines } from './lines.ts';
import {
  badFile,
  type InputFormat,
  type InputListener,
  type InputOptions,
  type InputRecord,
  inputFormats,
  isInline,
} from './records.ts';
import { shapeOf } from './schema.ts';
import { checkReadable, isCompressed, openText, type Text } from './source.ts';

export { dateOrders } from './dates.ts';
export { type InputFormat, type InputOptions, type InputRecord, inputFormats, sourceName } from './records.ts';

const formatsByExtension: Readonly<Record<string, InputFormat>> = {
  '.csv': 'csv',
  '.tsv': 'csv',
  '.ndjson': 'ndjson',
  '.jsonl': 'ndjson',
  '.json': 'json',
};
const spreadsheetExtensions = ['.xlsx', '.xlsm', '.xls', '.ods', '.numbers'];
const tarExtensions = ['.tar', '.tgz'];

/**
 * Streams the records of a file, or of stdin for `-`, in chunks that are never empty. A bad record is given as a
 * problem and reading goes on; a problem with the whole file throws `BAD_INPUT`.
 *
 * @example
 * for await (const records of readRecords('book.txt', { event: 'line', hasSchema: false })) {
 *   for (const record of records) console.log(record.line, 'problem' in record ? record.problem : record.payload);
 * }
 */
export async function* readRecords(
  source: string,
  options: InputOptions,
  listener: InputListener = {},
): AsyncIterable<InputRecord[]> {
  await checkSources([source], options);
  const encoding = new Encoding(isInline(source) ? undefined : options.encoding);
  const text = await openText(source, encoding, formatOf(source, options) === 'json');
  try {
    for await (const records of recordsOf(text, source, options, listener)) if (records.length > 0) yield records;
  } finally {
    await text.close();
  }
}

function recordsOf(
  text: Text,
  source: string,
  options: InputOptions,
  listener: InputListener,
): AsyncIterable<InputRecord[]> {
  const { dateOrder } = options;
  const shape = shapeOf(options.jsonSchema);
  const format = formatOf(source, options);
  const layout = format === 'json' ? layoutOf(text, source, shape) : format;
  if (layout === 'array' || layout === 'indented') {
    listener.onItems?.();
    return readJsonDocument(text, source, layout, shape, dateOrder);
  }
  const lines = readLines(text.chunks, text.encoding);
  if (layout === 'csv') return readCsv(lines, source, shape, options, listener);
  if (layout === 'lines') return readTexts(lines);
  return readNdjson(lines, source, shape, {
    dateOrder,
    documentFix: format === 'json' ? undefined : 'pass --format json',
  });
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
  for await (const lines of chunks) yield lines.map(readTextLine);
}

/** The format that a file's name shows. */
export function formatByName(source: string): InputFormat | undefined {
  return formatsByExtension[extensionOf(source)];
}

function extensionOf(source: string): string {
  return extname(isCompressed(source) ? source.slice(0, -'.gz'.length) : source).toLowerCase();
}

function formatOf(source: string, { format, columns }: InputOptions): InputFormat {
  if (isInline(source)) return 'json';
  if (tarExtensions.includes(extensionOf(source))) throw badFile(source, tarArchive);
  if (format) return format;
  if (spreadsheetExtensions.includes(extensionOf(source))) throw badFile(source, 'is a spreadsheet; save it as CSV');
  return formatByName(source) ?? (columns ? 'csv' : 'lines');
}

function checkEvent(
  source: string,
  format: InputFormat,
  { event, hasSchema, jsonSchema, columns }: InputOptions,
): void {
  if (format === 'csv' && !hasSchema) {
    const fix = `give event "${event}" a schema, or pass --format lines`;
    throw badFile(source, `CSV needs a schema to tell numbers from text; ${fix}`);
  }
  if (format === 'csv' && columns) statedNames(columns, event, shapeOf(jsonSchema));
  const lacking = format === 'lines' && lackedByText(shapeOf(jsonSchema));
  if (lacking) {
    const fix = 'pass --format csv or --format json';
    throw badFile(source, `is read as lines, each { text }, but event "${event}" needs "${lacking}"; ${fix}`);
  }
}

function checkOptions(options: InputOptions): void {
  const { format = 'lines', decimal = '.' } = options;
  const delimiter = statedDelimiter(options) ?? ',';
  const refuse = (flag: string, wanted: string, found: string): never => {
    throw new SlotmeshError('BAD_SETTING', `${flag} must be ${wanted}, found ${JSON.stringify(found)}`);
  };
  if (!inputFormats.includes(format)) refuse('--format', 'lines, csv, ndjson or json', format);
  if (!/^[^"\r\n]$/.test(delimiter)) refuse('--delimiter', '"tab" or one character other than a quote', delimiter);
  if (decimal !== '.' && decimal !== ',') refuse('--decimal', '"." or ","', decimal);
  checkDateOrder(options.dateOrder);
  new Encoding(options.encoding);
}
