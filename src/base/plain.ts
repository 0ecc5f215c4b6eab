import { SlotmeshError } from './errors.ts';
import { limits } from './limits.ts';

/** A value that the codec would change, found at `path` below the value being checked. */
class Unfit extends Error {
  path = '';
}

let bytesLeft = 0;
let isState = false;
let holdsMap = false;

/**
 * Refuses what would not come back from the codec as it went in, and whatever is plainly over `maxBytes`.
 * Returns whether the value holds a Map.
 */
export function checkPlain(value: unknown, what: 'state' | (string & {}), maxBytes: number, depth = 0): boolean {
  bytesLeft = maxBytes;
  isState = what === 'state';
  holdsMap = false;
  try {
    visit(value, depth);
    return holdsMap;
  } catch (error) {
    if (!(error instanceof Unfit)) throw error;
    if (bytesLeft < 0) throw tooLarge(what, maxBytes);
    throw new SlotmeshError('INVALID_VALUE', `${what}${error.path.slice(0, 100)} ${error.message}`);
  }
}

/** Like `checkPlain`. Returns about how many bytes the value takes. `depth` counts what it will be wrapped in. */
export function plainBytes(value: unknown, what: string, maxBytes: number, depth = 0): number {
  checkPlain(value, what, maxBytes, depth);
  return maxBytes - bytesLeft;
}

/** Whether it is an object as a literal makes it. */
export function hasFields(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function tooLarge(what: string, maxBytes: number): SlotmeshError {
  return new SlotmeshError('TOO_LARGE', `${what} is larger than the limit of ${maxBytes} bytes`);
}

function visit(value: unknown, depth: number): void {
  if (typeof value === 'string') {
    bytesLeft -= value.length;
    if (!value.isWellFormed()) throw new Unfit('holds half of a surrogate pair; mend it with toWellFormed()');
  } else if (typeof value === 'object') {
    if (value !== null) visitObject(value, depth + 1);
  } else if (typeof value === 'bigint') {
    if (BigInt.asIntN(64, value) !== value) bytesLeft -= value.toString(16).length >> 1;
  } else if (typeof value === 'function' || typeof value === 'symbol') {
    throw notPlain(typeof value);
  }
  if (--bytesLeft < 0) throw new Unfit();
}

function visitObject(value: object, depth: number): void {
  if (depth > limits.nesting) throw new Unfit(`is nested more than ${limits.nesting} deep, or refers to itself`);
  const prototype: unknown = Object.getPrototypeOf(value);
  let field: string | number | undefined;
  try {
    // An object without a prototype comes back with one: harmless in a payload, a trap in a state used as a table.
    if (prototype === Object.prototype || (prototype === null && !isState)) {
      for (field in value) {
        if (field === '__proto__') throw new Unfit('is not allowed as a field; use a Map');
        visit(field, depth);
        visit((value as Record<string, unknown>)[field], depth);
      }
    } else if (prototype === Array.prototype) {
      const items = value as unknown[];
      for (field = 0; field < items.length; field++) visit(items[field], depth);
    } else if (prototype === Map.prototype) {
      holdsMap = true;
      for (const [key, item] of value as Map<unknown, unknown>) {
        visit(key, depth);
        visit(item, depth);
      }
    } else if (prototype === Set.prototype) {
      for (const item of value as Set<unknown>) visit(item, depth);
    } else if (value instanceof Uint8Array) {
      bytesLeft -= value.length;
    } else if (prototype !== Date.prototype) {
      throw notPlain(prototype === null ? 'object without a prototype' : value.constructor?.name || 'class instance');
    }
  } catch (error) {
    if (error instanceof Unfit && field !== undefined) {
      error.path = (typeof field === 'number' ? `[${field}]` : `.${field}`) + error.path;
    }
    throw error;
  }
}

function notPlain(kind: string): Unfit {
  return new Unfit(`must be plain data, a Map, Set, Date, BigInt or bytes, found ${kind}`);
}
