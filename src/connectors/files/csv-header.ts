import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { Dialect } from './csv-dialect.ts';
import type { Line } from './lines.ts';
import { badFile, type InputProblem } from './records.ts';
import type { Shape } from './schema.ts';

export interface Header {
  /** Unless the names were stated. */
  readonly line: number | undefined;
  readonly dialect: Dialect;
  /** A name for each column: the schema's spelling if it has that field, and '' if the column has no name. */
  readonly names: readonly string[];
  /** Whether the file is TSV whose writer may not quote at all, so that a quote may be text. */
  readonly mayBeUnquoted: boolean;
}

/** Room for any title and notes, while a file with no header is refused at once. */
const linesAboveHeader = 50;

/** The schema's field that a column means: by its exact name, else whatever its case, spaces, `_` and `-`. */
function fieldName(cell: string, shape: Shape): string {
  const name = cell.trim();
  if (shape.fields.has(cell)) return cell;
  if (shape.fields.has(name) || name === '') return name;
  const alike = [...shape.fields].filter((field) => folded(field) === folded(name));
  return alike.length === 1 ? alike[0]! : name;
}

export function folded(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, '');
}

/** The names that `--columns` gives, in the schema's spelling. */
export function statedNames(columns: readonly string[], event: string, shape: Shape): string[] {
  const names = columns.map((column) => fieldName(column, shape));
  const lacking = lackedBy(names, shape);
  const fault =
    lacking.length > 0 ? `it lacks ${listed(lacking)}, which event "${event}" takes` : faultOf(names, shape);
  if (fault) throw new SlotmeshError('BAD_SETTING', `--columns: ${fault}`);
  return names;
}

