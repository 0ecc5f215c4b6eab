import { shown } from '../../app/name.ts';
import { type CellReader, cellReader } from './cells.ts';
import { folded, type Header, HeaderSearch } from './csv-header.ts';
import { type Row, RowJoiner } from './csv-rows.ts';
import type { Line } from './lines.ts';
import { Numbers } from './numbers.ts';
import { type InputOptions, type InputProblem, type InputRecord, Unreadable } from './records.ts';
import type { EventShape } from './schema.ts';

/** A header, then one record a row. */
export async function* readCsv(
  chunks: AsyncIterable<Line[]>,
  source: string,
  shape: EventShape,
  options: InputOptions,
): AsyncGenerator<InputRecord[]> {
  const usual = /\.tsv(?:\.gz)?$/i.test(source) ? ['\t', ',', ';', '|'] : [',', ';', '\t', '|'];
  const stated = statedDelimiter(options);
  const search = new HeaderSearch(source, options.event, shape, stated === undefined ? usual : [stated]);
  let table: Table | undefined;
  for await (const lines of chunks) {
    let next = 0;
    while (!table && next < lines.length) {
      const header = search.offer(lines[next++]!);
      if (!header) continue;
      table = new Table(header, shape, new Numbers(options.decimal, header.dialect.delimiter));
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
  /** Up to the last column with a name. */
  readonly #width: number;
  readonly #foldedNames: readonly string[];
  /** Some programs end every row with delimiters that the header lacks. The first row shows how many. */
  #firstRowWidth: number | undefined;
  /** A row that reads like a spreadsheet's sum line. It is data after all if another row follows. */
  #possibleSum: InputRecord | undefined;

  constructor(header: Header, shape: EventShape, numbers: Numbers) {
    this.#header = header;
    this.#joiner = new RowJoiner(header.dialect, header.names.length);
    this.#columns = header.names.flatMap((name, index) => {
      const forms = shape.fields.get(name) ?? shape.otherFields;
      return name === '' ? [] : { index, name, read: cellReader(forms, shape.required.includes(name), numbers) };
    });
    this.#width = header.names.findLastIndex(Boolean) + 1;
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
    const cellsOfRows = this.#header.dialect.cells(rows.map((row) => ('text' in row ? row.text : '')));
    for (const [index, row] of rows.entries()) {
      const cells = cellsOfRows[index]!;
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
    const counts = `${cells.length} ${cells.length === 1 ? 'cell' : 'cells'}, but the header (line ${headerLine}) has ${this.#width}`;
    if (lastLine > line) return `a quote joins lines ${line} to ${lastLine} into a row of ${counts}; check the quotes`;
    const fix =
      cells.length < this.#width ? 'add the missing ones' : `quote any that holds ${shown(dialect.delimiter)}`;
    return `the row has ${counts}; ${fix}`;
  }
}

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}
