// A state's collections are stored apart from it: an outline in the state's row, and a row for each entry.
import { BigList } from '../../app/big-list.ts';
import { BigMap, type Neighbour } from '../../app/big-map.ts';
import { Collection, inside, type Source, type Touched } from '../../app/collection.ts';
import { limits } from '../../base/limits.ts';
import { type Rows, Table } from '../tables/rows.ts';
import type { Staging } from './staging.ts';

/** What a state's row holds of one collection. Without names, since every event of the key reads and logs it. */
export type Outline = [field: string, id: string, changes: number, ...shape: ListShape | MapShape];
type ListShape = [kind: typeof Kind.list, start: number, end: number];
type MapShape = [kind: typeof Kind.map, size: number, first: Neighbour, last: Neighbour];

const Kind = { list: 0, map: 1 } as const;

export function entryPrefix(id: string): string {
  return `${id}/`;
}

export function prefixOfEntry(row: string): string {
  return row.slice(0, row.indexOf('/') + 1);
}

export function entryCount(outline: Outline): number {
  return outline[3] === Kind.map ? outline[4] : outline[5] - outline[4];
}

/** Puts collections into the fields of a state that was just read. */
export function restoreCollections(
  state: Record<string, unknown>,
  outlines: readonly Outline[],
  rows: Rows,
  slot: number,
): void {
  for (const outline of outlines) {
    const id = outline[1];
    const source: Source = {
      id,
      changes: outline[2],
      read: (name) => rows.get(slot, Table.entry, entryPrefix(id) + name),
    };
    state[outline[0]] =
      outline[3] === Kind.map
        ? new BigMap({ size: outline[4], first: outline[5], last: outline[6] }, source)
        : new BigList({ start: outline[4], end: outline[5] }, source);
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
  newId: () => string,
): [rest: Record<string, unknown>, outlines: Outline[]] {
  const rest = { ...state };
  const outlines: Outline[] = [];
  for (const field in rest) {
    const collection = rest[field];
    if (!(collection instanceof Collection)) continue;
    if (outlines.some((earlier) => state[earlier[0]] === collection)) {
      throw new TypeError(`state.${field} is the same collection as another field`);
    }
    const { source, touched } = collection[inside];
    const id = source?.id ?? newId();
    const hasChanged = touched !== undefined && stageEntries(touched, id, field, staging);
    outlines.push(outlineOf(collection, field, id, (source?.changes ?? 0) + (hasChanged ? 1 : 0)));
    rest[field] = null;
  }
  return [rest, outlines];
}

/** Returns whether any has changed. */
function stageEntries(touched: ReadonlyMap<string, Touched>, id: string, field: string, staging: Staging): boolean {
  let hasChanged = false;
  for (const [name, { entry, stored }] of touched) {
    const start = staging.writer.length;
    if (entry !== undefined) {
      staging.writer.value(entry, `an entry of state.${field}`, limits.stateBytes);
      if (stored && staging.dropIfSame(start, stored, 0, stored.length)) continue;
      staging.put(Table.entry, entryPrefix(id) + name, start);
    } else if (stored) staging.delete(Table.entry, entryPrefix(id) + name);
    else continue;
    hasChanged = true;
  }
  return hasChanged;
}

function outlineOf(collection: Collection, field: string, id: string, changes: number): Outline {
  if (collection instanceof BigMap) {
    const { size, first, last } = collection[inside].shape;
    return [field, id, changes, Kind.map, size, first, last];
  }
  const { start, end } = (collection as BigList<unknown>)[inside].shape;
  return [field, id, changes, Kind.list, start, end];
}

/** A value with its collections read whole, as a client gets it. */
export function fetched(value: unknown): unknown {
  if (value instanceof Collection) return value instanceof BigMap ? new Map(value) : [...(value as BigList<unknown>)];
  if (!holdsCollections(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([field, item]) => [field, fetched(item)]));
}