/** The header of a file that has none. Its first row shows the delimiter: the one that gives a cell for each name. */
export function statedHeader(names: readonly string[], { text }: Line, delimiters: readonly string[]): Header {
  const distance = (delimiter: string): number =>
    Math.abs(text.replace(/"[^"]*"/g, '').split(delimiter).length - names.length);
  const delimiter = delimiters.toSorted((one, other) => distance(one) - distance(other))[0]!;
  return {
    line: undefined,
    dialect: new Dialect(delimiter, isPadded(text, delimiter)),
    names,
    mayBeUnquoted: delimiter === '\t',
  };
}

/** The required fields that no column fills or, if none is required and none is filled, all fields. */
function lackedBy(names: readonly string[], { fields, required }: Shape): string[] {
  if (required.length > 0) return required.filter((name) => !names.includes(name));
  return names.some((name) => fields.has(name)) ? [] : [...fields];
}

/** Columns may share a name only if the event has no use for them. */
function faultOf(names: readonly string[], shape: Shape): string | undefined {
  const columns = new Map<string, number>();
  for (const [index, name] of names.entries()) {
    if (name === '__proto__') return 'a column may not be named __proto__; rename it';
    if (name !== '' && columns.has(name) && (shape.fields.has(name) || shape.keepsOtherFields)) {
      return `columns ${columns.get(name)} and ${index + 1} are both ${shown(name)}; rename or remove one`;
    }
    columns.set(name, index + 1);
  }
  return undefined;
}

/** An optional field may be meant to be absent, or its column may be misspelt. */
export function unfilledWarning({ names }: Header, { fields }: Shape): string | undefined {
  const unfilled = [...fields].filter((field) => !names.includes(field));
  if (unfilled.length === 0) return undefined;
  const unused = names.filter((name) => name !== '' && !fields.has(name));
  const hint = unused.length > 0 ? `; if it is among the unused ${listed(unused)}, rename that column` : '';
  return `no column fills the optional ${listed(unfilled)}${hint}`;
}

/** Finds the header and its delimiter: the first row that names every field that the event requires. */
export class HeaderSearch {
  readonly #source: string;
  readonly #event: string;
  readonly #shape: Shape;
  /** The likeliest first, which wins a tie. */
  #delimiters: readonly string[];
  readonly #above: Line[] = [];
  /** The start of a row with a line break in a quoted name. */
  #unfinished = '';
  #closest: Header | undefined;

  constructor(source: string, event: string, shape: Shape, delimiters: readonly string[]) {
    this.#source = source;
    this.#event = event;
    this.#shape = shape;
    this.#delimiters = delimiters;
  }

  /** Gives the header if this line is it, or ends it. */
  offer(line: Line): Header | undefined {
    if (line.problem) throw badFile(this.#source, `line ${line.number}: ${line.problem}`);
    if (/^[\s,;]*$/.test(line.text)) return undefined;
    const declared = /^"?sep=([^"])"?[,;\t]*$/i.exec(line.text)?.[1];
    if (declared !== undefined) {
      if (this.#delimiters.length > 1) this.#delimiters = [declared];
      return undefined;
    }
    const header = this.#read(line);
    if (header && lackedBy(header.names, this.#shape).length === 0) {
      const fault = faultOf(header.names, this.#shape);
      if (fault) throw badFile(this.#source, `line ${header.line}: ${fault}`);
      return header;
    }
    if (header && (!this.#closest || this.#known(header) > this.#known(this.#closest))) this.#closest = header;
    if (this.#above.push(line) > linesAboveHeader) throw this.#notFound();
    return undefined;
  }

  /** A file with nothing in it has no records, and needs no header. */
  end(): void {
    if (this.#above.length > 0) throw this.#notFound();
  }

  /** Titles are skipped in silence, but a line as full as the header may be data. */
  suspects({ dialect, names, line: headerLine }: Header): InputProblem[] {
    const width = Math.max(2, names.filter(Boolean).length);
    const isFull = (text: string): boolean => dialect.cells([text])[0]!.filter((cell) => cell.trim()).length >= width;
    const problem = `the line is above the header (line ${headerLine}) but looks like a record; move or remove it`;
    return this.#above
      .filter(({ text }) => !text.startsWith('#') && dialect.quoting(text) === 'closed' && isFull(text))
      .map(({ number }) => ({ line: number, problem }));
  }

  #read(line: Line): Header | undefined {
    const text = this.#unfinished + line.text;
    const dialects = this.#delimiters.map((delimiter) => new Dialect(delimiter, true));
    const isOpen = text.split('"').length % 2 === 0 && dialects.some((dialect) => dialect.quoting(text) === 'open');
    this.#unfinished = isOpen ? text + line.ending : '';
    if (isOpen) return undefined;
    const readings = dialects
      .filter((dialect) => dialect.quoting(text) === 'closed')
      .map((dialect) => ({
        line: line.number,
        dialect: new Dialect(dialect.delimiter, isPadded(text, dialect.delimiter)),
        names: dialect.cells([text])[0]!.map((cell) => fieldName(cell, this.#shape)),
        mayBeUnquoted: dialect.delimiter === '\t' && !text.startsWith('"'),
      }));
    return readings.sort((a, b) => this.#known(b) - this.#known(a) || b.names.length - a.names.length)[0];
  }

  #known({ names }: Header): number {
    return names.filter((name) => this.#shape.fields.has(name)).length;
  }

  #notFound(): SlotmeshError {
    const closest = this.#closest;
    if (!closest) return badFile(this.#source, `line ${this.#above[0]!.number}: the header has a stray quote; fix it`);
    const lacking = lackedBy(closest.names, this.#shape);
    return badFile(
      this.#source,
      `no header names ${listed(lacking)}, which event "${this.#event}" takes; line ${closest.line} has ` +
        `${listed(closest.names)}. Add or rename columns, pass --delimiter, or pass --columns if the file has no header`,
    );
  }
}

/** A header typed as `name, qty` says that the spaces in the rows below are layout too. */
function isPadded(header: string, delimiter: string): boolean {
  const [, ...later] = header.replace(/"[^"]*"/g, '"').split(delimiter);
  return later.some(Boolean) && later.every((cell) => cell === '' || cell.startsWith(' '));
}

function listed(names: readonly string[]): string {
  const namesMax = 20;
  return names.slice(0, namesMax).map(shown).join(', ') + (names.length > namesMax ? ', …' : '');
}
