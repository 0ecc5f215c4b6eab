// What a watcher that has one state lacks of a later one, read without a walk through the collections.
import type { BigList } from '../../app/big-list.ts';
import { BigMap, type Neighbour } from '../../app/big-map.ts';
import { Collection, inside, type Source } from '../../app/collection.ts';
import { Reader } from '../../base/reader.ts';
import type { ListChange, MapChange, StateChange } from '../../base/state-change.ts';
import { entryPrefix, fetched, holdsCollections } from '../execute/stored-collections.ts';

/** By field: the collections of a state that are shown just as they are stored. `start` numbers a list's first item. */
export type Bases = ReadonlyMap<string, { readonly prefix: string; readonly start: number }>;

/** Call it before the state's collections are read: one that has entries in hand then was changed by `migrate`. */
export function basesOf(state: unknown): Bases {
  const bases = new Map<string, { prefix: string; start: number }>();
  if (!holdsCollections(state)) return bases;
  for (const [field, value] of Object.entries(state)) {
    if (!(value instanceof Collection)) continue;
    const { source, touched, shape } = value[inside];
    if (source && !touched) bases.set(field, { prefix: entryPrefix(source.id), start: shape.start ?? 0 });
  }
  return bases;
}

/** `written` names the rows of all entries that were written or deleted between the two. */
export function difference(
  state: Record<string, unknown>,
  before: Bases,
  now: Bases,
  written: ReadonlySet<string>,
): StateChange {
  const fields = { ...state };
  const maps: MapChange[] = [];
  const lists: ListChange[] = [];
  for (const [field, value] of Object.entries(state)) {
    const base = before.get(field);
    if (!base || base.prefix !== now.get(field)?.prefix) {
      if (value instanceof Collection) fields[field] = fetched(value);
      continue;
    }
    fields[field] = null;
    const { source } = (value as Collection)[inside];
    if (value instanceof BigMap) {
      const entries = entriesIn<[Neighbour, Neighbour, unknown]>(source!, written);
      maps.push([field, value[inside].shape.first, entries.map(([key, [, next, item]]) => [key, next, item])]);
    } else {
      const { start, end } = (value as BigList<unknown>)[inside].shape;
      const items = entriesIn<[unknown]>(source!, written);
      lists.push([field, start - base.start, end - start, items.map(([at, [item]]) => [Number(at) - start, item])]);
    }
  }
  return maps.length + lists.length > 0 ? { fields, maps, lists } : { state: fields };
}

function entriesIn<Entry>(source: Source, rows: ReadonlySet<string>): [name: string, entry: Entry][] {
  const prefix = entryPrefix(source.id);
  const entries: [string, Entry][] = [];
  for (const row of rows) {
    const name = row.slice(prefix.length);
    const stored = row.startsWith(prefix) && source.read(name);
    if (stored) entries.push([name, new Reader(stored).value<Entry>()]);
  }
  return entries;
}
