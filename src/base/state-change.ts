// What a watcher of a state is told. Pages load this file too, so it uses nothing of Node.

/** A key of a map, or `null` for its end. */
type Next = string | null;

/**
 * A map is a chain of keys. `entries` are those with a new value or a new successor; every other is followed by the same
 * key as before. So a deleted entry is one that the chain no longer reaches.
 */
export type MapChange = readonly [
  field: string,
  first: Next,
  entries: readonly (readonly [key: string, next: Next, value: unknown])[],
];

/** An item that is not among `items` was `shift` places further back before. */
export type ListChange = readonly [
  field: string,
  shift: number,
  length: number,
  items: readonly (readonly [index: number, item: unknown])[],
];

/** A whole state, which is `undefined` for a key that has none, or what differs from the state that was told last. */
export type StateChange =
  | { readonly state: unknown }
  | {
      /** Every field, with `null` in place of those that `maps` and `lists` name. */
      readonly fields: Readonly<Record<string, unknown>>;
      readonly maps: readonly MapChange[];
      readonly lists: readonly ListChange[];
    };

/** The state after the change. It shares with `previous`, which stays as it is, the entries that did not change. */
export function applyChange(previous: unknown, change: StateChange): unknown {
  if (!('fields' in change)) return change.state;
  const before = previous as Record<string, unknown>;
  const state = { ...change.fields };
  for (const map of change.maps) state[map[0]] = changedMap(before[map[0]] as Map<string, unknown>, map);
  for (const list of change.lists) state[list[0]] = changedList(before[list[0]] as unknown[], list);
  return state;
}

function changedMap(before: Map<string, unknown>, [, first, entries]: MapChange): Map<string, unknown> {
  if (entries.length === 0 && first !== null) return before;
  const changed = new Map(entries.map((entry) => [entry[0], entry]));
  const [keys, values] = [[...before.keys()], [...before.values()]];
  const map = new Map<string, unknown>();
  for (let key = first, at = 0; key !== null; ) {
    const entry = changed.get(key);
    if (entry) {
      map.set(key, entry[2]);
      key = entry[1];
      continue;
    }
    if (keys[at] !== key) at = keys.indexOf(key, at);
    if (at < 0) at = keys.indexOf(key);
    if (at < 0 || map.size > keys.length + entries.length) throw new TypeError('the change is of another state');
    map.set(key, values[at]);
    key = keys[++at] ?? null;
  }
  return map;
}

function changedList(before: unknown[], [, shift, length, items]: ListChange): unknown[] {
  if (items.length === 0 && length === before.length) return before;
  const list = Array.from({ length }, (_, index) => before[index + shift]);
  for (const [index, item] of items) list[index] = item;
  return list;
}
