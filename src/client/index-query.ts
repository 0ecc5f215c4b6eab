// From the options of `select` and `count` to a range of entries, and the cursors that lead from page to page.
import type { AnyIndexes, Bound, IndexValue } from '../app/indexes.ts';
import { shown } from '../app/name.ts';
import { refuseUndefined } from '../app/options.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { hashBytes, hashText } from '../base/hash.ts';
import { limits } from '../base/limits.ts';
import type { EntryRange } from '../wire/index-calls.ts';
import { aboveAll, EntryWriter } from '../wire/index-entry.ts';
import type { WaitOptions } from './deadline.ts';

export const boundNames = ['eq', 'gt', 'gte', 'lt', 'lte'] as const;

type ValueOf<Index> = Index extends (state: never) => infer Value ? Value : never;

/** An index, and the values wanted. Every bound that is given must hold. A shorter array is a prefix. */
export type CountOptions<Indexes extends AnyIndexes = AnyIndexes> = WaitOptions &
  {
    [Name in keyof Indexes & string]: { readonly by: Name } & {
      readonly [Kind in (typeof boundNames)[number]]?: Bound<ValueOf<Indexes[Name]>> | undefined;
    };
  }[keyof Indexes & string];

export type SelectOptions<Indexes extends AnyIndexes = AnyIndexes> = CountOptions<Indexes> & {
  /** `'asc'` by default. `'desc'` is its exact reverse, also among equal values. */
  readonly order?: 'asc' | 'desc' | undefined;
  /** 100 by default, and 10,000 at most. */
  readonly limit?: number | undefined;
  /** The cursor of the page before. */
  readonly after?: string | undefined;
};

export const countOptions: readonly string[] = ['by', ...boundNames, 'timeoutMs', 'signal'];
export const selectOptions: readonly string[] = [...countOptions, 'order', 'limit', 'after'];

const limitDefault = 100;
const checkBytes = 4;

const refusal = (message: string): SlotmeshError => new SlotmeshError('BAD_INPUT', message);
const writer = new EntryWriter();

/** A misspelt bound would otherwise select every key. */
export function checkQuery(options: CountOptions, known: readonly string[]): void {
  if (typeof options?.by !== 'string') throw refusal(`by must name an index, found ${shown(options?.by)}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw refusal(`unknown option ${shown(unknown)}: there are ${known.join(', ')}`);
  refuseUndefined(options, ['eq']);
}

export function rangeOf(options: CountOptions): EntryRange {
  let range: EntryRange = { from: Buffer.of(), before: Buffer.of(aboveAll) };
  for (const name of boundNames) {
    if (options[name] === undefined) continue;
    const start = prefixOf(name, options[name]);
    const end = Buffer.concat([start, Buffer.of(aboveAll)]);
    const own = {
      eq: { from: start, before: end },
      gt: { from: end },
      gte: { from: start },
      lt: { before: start },
      lte: { before: end },
    };
    range = narrowed(range, own[name]);
  }
  return range;
}

/** What is left of the range for the page after this entry. */
export function rangeAfter(range: EntryRange, entry: Buffer, isDescending: boolean): EntryRange {
  return narrowed(range, isDescending ? { before: entry } : { from: Buffer.concat([entry, Buffer.of(0)]) });
}

export function pagingOf({ order = 'asc', limit = limitDefault }: SelectOptions) {
  if (order !== 'asc' && order !== 'desc') throw refusal(`order must be "asc" or "desc", found ${shown(order)}`);
  if (!Number.isInteger(limit) || limit < 1 || limit > limits.selectRows) {
    throw refusal(`limit must be a whole number from 1 to ${limits.selectRows}, found ${shown(limit)}`);
  }
  return { isDescending: order === 'desc', limit };
}

/** A cursor is a page's last entry, behind a hash that ties it to its unit, index and order. */
export function cursorOf(unit: string, { by, order = 'asc' }: SelectOptions, entry: Buffer): string {
  const check = Buffer.alloc(checkBytes);
  check.writeUInt32BE(hashBytes(entry, hashText(JSON.stringify([unit, by, order]))));
  return Buffer.concat([entry, check]).toString('base64url');
}

export function entryOfCursor(unit: string, options: SelectOptions): Buffer {
  const { after } = options;
  const entry = Buffer.from(typeof after === 'string' ? after : '', 'base64url').subarray(0, -checkBytes);
  if (cursorOf(unit, options, entry) === after) return entry;
  throw refusal(`${shown(after)} is not a cursor of this unit, index and order; pass that of the page before`);
}

/** A bound as the command and HTTP take it. JSON has no dates, so one is written `{"$date":"2030-01-31T12:00:00Z"}`. */
export function boundFromJson(name: string, json: string): IndexValue {
  try {
    return JSON.parse(json, (_, value) => (typeof value?.$date === 'string' ? dateOf(value.$date) : value));
  } catch {
    throw refusal(`${name} must be JSON, such as 5, "text" with its quotes, or ["pro",5]; found ${shown(json)}`);
  }
}

/** A time without a zone would mean another instant on each machine, so it makes a Date that is refused. */
function dateOf(text: string): Date {
  return new Date(/^\d{4}-\d\d-\d\d(T.+(Z|[+-]\d\d:\d\d))?$/.test(text) ? text : Number.NaN);
}

function prefixOf(name: string, bound: unknown): Buffer {
  try {
    return writer.prefix(bound);
  } catch (error) {
    throw refusal(`${name} is ${messageOf(error)}`);
  }
}

function narrowed(range: EntryRange, { from = range.from, before = range.before }: Partial<EntryRange>): EntryRange {
  return {
    from: from.compare(range.from) > 0 ? from : range.from,
    before: before.compare(range.before) < 0 ? before : range.before,
  };
}
