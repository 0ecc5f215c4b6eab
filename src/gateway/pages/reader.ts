import { SlotmeshError } from '../../base/errors.ts';
import { hasFields } from '../../base/plain.ts';
import { type Packed, type PageItem, pageProtocol, revivers, unpack } from '../../wire/page-messages.ts';

type Check = (field: unknown) => boolean;

const count: Check = (field) => Number.isSafeInteger(field) && (field as number) >= 0;
const text: Check = (field) => typeof field === 'string' && field.isWellFormed();
const flag: Check = (field) => typeof field === 'boolean';
const packed: Check = (field) =>
  typeof field === 'number' || Array.isArray(field) || (hasFields(field) && 'json' in field);
const orNull =
  (check: Check): Check =>
  (field) =>
    field === null || check(field);

const call = [count, count, count, text, packed, orNull(text)];

const fieldsByKind = new Map<unknown, readonly Check[]>(
  Object.entries({
    hello: [count, text, text, count, orNull(text), orNull(count)],
    token: [text],
    ping: [],
    send: call,
    request: call,
    onLeave: call,
    cancelLeave: [count, count, count, count],
    close: [count, count, count],
    get: [count, text, packed],
    watch: [count, text, packed],
    subscribe: [count, text, packed, text, flag, flag],
    pause: [count],
    resume: [count],
    stop: [count],
  } satisfies Record<PageItem[0], readonly Check[]>),
);

export const malformed = (what: string): SlotmeshError =>
  new SlotmeshError('BAD_FRAME', `a message is malformed: ${what}; use the client of slotmesh/web`, 'not-applied');

/** The items of a stranger's message. Throws `BAD_FRAME` or `REFUSED`, and quotes none of it, since it may hold a token. */
export function readItems(message: string): PageItem[] {
  let items: unknown;
  try {
    items = JSON.parse(message);
  } catch {
    throw malformed('it is not JSON');
  }
  if (!Array.isArray(items) || items.length === 0) throw malformed('it is not a list of items');
  for (const item of items) {
    const fields = Array.isArray(item) ? fieldsByKind.get(item[0]) : undefined;
    if (!fields) throw malformed('an item is of no known kind');
    if (item[0] === 'hello' && count(item[1]) && item[1] !== pageProtocol) {
      const versions = `this node speaks version ${pageProtocol} to pages, and the page version ${item[1]}`;
      throw new SlotmeshError('REFUSED', `${versions}; load it again`);
    }
    if (item.length !== 1 + fields.length || !fields.every((check, at) => check(item[1 + at])))
      throw malformed(`"${item[0]}" has the wrong fields`);
  }
  return items;
}

/** The time that it takes to store a BigInt grows with the square of its digits. */
const digitsMax = 1000;

const strictRevivers = {
  ...revivers,
  BigInt(digits: string): bigint {
    if (digits.replace('-', '').length <= digitsMax) return BigInt(digits);
    throw new SlotmeshError('TOO_LARGE', `a page may send BigInts of up to ${digitsMax} digits`);
  },
};

/** It may be any value still, and far larger than its text. */
export function readValue(field: Packed): unknown {
  try {
    return unpack(field, strictRevivers);
  } catch (error) {
    throw error instanceof SlotmeshError ? error : malformed('a value cannot be read');
  }
}
