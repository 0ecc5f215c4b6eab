import { shown } from '../../app/name.ts';
import { type CellReader, cellReader, type Notation } from './cells.ts';
import { folded, type Header, HeaderSearch, statedHeader, statedNames, unfilledWarning } from './csv-header.ts';
import { type Row, RowJoiner } from './csv-rows.ts';
import type { Line } from './lines.ts';
import { Numbers } from './numbers.ts';
import {
  type InputListener,
  type InputOptions,
  type InputProblem,
  type InputRecord,
  sourceName,
  Unreadable,
} from './records.ts';
import type { Shape } from './schema.ts';

/** A header, then one record a row. */
export async function* readCsv(
  chunks: AsyncIterable<Line[]>,
  source: string,
  shape: Shape,
  options: InputOptions,
  listener: InputListener,
): AsyncGenerator<InputRecord[]> {
  const { event, columns, decimal, dateOrder } = options;
  const usual = /\.tsv(?:\.gz)?$/i.test(source) ? ['\t', ',', ';', '|'] : [',', ';', '\t', '|'];
  const stated = statedDelimiter(options);
  const delimiters = stated === undefined ? usual : [stated];
  const names = columns && statedNames(columns, event, shape);
  const search = new HeaderSearch(source, event, shape, delimiters);
  let table: Table | undefined;
  for await (const lines of chunks) {
    let next = 0;
    while (!table && next < lines.length) {
      const line = lines[next]!;
      const header = names ? !isBlank(line.text) && statedHeader(names, line, delimiters) : search.offer(line);
      // With stated names, the line is the first record.
      if (!header || !names) next++;
      if (!header) continue;
      table = new Table(header, shape, { numbers: new Numbers(decimal, header.dialect.delimiter), dateOrder });
      const warning = unfilledWarning(header, shape);
      if (warning) listener.onWarning?.(`${sourceName(source)}: ${warning}`);
      yield search.suspects(header);
    }
    if (table) yield table.push(lines.slice(next));
  }
  if (table) yield table.end();
  else search.end();
}

/** A tab is hard to type in a shell, so it has two other spellings. */
export function statedDelimiter({ delimiter }: InputOptions): string | undefined {
  return delimiter === 'tab' || delimiter === '\\t' ? '\t' : delimiter;
}

const sumLabel = /^(?:grand )?totals?:?$/i;

interface Column {
  readonly index: number;
  readonly name: string;
  readonly read: CellReader;
}

/** The rows below a header. */
class Table {
  readonly #header: Header;
  readonly #joiner: RowJoiner;
  readonly #columns: readonly Column[];
  /** Up to the last column that the header names, or all that were stated. */
  readonly #width: number;
  readonly #foldedNames: readonly string[];
  /** Some programs end every row with delimiters that the header lacks. The first row shows how many. */
  #firstRowWidth: number | undefined;
  /** A row that reads like a spreadsheet's sum line. It is data after all if another row follows. */
  #possibleSum: InputRecord | undefined;

  constructor(header: Header, shape: Shape, notation: Notation) {
    this.#header = header;
    this.#joiner = new RowJoiner(header);
    this.#columns = header.names.flatMap((name, index) => {
      if (name === '') return [];
      return { index, name, read: cellReader(shape.field(name), shape.required.includes(name), notation) };
    });
    this.#width = header.line === undefined ? header.names.length : header.names.findLastIndex(Boolean) + 1;
    this.#foldedNames = header.names.map(folded);
  }

  push(lines: readonly Line[]): InputRecord[] {
    return this.#records(this.#joiner.push(lines));
  }

  end(): InputRecord[] {
    const records = this.#records(this.#joiner.end());
    const problem = 'the last row looks like a total of the others; remove it, or move it up if it is a record';
    return this.#possibleSum ? [...records, { line: this.#possibleSum.line, problem }] : records;
  }

  #records(rows: readonly (Row | InputProblem)[]): InputRecord[] {
    const records: InputRecord[] = [];
    const cellsOfRows = this.#header.dialect.cells(rows.map((row) => ('text' in row && !row.cells ? row.text : '')));
    for (const [index, row] of rows.entries()) {
      const cells = ('text' in row && row.cells) || cellsOfRows[index]!;
      if ('text' in row && (cells.every(isBlank) || this.#repeatsHeader(cells))) continue;
      const record = 'text' in row ? this.#record(row, cells) : row;
      if (this.#possibleSum) records.push(this.#possibleSum);
      this.#possibleSum = sumLabel.test(cells[0]!) && cells.slice(0, this.#width).some(isBlank) ? record : undefined;
      if (!this.#possibleSum) records.push(record);
    }
    return records;
  }

  /** With one column, a row that spells its name is as likely to be data, and is kept. */
  #repeatsHeader(cells: readonly string[]): boolean {
    if (this.#columns.length < 2 || cells.length < this.#width) return false;
    return this.#columns.every(({ index }) => folded(cells[index]!) === this.#foldedNames[index]);
  }

  #record(row: Row, cells: readonly string[]): InputRecord {
    const { line } = row;
    if (!this.#fits(cells)) return { line, problem: this.#ragged(row, cells) };
    const payload: Record<string, unknown> = {};
    for (const { index, name, read } of this.#columns) {
      const value = read(cells[index]!);
      if (value instanceof Unreadable) return { line, problem: `${shown(name)} ${value.reason}` };
      if (value !== undefined) payload[name] = value;
    }
    return { line, payload };
  }

  /** One odd row with a spare blank cell is refused: an unquoted delimiter may have shifted its cells. */
  #fits(cells: readonly string[]): boolean {
    this.#firstRowWidth ??= cells.length;
    if (cells.length <= this.#width) return cells.length === this.#width;
    const isUsual = cells.length <= this.#header.names.length || cells.length === this.#firstRowWidth;
    return isUsual && cells.slice(this.#width).every(isBlank);
  }

  #ragged({ line, lastLine }: Row, cells: readonly string[]): string {
    const { dialect, line: headerLine } = this.#header;
    const names = headerLine === undefined ? '--columns' : `the header (line ${headerLine})`;
    const counts = `${cells.length} ${cells.length === 1 ? 'cell' : 'cells'}, but ${names} has ${this.#width}`;
    if (lastLine > line) return `a quote joins lines ${line} to ${lastLine} into a row of ${counts}; check the quotes`;
    const fix =
      cells.length < this.#width ? 'add the missing ones' : `quote any that holds ${shown(dialect.delimiter)}`;
    return `the row has ${counts}; ${fix}`;
  }
}

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}
