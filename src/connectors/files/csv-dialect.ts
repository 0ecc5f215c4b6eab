import { parse } from 'csv-parse/sync';

/** Where a line leaves its row: finished, inside a quoted cell, or with text after a closing quote. */
export type Quoting = 'closed' | 'open' | 'broken';

/**
 * How one file separates and quotes its cells. csv-parse reads quoted cells, but it cannot go back after a stray
 * quote, so it is only handed rows whose ends are already known.
 */
export class Dialect {
  readonly delimiter: string;
  /** Whether spaces around cells are layout, as in `name, qty`. */
  readonly #isPadded: boolean;
  readonly #closed: RegExp;
  readonly #open: RegExp;

  constructor(delimiter: string, isPadded: boolean) {
    this.delimiter = delimiter;
    this.#isPadded = isPadded && delimiter !== ' ';
    const between = `\\u${delimiter.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const padding = this.#isPadded ? ' *' : '';
    const opened = `${padding}"[^"]*(?:""[^"]*)*`;
    // A quote inside an unquoted cell, as in 12" pipe, is text.
    const cell = `(?:${opened}"${padding}|(?!${padding}")[^${between}]*)`;
    this.#closed = new RegExp(`^(?:${cell}${between})*${cell}$`);
    this.#open = new RegExp(`^(?:${cell}${between})*${opened}$`);
  }

  quoting(text: string): Quoting {
    if (!text.includes('"') || this.#closed.test(text)) return 'closed';
    return this.#open.test(text) ? 'open' : 'broken';
  }

  /** The cells of closed rows. The hard ones share one call of the parser, which is costly to set up. */
  cells(rows: readonly string[]): string[][] {
    const easy = rows.map((row) => this.#split(row));
    const hard = rows.filter((_, index) => easy[index] === undefined);
    const parsed = hard.length > 0 ? this.#parse(hard) : [];
    let next = 0;
    return easy.map((cells) => cells ?? parsed[next++]!);
  }

  /** Much faster than the parser, and enough unless a quoted cell holds a delimiter or a quote. */
  #split(row: string): string[] | undefined {
    const cells = row.split(this.delimiter);
    if (this.#isPadded) return row.includes('"') ? undefined : cells.map((cell) => cell.trim());
    for (let index = 0; index < cells.length; index++) {
      const cell = cells[index]!;
      if (cell[0] !== '"') continue;
      if (cell.indexOf('"', 1) !== cell.length - 1) return undefined;
      cells[index] = cell.slice(1, -1);
    }
    return cells;
  }

  #parse(rows: readonly string[]): string[][] {
    // The parser's own trimming takes more than spaces for padding, and would disagree about where quotes open.
    const text = (this.#isPadded ? rows.map((row) => this.#unpadded(row)) : rows).join('\n');
    return parse(text, {
      delimiter: this.delimiter,
      record_delimiter: '\n',
      relax_quotes: true,
      relax_column_count: true,
    });
  }

  #unpadded(row: string): string {
    const cells: string[] = [];
    const quotedCell = / *("[^"]*(?:""[^"]*)*") */y;
    for (let at = 0; at <= row.length; ) {
      quotedCell.lastIndex = at;
      const match = quotedCell.exec(row);
      const next = match ? quotedCell.lastIndex : row.indexOf(this.delimiter, at);
      const end = next < 0 ? row.length : next;
      cells.push(match?.[1] ?? `"${row.slice(at, end).trim().replaceAll('"', '""')}"`);
      at = end + 1;
    }
    return cells.join(this.delimiter);
  }
}
