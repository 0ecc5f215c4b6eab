import { shown } from '../../app/name.ts';
import type { SlotmeshError } from '../../base/errors.ts';
import { Dialect } from './csv-dialect.ts';
import type { Line } from './lines.ts';
import { badFile, type InputProblem } from './records.ts';
import type { EventShape } from './schema.ts';

export interface Header {
  readonly line: number;
  readonly dialect: Dialect;
  /** A name for each column: the schema's spelling if it has that field, and '' if the column has no name. */
  readonly names: readonly string[];
}

/** Room for any title and notes, while a file with no header is refused at once. */
const linesAboveHeader = 50;

/** The schema's field that a column means: by its exact name, else whatever its case, spaces, `_` and `-`. */
function fieldName(cell: string, shape: EventShape): string {
  const name = cell.trim();
  if (shape.fields.has(cell)) return cell;
  if (shape.fields.has(name) || name === '') return name;
  const alike = [...shape.fields.keys()].filter((field) => folded(field) === folded(name));
  return alike.length === 1 ? alike[0]! : name;
}

export function folded(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, '');
}

/** Finds the header and its delimiter: the first row that names every field that the event requires. */
export class HeaderSearch {
  readonly #source: string;
  readonly #event: string;
  readonly #shape: EventShape;
  /** The likeliest first, which wins a tie. */
  #delimiters: readonly string[];
  readonly #above: Line[] = [];
  /** The start of a row with a line break in a quoted name. */
  #unfinished = '';
  #closest: Header | undefined;

  constructor(source: string, event: string, shape: EventShape, delimiters: readonly string[]) {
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
    if (header && this.#isComplete(header)) return this.#checked(header);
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
      }));
    return readings.sort((a, b) => this.#known(b) - this.#known(a) || b.names.length - a.names.length)[0];
  }

  #known({ names }: Header): number {
    return names.filter((name) => this.#shape.fields.has(name)).length;
  }

  #isComplete(header: Header): boolean {
    const { fields, required } = this.#shape;
    return fields.size === 0 || (this.#known(header) > 0 && required.every((name) => header.names.includes(name)));
  }

  #checked(header: Header): Header {
    const columns = new Map<string, number>();
    for (const [index, name] of header.names.entries()) {
      const at = `line ${header.line}:`;
      if (name === '__proto__') throw badFile(this.#source, `${at} a column may not be named __proto__; rename it`);
      if (name !== '' && columns.has(name)) {
        const both = `columns ${columns.get(name)} and ${index + 1}`;
        throw badFile(this.#source, `${at} ${both} are both ${shown(name)}; rename or remove one`);
      }
      columns.set(name, index + 1);
    }
    return header;
  }

  #notFound(): SlotmeshError {
    const closest = this.#closest;
    if (!closest) return badFile(this.#source, `line ${this.#above[0]!.number}: the header has a stray quote; fix it`);
    const { fields, required } = this.#shape;
    const lacking = required.length > 0 ? required.filter((name) => !closest.names.includes(name)) : [...fields.keys()];
    return badFile(
      this.#source,
      `no header names ${listed(lacking)}, which event "${this.#event}" takes; line ${closest.line} has ` +
        `${listed(closest.names)}. Add or rename columns, or pass --delimiter`,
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
