import { shown } from '../../app/name.ts';
import { messageOf } from '../../base/errors.ts';
import { type DateOrder, dateWanted, readDate, readIsoText } from './dates.ts';
import { Unreadable } from './records.ts';
import type { Shape } from './schema.ts';

/** Spelled out, the digits let the search skip ahead, and it takes a third of the time. */
const longInteger = new RegExp(`${'\\d'.repeat(16)}(?<![\\d."]\\d{16})`);
const longExponent = /\d[eE]\+?\d\d\d/;
const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const wholeNumber = /^[+-]?\d+(?:\.0*)?$/;
/** Far more than a payload may have, and far less than the stack. */
const depthMax = 1000;

/** Whether `value` is not the number that `literal` spells. A fraction is expected to round; an id is not. */
export function isTooLarge(literal: string, value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && (wholeNumber.test(literal) || !Number.isFinite(value));
}

/** Cheap, and true of every text with a number that a double cannot hold. */
function mayLoseDigits(text: string): boolean {
  return longInteger.test(text) || longExponent.test(text);
}

export function bigIntOf(text: string): bigint | undefined {
  return wholeNumber.test(text) ? BigInt(text.split('.')[0]!) : undefined;
}

/**
 * `JSON.parse`, but never changing a number. Given the shape that the value must have, it also reads what JSON has no
 * type for: large integers and dates.
 */
export function parseJson(text: string, shape?: Shape, dateOrder?: DateOrder): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (thrown) {
    // The parser's message quotes the text, control characters and all.
    return new Unreadable(`is not valid JSON (${messageOf(thrown).replace(/\p{Cc}/gu, ' ')})`);
  }
  let large: string | undefined;
  const quoted = !mayLoseDigits(text)
    ? text
    : text.replace(stringOrNumber, (token) => {
        if (token[0] === '"' || !isTooLarge(token, Number(token))) return token;
        large ??= token;
        return `"${token}"`;
      });
  if (large === undefined) return shape ? withNatives(value, shape, dateOrder) : value;
  if (!shape?.isKnown) return tooLarge(large, `write it as a string${shape ? ', or give the event a schema' : ''}`);
  return fitted(value, JSON.parse(quoted), shape, dateOrder, 0);
}

/** Reads the large integers and dates that a value holds as text. Changes it in place, or gives an `Unreadable`. */
export function withNatives(value: unknown, shape: Shape, dateOrder: DateOrder | undefined): unknown {
  return shape.hasNatives ? fitted(value, undefined, shape, dateOrder, 0) : value;
}

/** `twin` is the same value with its large numbers as strings, if it has any. Changes `value` in place. */
function fitted(value: unknown, twin: unknown, shape: Shape, order: DateOrder | undefined, depth: number): unknown {
  if (typeof value === 'number') return typeof twin === 'string' ? largeNumber(twin, shape) : number(value, shape);
  if (typeof value === 'string') return text(value, shape, order);
  if (typeof value !== 'object' || value === null || (twin === undefined && !shape.hasNatives)) return value;
  if (depth > depthMax) return new Unreadable(`is nested more than ${depthMax} deep`);
  const parts = value as Record<string, unknown>;
  const known = twin === undefined && !Array.isArray(value) ? shape.nativeFields : undefined;
  for (const key of known ?? Object.keys(parts)) {
    const inner = Array.isArray(value) ? shape.item(Number(key)) : shape.field(key);
    const part = fitted(parts[key], (twin as typeof parts | undefined)?.[key], inner, order, depth + 1);
    if (part instanceof Unreadable) return part.field === undefined && !Array.isArray(value) ? part.in(key) : part;
    if (part !== parts[key]) parts[key] = part;
  }
  return value;
}

function number(value: number, shape: Shape): unknown {
  const isBigInt = shape.takes('bigint') && !shape.takesNumbers && Number.isSafeInteger(value);
  return isBigInt ? BigInt(value) : value;
}

function largeNumber(literal: string, shape: Shape): unknown {
  const exact = bigIntOf(literal);
  if (exact !== undefined && (shape.takes('bigint') || shape.takes('any'))) return exact;
  return shape.takes('string') ? literal : tooLarge(literal, 'have the schema take it as a BigInt or a string');
}

function tooLarge(literal: string, fix: string): Unreadable {
  return new Unreadable(`holds the number ${shown(literal)}, too large to keep exactly; ${fix}`);
}

function text(value: string, shape: Shape, order: DateOrder | undefined): unknown {
  if (shape.takesIsoText) return readIsoText(value, shape, order) ?? value;
  if (shape.takes('string') || shape.takes('any')) return value;
  const exact = shape.takes('bigint') ? bigIntOf(value) : undefined;
  if (exact !== undefined || !shape.takesDates) return exact ?? value;
  const date = readDate(value.trim(), shape, order);
  return date ?? new Unreadable(`must be ${dateWanted}, found ${shown(value)}`);
}
