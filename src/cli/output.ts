// Results go to stdout: tables on a terminal, and otherwise one JSON value a line. All else goes to stderr.
import { toJson } from '../base/json.ts';

export interface OutputFlags {
  readonly json?: boolean | undefined;
}

/** A table's cells for one result, by heading. */
export type Columns<Row> = (row: Row) => Readonly<Record<string, unknown>>;

/** A table's widths depend on all its rows, so a long one is printed in pieces. */
const tableRowsMax = 200;
/** Lines are gathered up to this size, or to the end of the turn, since each write is a system call. */
const gatheredCharactersMax = 64 * 1024;
const clearLine = '\r\x1b[K';

const writeOut = process.stdout.write.bind(process.stdout);
const readerLeft = new AbortController();
let gathered = '';
let written: Promise<unknown> = Promise.resolve();
let progress = '';

/** Aborts when stdout takes no more, as after `| head`. */
export const stdoutClosed: AbortSignal = readerLeft.signal;

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE' && !stdoutClosed.aborted) {
    note(`slotmesh: cannot write the results: ${error.message}`);
    process.exitCode = 1;
  }
  readerLeft.abort();
});
// A node outlives whoever reads its log.
process.stderr.on('error', () => {});

export function showsTables(flags: OutputFlags): boolean {
  return process.stdout.isTTY === true && !flags.json;
}

/** Sends what an app prints in this process to stderr, so that stdout holds results alone. */
export function reserveStdout(): void {
  process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** Users' text must not move the cursor, recolour the terminal or turn the line around. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (sign) =>
    sign === '\n' ? '\\n' : `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** One line on stderr. */
export function note(text: string): void {
  process.stderr.write(`${progress && clearLine}${printable(text)}\n${progress}`);
}

/** Replaces the line of progress on a terminal. An empty text removes it. */
export function showProgress(text: string): void {
  if (!process.stderr.isTTY || text === progress) return;
  progress = text.slice(0, (process.stderr.columns || 80) - 1);
  process.stderr.write(`${clearLine}${progress}`);
}

/** One line on stdout, as it is. Resolves when there is room for more. */
export async function printLine(line: string): Promise<void> {
  if (gathered === '') setImmediate(writeGathered);
  gathered += `${line}\n`;
  if (gathered.length < gatheredCharactersMax) return;
  writeGathered();
  await written;
}

/** Resolves once stdout has taken them, or with false if it will not. */
export function printBytes(bytes: Buffer): Promise<boolean> {
  return new Promise((resolve) => writeOut(bytes, (error) => resolve(!error)));
}

/** One value as JSON, on a terminal too. */
export function printValue(value: unknown): Promise<void> {
  return printJson(toJson(value));
}

export function printJson(json: string): Promise<void> {
  return printLine(process.stdout.isTTY ? printable(json) : json);
}

/** Prints results, reading them only as fast as stdout takes them, and returns their number. */
export async function printRows<Row extends object>(
  rows: Iterable<Row> | AsyncIterable<Row>,
  flags: OutputFlags,
  columns: Columns<Row> = (row) => row as Record<string, unknown>,
): Promise<number> {
  let count = 0;
  const page: ReturnType<Columns<Row>>[] = [];
  const isTable = showsTables(flags);
  for await (const row of rows) {
    count++;
    if (!isTable) await printValue(row);
    else if (page.push(columns(row)) === tableRowsMax) await printLine(await tableOf(page.splice(0)));
    if (stdoutClosed.aborted) break;
  }
  if (page.length > 0) await printLine(await tableOf(page));
  return count;
}

/** A value as a person reads it in a cell. */
export function cellOf(value: unknown): string {
  return printable(typeof value === 'string' ? value : value === undefined ? '' : toJson(value));
}

export async function tableOf(rows: readonly Readonly<Record<string, unknown>>[]): Promise<string> {
  const { default: Table } = await import('cli-table3');
  const head = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  const table = new Table({
    head: head.map(printable),
    colAligns: head.map((name) => (rows.some((row) => typeof row[name] === 'number') ? 'right' : 'left')),
    style: { head: [], border: [], compact: true },
  });
  table.push(...rows.map((row) => head.map((name) => cellOf(row[name]))));
  return table.toString();
}

/** `1 line`, `12,000 lines`. */
export function counted(count: number, noun: string): string {
  return `${String(count).replace(/\B(?=(\d{3})+$)/g, ',')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Resolves once all that was printed has left the process. */
export async function flush(): Promise<void> {
  showProgress('');
  writeGathered();
  await Promise.all([written, new Promise((resolve) => process.stderr.write('', resolve))]);
}

function writeGathered(): void {
  const text = gathered;
  gathered = '';
  if (text !== '' && !stdoutClosed.aborted) written = new Promise((resolve) => writeOut(text, resolve));
}
