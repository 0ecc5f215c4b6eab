import { shown } from '../../app/name.ts';
import { messageOf } from '../../base/errors.ts';
import { Unreadable } from './records.ts';

/** Cheap, and true of every text with a number that a double cannot hold. */
const mayLoseDigits = /(?:^|[\s:,[-])\d{16}|\d[eE]\+?\d{3}/;
const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const wholeNumber = /^[+-]?\d+(?:\.0*)?$/;

/** Whether `value` is not the number that `literal` spells. A fraction is expected to round; an id is not. */
export function isTooLarge(literal: string, value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && (wholeNumber.test(literal) || !Number.isFinite(value));
}

/** `JSON.parse`, but refusing the numbers that it would change. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (thrown) {
    // The parser's message quotes the text, control characters and all.
    return new Unreadable(`is not valid JSON (${messageOf(thrown).replace(/\p{Cc}/gu, ' ')})`);
  }
  if (!mayLoseDigits.test(text)) return value;
  for (const [token] of text.matchAll(stringOrNumber)) {
    if (isTooLarge(token, Number(token))) {
      return new Unreadable(`holds the number ${shown(token)}, too large to keep exactly; write it as a string`);
    }
  }
  return value;
}
