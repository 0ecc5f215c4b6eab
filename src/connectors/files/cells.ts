import { shown } from '../../app/name.ts';
import { parseJson } from './json.ts';
import type { Numbers } from './numbers.ts';
import { Unreadable } from './records.ts';
import type { JsonSchema } from './schema.ts';

/** Turns a cell into its field's value, an `Unreadable`, or `undefined` to leave the field out. */
export type CellReader = (cell: string) => unknown;

const booleans = new Map([
  ...['true', 't', 'yes', 'y', '1'].map((word) => [word, true] as const),
  ...['false', 'f', 'no', 'n', '0'].map((word) => [word, false] as const),
]);

const typeNames: Readonly<Record<string, string>> = {
  number: 'a number',
  integer: 'a whole number',
  boolean: 'true or false',
  array: 'a JSON array',
  object: 'a JSON object',
  null: 'blank',
};

/** Decides once for a column how its cells are read, from the forms that its field may take. */
export function cellReader(forms: readonly JsonSchema[], isRequired: boolean, numbers: Numbers): CellReader {
  const types = new Set(forms.flatMap(typesOf));
  if (types.size === 0 || types.has('any')) return (cell) => cell;

  const textForms = forms.filter((form) => typesOf(form).includes('string'));
  // "NA" is Namibia, and a blank is an empty string, wherever the field can hold them.
  const keepsBlank = textForms.some((form) => admits(form, ''));
  const keepsNa = textForms.some((form) => admits(form, 'NA'));
  const missing = isRequired && types.has('null') ? null : undefined;
  const read = valueReader(types, textForms, numbers);
  return (cell) => {
    const text = cell.trim();
    if (text === '') return keepsBlank ? cell : missing;
    if (text === 'NA') return keepsNa ? cell : missing;
    return read(cell, text);
  };
}

function valueReader(
  types: ReadonlySet<string>,
  textForms: readonly JsonSchema[],
  numbers: Numbers,
): (cell: string, trimmed: string) => unknown {
  const convert = converter(types, numbers);
  if (textForms.some((form) => choicesOf(form) === undefined)) {
    if ([...types].every((type) => type === 'string' || type === 'null')) return (cell) => cell;
    // Any text will do, so a cell is converted only if nothing is lost: 42 is a number, 007 stays text.
    return (cell, text) => {
      const value = convert(text);
      const isJson = typeof value === 'object' && value !== null && !(value instanceof Unreadable);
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
function converter(types: ReadonlySet<string>, numbers: Numbers): (text: string) => unknown {
  const takesFractions = types.has('number');
  const takesNumbers = takesFractions || types.has('integer');
  return (text) => {
    const number = takesNumbers ? numbers.read(text) : undefined;
    if (number !== undefined && (takesFractions || number instanceof Unreadable || Number.isSafeInteger(number))) {
      return number;
    }
    if (types.has(text[0] === '[' ? 'array' : text[0] === '{' ? 'object' : '')) return parseJson(text);
    const word = text.toLowerCase();
    if (word === 'null' && types.has('null')) return null;
    return types.has('boolean') ? booleans.get(word) : undefined;
  };
}

function choicesOf(form: JsonSchema): readonly unknown[] | undefined {
  return form.const === undefined ? form.enum : [form.const];
}

function typesOf(form: JsonSchema): string[] {
  if (typeof form.type === 'string') return [form.type];
  const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);
  return choicesOf(form)?.map(typeOf) ?? ['any'];
}

const formatsWithoutBlanks = /^(?:date|time|date-time|duration|email|uri|url|uuid|ipv4|ipv6)$/;

function admits(form: JsonSchema, text: string): boolean {
  if (choicesOf(form)?.includes(text) === false) return false;
  if (text.length < (form.minLength ?? 0) || formatsWithoutBlanks.test(form.format ?? '')) return false;
  try {
    // JSON Schema drops a pattern's flags, so it is read generously: keeping a cell is the safer mistake.
    return new RegExp(form.pattern ?? '', form.pattern?.includes('\\p{') ? 'iu' : 'i').test(text);
  } catch {
    return true;
  }
}
