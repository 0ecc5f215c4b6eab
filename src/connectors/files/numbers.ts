import { shown } from '../../app/name.ts';
import { isTooLarge } from './json.ts';
import { Unreadable } from './records.ts';

type Mark = '.' | ',';

const marks: readonly Mark[] = ['.', ','];
const plainNumber = /^-?\d{1,15}(?:\.\d+)?$/;
const decimalNumber = /^[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?$/;
/** `1.234` is a little over one in London and over a thousand in Berlin. */
const eitherWay = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const grouped = {
  '.': /^[+-]?[1-9]\d{0,2}(?:[,'\s]\d{3})+(?:\.\d*)?$/,
  ',': /^[+-]?[1-9]\d{0,2}(?:[.'\s]\d{3})+(?:,\d*)?$/,
};

/** Reads the numbers of one CSV file, which all have the same decimal mark. */
export class Numbers {
  #mark: Mark | undefined;
  readonly #isStated: boolean;

  constructor(stated: Mark | undefined, delimiter: string) {
    // Spreadsheets write semicolons where the comma is the decimal mark, so there the file has to show which it uses.
    this.#mark = stated ?? (delimiter === ';' ? undefined : '.');
    this.#isStated = stated !== undefined;
  }

  /** Gives `undefined` for text that is no number at all. */
  read(text: string): number | Unreadable | undefined {
    // Most numbers are short and plain, and need none of the checks below.
    if (this.#mark === '.' && plainNumber.test(text)) return Number(text);
    // Spreadsheets in some languages write the typographer's minus sign.
    if (text[0] === '\u2212') return this.read(text.replaceAll('\u2212', '-'));
    // One with both kinds of separator, such as `1.234,5`, shows which is which.
    const shownMark = decimalNumber.test(text)
      ? undefined
      : marks.find((it) => text.includes(it) && grouped[it].test(text));
    this.#mark ??= shownMark;
    if ((this.#isStated || shownMark === this.#mark) && this.#mark && grouped[this.#mark].test(text)) {
      return exact(text.replace(this.#mark === '.' ? /[,'\s]/g : /[.'\s]/g, '').replace(',', '.'));
    }
    if (!decimalNumber.test(text)) {
      return !this.#isStated && (grouped['.'].test(text) || grouped[','].test(text)) ? unclear(text) : undefined;
    }
    const mark = text.includes(',') ? ',' : text.includes('.') ? '.' : undefined;
    if (mark === undefined) return exact(text);
    if (this.#mark === undefined && !eitherWay.test(text)) this.#mark = mark;
    if (mark !== this.#mark) return this.#isStated ? undefined : unclear(text);
    return exact(mark === ',' ? text.replace(',', '.') : text);
  }
}

function exact(literal: string): number | Unreadable {
  const value = Number(literal);
  if (!isTooLarge(literal, value)) return value;
  return new Unreadable(
    `is ${shown(literal)}, too large to keep exactly as a number; make the field a BigInt or a string`,
  );
}

function unclear(text: string): Unreadable {
  return new Unreadable(
    `is ${shown(text)}, whose separators are ambiguous; name the decimal mark with --decimal . or --decimal ,`,
  );
}
