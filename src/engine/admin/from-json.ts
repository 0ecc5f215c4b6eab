// Undoes `toJson`. JSON does not say whether a text was a Date or an array a Set, so each value is read like its
// examples: what other states hold in its place, best first, and then what they hold beside it in a list or a map.
import { BigList } from '../../app/big-list.ts';
import { BigMap } from '../../app/big-map.ts';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { hasFields } from '../../base/plain.ts';

/** Of a list or a map, as examples for an item that it does not have. Also bounds the reads of a large collection. */
const neighboursMax = 8;
const examplesMax = 32;
const notesMax = 10;

interface Place {
  readonly path: string;
  /** What the key's present state or the unit's default has in exactly this place. */
  readonly own: readonly unknown[];
  readonly beside: readonly unknown[];
  readonly notes: string[];
}

/** The kinds that are printed as text. `read` gives nothing for a text that is not of its kind. */
const textKinds = {
  $date: { wanted: 'a date such as "2030-01-31T12:00:00Z"', is: (it: unknown) => it instanceof Date, read: dateOf },
  $bigint: {
    wanted: 'a whole number',
    is: (it: unknown) => typeof it === 'bigint',
    read: (text: string) => (/^-?\d+$/.test(text) ? BigInt(text) : undefined),
  },
  $bytes: { wanted: 'bytes in base64', is: (it: unknown) => it instanceof Uint8Array, read: bytesOf },
} as const;

/** `notes` gets a sentence for each guess. */
export function fromJson(json: unknown, examples: readonly unknown[], notes: string[]): unknown {
  return read(json, { path: 'state', own: examples, beside: [], notes });
}

function read(json: unknown, place: Place): unknown {
  const examples = [...place.own, ...place.beside];
  if (json === null) return readNull(place);
  if (typeof json === 'string') return readText(json, examples, place);
  if (typeof json === 'number' || typeof json === 'bigint') return readNumber(json, examples, place);
  if (Array.isArray(json)) {
    const like = examples.find((it) => isList(it) || it instanceof Set || (isMap(it) && json.every(isPair)));
    if (isMap(like ?? examples.find(isMap))) return readMap(json, place);
    return like instanceof Set ? new Set(readItems(json, place)) : readItems(json, place);
  }
  if (!hasFields(json)) return json;
  const entries = Object.entries(json);
  const [tag, value] = entries.length === 1 ? entries[0]! : [];
  const isField = examples.some((it) => hasFields(it) && Object.hasOwn(it, tag ?? ''));
  const tagged = tag === undefined || isField ? undefined : readTagged(tag, value, place);
  if (tagged) return tagged.value;
  if (examples.some(isMap) && !examples.some(hasFields)) return readMap(entries, place);
  // An object may be a table of records, whose new one is like the others.
  const records = examples.filter(hasFields).flatMap((it) => first(Object.values(it)).filter(hasFields));
  return Object.fromEntries(
    entries.map(([field, item]) => {
      const fieldOf = (it: unknown): unknown[] => (hasFields(it) && Object.hasOwn(it, field) ? [it[field]] : []);
      const isNew = examples.flatMap(fieldOf).length === 0;
      return [field, read(item, within(place, `.${field}`, fieldOf, isNew ? records : []))];
    }),
  );
}

/** Says what is meant where no example does, or against them. */
function readTagged(tag: string, json: unknown, place: Place): { value: unknown } | undefined {
  if (tag === '$json') return { value: json };
  if (tag === '$map') return { value: readMap(json, place) };
  if (tag === '$set') {
    if (!Array.isArray(json)) throw refusal(place, 'an array', json);
    return { value: new Set(readItems(json, place)) };
  }
  if (!Object.hasOwn(textKinds, tag)) return undefined;
  const kind = textKinds[tag as keyof typeof textKinds];
  const value = typeof json === 'object' ? undefined : kind.read(String(json));
  if (value === undefined) throw refusal(place, kind.wanted, json);
  return { value };
}

function readText(text: string, examples: readonly unknown[], place: Place): unknown {
  let wanted: string | undefined;
  for (const example of examples) {
    if (typeof example === 'string') return text;
    const kind = Object.values(textKinds).find(({ is }) => is(example));
    const value = kind?.read(text);
    if (value !== undefined) return value;
    wanted ??= kind?.wanted;
  }
  if (wanted) throw refusal(place, wanted, text);
  if (place.own.some((it) => typeof it === 'number')) note(place, 'was a number, and is text now');
  const date = dateOf(text);
  if (date?.toISOString() !== text) {
    if (/^\d{4}-\d\d-\d\d/.test(text)) note(place, 'was read as text; if it is a Date, write it as {"$date":…}');
    return text;
  }
  note(place, `was read as a Date; if it is text, write it as {"$json":"${text}"}`);
  return date;
}

