import { limits } from '../../base/limits.ts';
import type { Dialect } from './csv-dialect.ts';
import type { Line } from './lines.ts';
import type { InputProblem } from './records.ts';

/** The text of one CSV record: a line, or several if a quoted cell has line breaks. */
export interface Row {
  readonly line: number;
  readonly lastLine: number;
  readonly text: string;
}

const strayQuote = 'a quote opens a cell but does not close at its end; close it, and write a quote inside as ""';

/** Joins lines into rows. A stray quote costs its own line only: the lines that it took in are read again. */
export class RowJoiner {
  readonly #dialect: Dialect;
  readonly #width: number;
  #rows: (Row | InputProblem)[] = [];
  /** The lines of a row whose quote is still open. */
  #held: Line[] = [];
  #heldBytes = 0;
  /** Where a row began that is too large to hold, while we look for its end. */
  #oversizedFrom: number | undefined;
  #lastLine = 0;

  constructor(dialect: Dialect, width: number) {
    this.#dialect = dialect;
    this.#width = width;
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
    else if (quoting !== 'closed' || problem) this.#rows.push({ line: number, problem: problem ?? strayQuote });
    else this.#rows.push({ line: number, lastLine: number, text });
  }

  #continue(line: Line): void {
    this.#hold(line);
    const quoting = this.#dialect.quoting(`"${line.text}`);
    if (quoting === 'broken') this.#reread();
    else if (quoting === 'closed') this.#finish();
    else if (this.#heldBytes > limits.eventBytes) this.#overflow();
  }

  #hold(line: Line): void {
    this.#held.push(line);
    this.#heldBytes += Buffer.byteLength(line.text) + line.ending.length;
  }

  #release(): Line[] {
    this.#heldBytes = 0;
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
    const [first, ...others] = this.#release();
    this.#rows.push({ line: first!.number, problem: strayQuote });
    for (const line of others) this.#begin(line, line === others.at(-1));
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
