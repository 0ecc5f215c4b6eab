import { limits } from '../../base/limits.ts';
import type { Dialect } from './csv-dialect.ts';
import type { Header } from './csv-header.ts';
import type { Line } from './lines.ts';
import type { InputProblem } from './records.ts';

/** The text of one CSV record: a line, or several if a quoted cell has line breaks. */
export interface Row {
  readonly line: number;
  readonly lastLine: number;
  readonly text: string;
  /** Its cells, if its quotes are text. */
  readonly cells?: string[];
}

const strayQuote = 'a quote opens a cell but does not close at its end; close it, and write a quote inside as ""';

/** Joins lines into rows. A stray quote costs its own line only: the lines that it took in are read again. */
export class RowJoiner {
  readonly #dialect: Dialect;
  readonly #width: number;
  readonly #mayBeUnquoted: boolean;
  #rows: (Row | InputProblem)[] = [];
  /** The lines of a row whose quote is still open. */
  #held: Line[] = [];
  #heldBytes = 0;
  /** How many of them would be whole rows if quotes were text. */
  #heldRows = 0;
  /** Where a row began that is too large to hold, while we look for its end. */
  #oversizedFrom: number | undefined;
  #lastLine = 0;

  constructor({ dialect, names, mayBeUnquoted }: Header) {
    this.#dialect = dialect;
    this.#width = names.length;
    this.#mayBeUnquoted = mayBeUnquoted;
  }

  push(lines: readonly Line[]): (Row | InputProblem)[] {
    this.#rows = [];
    for (const line of lines) {
      this.#lastLine = line.number;
      if (this.#oversizedFrom !== undefined) this.#skip(line);
      else if (this.#held.length > 0) this.#continue(line);
      else this.#begin(line, true);
    }
    return this.#rows;
  }

  end(): (Row | InputProblem)[] {
    this.#rows = [];
    while (this.#held.length > 0) this.#reread();
    if (this.#oversizedFrom !== undefined) this.#refuseOversized();
    return this.#rows;
  }

  #begin(line: Line, mayContinue: boolean): void {
    const { number, text, problem } = line;
    const quoting = this.#dialect.quoting(text);
    if (quoting === 'open' && mayContinue) this.#hold(line);
    else if (problem) this.#rows.push({ line: number, problem });
    else {
      const cells = this.#unquotedCells(text);
      const row = { line: number, lastLine: number, text };
      if (cells && (quoting !== 'closed' || this.#hidesDelimiter(text))) this.#rows.push({ ...row, cells });
      else this.#rows.push(quoting === 'closed' ? row : { line: number, problem: strayQuote });
    }
  }

  /**
   * Spreadsheets quote the cells of TSV, while databases and most programs do not. So there a quote is text wherever
   * that makes the line a whole row, and taking it for quoting does not.
   */
  #unquotedCells(text: string): string[] | undefined {
    if (!this.#mayBeUnquoted || (this.#held.length === 0 && !text.includes('"'))) return undefined;
    const cells = text.split(this.#dialect.delimiter);
    return cells.length === this.#width ? cells : undefined;
  }

  #hidesDelimiter(text: string): boolean {
    return this.#dialect.cells([text])[0]!.length < this.#width;
  }

  #continue(line: Line): void {
    this.#hold(line);
    const quoting = this.#dialect.quoting(`"${line.text}`);
    if (quoting === 'broken' || this.#heldRows > 1) this.#reread();
    else if (quoting === 'closed') this.#finish();
    else if (this.#heldBytes > limits.eventBytes) this.#overflow();
  }

  #hold(line: Line): void {
    this.#held.push(line);
    if (this.#unquotedCells(line.text)) this.#heldRows++;
    this.#heldBytes += Buffer.byteLength(line.text) + line.ending.length;
  }

  #release(): Line[] {
    this.#heldBytes = 0;
    this.#heldRows = 0;
    return this.#held.splice(0);
  }

  #finish(): void {
    const isOversized = this.#heldBytes > limits.eventBytes;
    const lines = this.#release();
    const line = lines[0]!.number;
    const problem = isOversized ? oversized(line, this.#lastLine) : lines.find((held) => held.problem)?.problem;
    const text = lines.map((held) => (held === lines.at(-1) ? held.text : held.text + held.ending)).join('');
    this.#rows.push(problem ? { line, problem } : { line, lastLine: this.#lastLine, text });
  }

  /** Only the last line may open a quote anew, so no line is read more than twice. */
  #reread(): void {
    const lines = this.#release();
    for (const line of lines) this.#begin(line, line !== lines[0] && line === lines.at(-1));
  }

  /** The quote was a stray one if what follows it looks like rows; otherwise this is one huge cell. */
  #overflow(): void {
    const likeRows = this.#held.filter((line) => line.text.split(this.#dialect.delimiter).length === this.#width);
    if (likeRows.length * 2 > this.#held.length) this.#reread();
    else this.#oversizedFrom = this.#release()[0]!.number;
  }

  #skip(line: Line): void {
    if (this.#dialect.quoting(`"${line.text}`) !== 'open') this.#refuseOversized();
  }

  #refuseOversized(): void {
    this.#rows.push({ line: this.#oversizedFrom!, problem: oversized(this.#oversizedFrom!, this.#lastLine) });
    this.#oversizedFrom = undefined;
  }
}

function oversized(from: number, to: number): string {
  return `lines ${from} to ${to} are one quoted record of over ${limits.eventBytes} bytes; split it, or close its quote`;
}
