import { shown } from '../../app/name.ts';
import { type DateOrder, dateWanted, readDate, readIsoText } from './dates.ts';
import { bigIntOf, parseJson } from './json.ts';
import type { Numbers } from './numbers.ts';
import { Unreadable } from './records.ts';
import { choicesOf, type JsonSchema, patternOf, type Shape, typesOf } from './schema.ts';

/** How one file writes its values. */
export interface Notation {
  readonly numbers: Numbers;
  readonly dateOrder: DateOrder | undefined;
}

/** Turns a cell into its field's value, an `Unreadable`, or `undefined` to leave the field out. */
export type CellReader = (cell: string) => unknown;

const booleans = new Map([
  ...['true', 't', 'yes', 'y', '1'].map((word) => [word, true] as const),
  ...['false', 'f', 'no', 'n', '0'].map((word) => [word, false] as const),
]);

const typeNames: Readonly<Record<string, string>> = {
  number: 'a number',
  integer: 'a whole number',
  bigint: 'a whole number',
  date: dateWanted,
  'date-text': dateWanted,
  boolean: 'true or false',
  array: 'a JSON array',
  object: 'a JSON object',
  null: 'blank',
};

/** How R, spreadsheets and databases write that there is no value. */
const noValue = /^(?:NA|#?N\/A|NULL|\\N|)$/i;
const [minus, nine] = [45, 57];

/** Decides once for a column how its cells are read, from the forms that its field may take. */
export function cellReader(field: Shape, isRequired: boolean, notation: Notation): CellReader {
  if (field.takes('any')) return (cell) => cell;

  const textForms = field.forms.filter((form) => typesOf(form).includes('string'));
  const missing = isRequired && field.takes('null') ? null : undefined;
  const read = valueReader(field, textForms, notation);
  const kept = new Map<string, boolean>();
  return (cell) => {
    const text = cell.trim();
    // Most cells are long or numbers, and are spared the pattern.
    const code = text.charCodeAt(0);
    if (text.length > 4 || (code >= minus && code <= nine) || !noValue.test(text)) return read(cell, text);
    // "NA" is Namibia, and a blank is an empty string, wherever the field can hold them.
    if (!kept.has(text))
      kept.set(
        text,
        textForms.some((form) => admits(form, text)),
      );
    if (kept.get(text)) return cell;
    return field.takes('null') && text.toLowerCase() === 'null' ? null : missing;
  };
}

function valueReader(
  field: Shape,
  textForms: readonly JsonSchema[],
  notation: Notation,
): (cell: string, trimmed: string) => unknown {
  const { types } = field;
  const convert = converter(field, notation);
  if (field.takesIsoText) return (cell, text) => readIsoText(text, field, notation.dateOrder) ?? convert(text) ?? cell;
  if (textForms.some((form) => choicesOf(form) === undefined)) {
    if ([...types].every((type) => type === 'string' || type === 'null')) return (cell) => cell;
    // Any text will do, so a cell is converted only if nothing is lost: 42 is a number, 007 stays text.
    return (cell, text) => {
      const value = convert(text);
      const isJson =
        typeof value === 'object' && value !== null && !(value instanceof Unreadable || value instanceof Date);
      return isJson || (value !== undefined && String(value) === cell) ? value : cell;
    };
  }
  const choices = textForms.flatMap((form) => choicesOf(form)!).filter((choice) => typeof choice === 'string');
  const wanted = [...choices.map(shown), ...[...types].flatMap((type) => typeNames[type] ?? [])].join(' or ');
  return (cell, text) => {
    if (choices.includes(cell)) return cell;
    const value = choices.includes(text) ? text : convert(text);
    return value === undefined ? new Unreadable(`must be ${wanted}, found ${shown(cell)}`) : value;
  };
}

/** Its function gives `undefined` for text that spells none of the types. */
function converter(field: Shape, { numbers, dateOrder }: Notation): (text: string) => unknown {
  const { takesNumbers, takesDates } = field;
  const [takesFractions, takesBigInts] = [field.takes('number'), field.takes('bigint')];
  return (text) => {
    const number = takesNumbers ? numbers.read(text) : undefined;
    if (typeof number === 'number' && (takesFractions || Number.isSafeInteger(number))) return number;
    const bigInt = takesBigInts ? bigIntOf(text) : undefined;
    if (bigInt !== undefined || number instanceof Unreadable) return bigInt ?? number;
    if (field.takes(text[0] === '[' ? 'array' : text[0] === '{' ? 'object' : '')) {
      return parseJson(text, field, dateOrder);
    }
    const date = takesDates ? readDate(text, field, dateOrder) : undefined;
    return date ?? (field.takes('boolean') ? booleans.get(text.toLowerCase()) : undefined);
  };
}

const formatsWithoutBlanks = /^(?:date|time|date-time|duration|email|uri|url|uuid|ipv4|ipv6)$/;

function admits(form: JsonSchema, text: string): boolean {
  if (choicesOf(form)?.includes(text) === false) return false;
  if (text.length < (form.minLength ?? 0) || formatsWithoutBlanks.test(form.format ?? '')) return false;
  return patternOf(form)?.test(text) ?? true;
}
