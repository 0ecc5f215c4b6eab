import { type ErrorCode, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';

/** Names become parts of stored rows' names, which a control character separates. `$` starts our own events. */
export function checkName(kind: string, name: unknown, code: ErrorCode = 'BAD_APP'): asserts name is string {
  if (typeof name === 'string' && /^[^$\p{Cc}\p{Cs}][^\p{Cc}\p{Cs}]*$/u.test(name)) {
    if (Buffer.byteLength(name) <= limits.nameBytes) return;
  }
  throw new SlotmeshError(
    code,
    `${kind} must be a text of 1 to ${limits.nameBytes} bytes with no control characters and no leading "$", found ${shown(name)}`,
  );
}

/** Refuses a `formerly` that is given and is not another name. */
export function checkFormerly(what: string, name: string, formerly: unknown): void {
  if (formerly === undefined) return;
  checkName(`${what}: formerly`, formerly);
  if (formerly === name) throw new SlotmeshError('BAD_APP', `${what}: formerly must be the name that it had before`);
}

/** A user's value, short enough for a message. */
export function shown(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  return Array.isArray(value) ? 'an array' : value instanceof Date ? `the Date ${value}` : 'an object';
}

/** Refuses an option that is given and is not a number of at least `least`. */
export function checkNumber(what: string, value: unknown, least: number, code: ErrorCode = 'BAD_APP'): void {
  if (value === undefined || (typeof value === 'number' && value >= least)) return;
  throw new SlotmeshError(code, `${what} must be a number of ${least} or more, found ${shown(value)}`);
}