/** Printing a state and setting it again must not turn a minimum's `Infinity` into null. */
function readNull(place: Place): unknown {
  const [value] = place.own;
  if (!(typeof value === 'number' || value instanceof Date) || Number.isFinite(Number(value))) return null;
  note(place, `was read as ${value}, which is printed as null; for null itself, write {"$json":null}`);
  return value;
}

function note({ path, notes }: Place, text: string): void {
  if (notes.length < notesMax) notes.push(`${path} ${text}`);
}

/** A whole number that is too large for a double comes as a BigInt. */
function readNumber(number: number | bigint, examples: readonly unknown[], place: Place): unknown {
  if (examples.some((it) => typeof it === 'number')) {
    if (typeof number === 'number' || String(Number(number)) === String(number)) return Number(number);
    if (!examples.some(textKinds.$bigint.is)) throw refusal(place, 'a number that a double can hold', number);
  }
  const kind = Object.values(textKinds).find(({ is }) => examples.some(is));
  if (!kind) return number;
  if (kind === textKinds.$bigint && (typeof number === 'bigint' || Number.isInteger(number))) return BigInt(number);
  throw refusal(place, kind.wanted, number);
}

function readItems(items: readonly unknown[], place: Place): unknown[] {
  const listed = (it: unknown): unknown => (it instanceof Set ? [...it] : it);
  const lists = { ...place, own: place.own.map(listed), beside: place.beside.map(listed) };
  const neighbours = [...lists.own, ...lists.beside].filter(isList).flatMap(first);
  return items.map((item, index) => {
    const itemOf = (it: unknown): unknown[] => (isList(it) && index < it.length ? [it.at(index)] : []);
    return read(item, within(lists, `[${index}]`, itemOf, neighbours));
  });
}

function readMap(pairs: unknown, place: Place): Map<unknown, unknown> {
  if (!Array.isArray(pairs) || !pairs.every(isPair)) throw refusal(place, 'a list of [key, value] pairs', pairs);
  const neighbours = [...place.own, ...place.beside].filter(isMap).flatMap((it) => first<[unknown, unknown]>(it));
  const [keys, values] = [neighbours.map(([key]) => key), neighbours.map(([, value]) => value)];
  // The keys of a `map()` are texts, whatever they look like.
  if (place.own.some((it) => it instanceof BigMap)) keys.push('');
  const map = new Map<unknown, unknown>();
  for (const [index, pair] of pairs.entries()) {
    const isKnown = (it: unknown): boolean => it instanceof Map && it.has(pair[0]);
    const key = place.own.some(isKnown)
      ? pair[0]
      : read(
          pair[0],
          within(place, `[${index}][0]`, () => [], keys),
        );
    const valueIn = (it: unknown): unknown[] => (isMap(it) && it.has(key as string) ? [it.get(key as string)] : []);
    map.set(key, read(pair[1], within(place, `[${index}][1]`, valueIn, values)));
  }
  return map;
}

function within(place: Place, step: string, partOf: (it: unknown) => unknown[], neighbours: unknown[]): Place {
  const beside = [...place.beside.flatMap(partOf), ...neighbours].slice(0, examplesMax);
  return { path: place.path + step, own: place.own.flatMap(partOf), beside, notes: place.notes };
}

function first<Item>(items: Iterable<Item>): Item[] {
  const some: Item[] = [];
  for (const item of items) if (some.push(item) === neighboursMax) break;
  return some;
}

const isPair = (it: unknown): it is [unknown, unknown] => Array.isArray(it) && it.length === 2;
const isList = (it: unknown): it is unknown[] | BigList<unknown> => Array.isArray(it) || it instanceof BigList;
const isMap = (it: unknown): it is Map<string, unknown> | BigMap<unknown> => it instanceof Map || it instanceof BigMap;

/** A time needs its offset, or it would depend on the node's time zone. */
function dateOf(text: string): Date | undefined {
  const day = /^((?:\d{4}|[+-]\d{6})-\d\d-\d\d)(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  // `Date` takes 30 February for a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) && new Date(text).toJSON() ? new Date(text) : undefined;
}

function bytesOf(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, 'base64');
  return bytes.toString('base64') === text ? bytes : undefined;
}

function refusal({ path }: Place, wanted: string, found: unknown): SlotmeshError {
  const fix = 'to store another kind of value there, write it as {"$json":…}';
  return new SlotmeshError('INVALID_VALUE', `${path} must be ${wanted}, found ${shown(found)}; ${fix}`);
}
