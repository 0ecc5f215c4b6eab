// A state's collections are stored apart from it: an outline in the state's row, and a row for each entry.
import { BigList } from '../app/big-list.ts';
import { BigMap } from '../app/big-map.ts';
import { Collection, inside, type Outline } from '../app/collection.ts';
import { limits } from '../base/limits.ts';
import { Reader } from '../base/reader.ts';
import { type Rows, Table } from './rows.ts';
import type { Staging } from './staging.ts';

/** By field of the state. */
export type Outlines = Record<string, Outline & { readonly kind: 'map' | 'list' }>;

export function entryPrefix(id: string): string {
  return `${id}/`;
}

/** Puts collections into the fields of a state that was just read. */
export function restoreCollections(state: Record<string, unknown>, outlines: Outlines, rows: Rows, slot: number): void {
  for (const [field, outline] of Object.entries(outlines)) {
    const collection: Collection = outline.kind === 'map' ? new BigMap() : new BigList();
    const prefix = entryPrefix(outline.id);
    collection[inside].outline = { ...outline };
    collection[inside].source = (name) => {
      const bytes = rows.get(slot, Table.entry, prefix + name);
      return bytes && new Reader(bytes).value();
    };
    state[field] = collection;
  }
}

export function holdsCollections(state: unknown): state is Record<string, unknown> {
  if (typeof state !== 'object' || state === null || Array.isArray(state) || ArrayBuffer.isView(state)) return false;
  for (const field in state) {
    const value: unknown = (state as Record<string, unknown>)[field];
    if (typeof value === 'object' && value instanceof Collection)
      return Object.getPrototypeOf(state) === Object.prototype;
  }
  return false;
}

/** Stages the entries that changed. Returns the state without its collections, and their outlines. */
export function stageCollections(
  state: Record<string, unknown>,
  staging: Staging,
  stored: (name: string) => Buffer | undefined,
  newId: () => string,
): [rest: Record<string, unknown>, outlines: Outlines] {
  const rest = { ...state };
  const outlines: Outlines = {};
  const seen = new Set<Collection>();
  for (const [field, collection] of Object.entries(state)) {
    if (!(collection instanceof Collection)) continue;
    if (seen.has(collection)) throw new TypeError(`state.${field} is the same collection as another field`);
    seen.add(collection);
    const { outline, source, touched } = collection[inside];
    const id = source ? outline.id : newId();
    let changed = false;
    for (const [name, entry] of touched) {
      const row = entryPrefix(id) + name;
      const before = source && stored(row);
      const start = staging.writer.length;
      if (entry !== undefined) {
        staging.writer.value(entry, `an entry of state.${field}`, limits.stateBytes);
        if (before && staging.dropIfSame(start, before, 0, before.length)) continue;
        staging.put(Table.entry, row, start);
        changed = true;
      } else if (before) {
        staging.delete(Table.entry, row);
        changed = true;
      }
    }
    rest[field] = null;
    outlines[field] = { ...outline, id, changes: outline.changes + (changed ? 1 : 0) } as Outlines[string];
  }
  return [rest, outlines];
}

/** A value with its collections read whole, as a client gets it. */
export function fetched(value: unknown): unknown {
  if (value instanceof Collection) return value instanceof BigMap ? new Map(value) : [...(value as BigList<unknown>)];
  if (!holdsCollections(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([field, item]) => [field, fetched(item)]));
}
