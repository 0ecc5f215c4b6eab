import { BigList } from '../../app/big-list.ts';
import { BigMap } from '../../app/big-map.ts';
import { Collection } from '../../app/collection.ts';
import type { Key } from '../../app/event.ts';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { hasFields } from '../../base/plain.ts';

/** Undoes `fetched`: a Map or an array becomes a collection, in each field where one of the examples has that. */
export function withCollections(state: unknown, examples: readonly unknown[]): unknown {
  if (!hasFields(state)) return state;
  const fields = Object.entries(state).map(([field, value]) => {
    const held = examples.filter(hasFields).flatMap((it) => (Object.hasOwn(it, field) ? [it[field]] : []));
    if (value instanceof Map && held.some((it) => it instanceof BigMap)) return [field, mapOf(value)];
    if (Array.isArray(value) && held.some((it) => it instanceof BigList)) return [field, listOf(value)];
    if (held.length === 0 || !held.every((it) => it instanceof Collection)) return [field, value];
    const wanted = held[0] instanceof BigMap ? 'a map(), so it takes a Map' : 'a list(), so it takes an array';
    throw new SlotmeshError('INVALID_VALUE', `state.${field} is ${wanted}, found ${shown(value)}`);
  });
  return Object.fromEntries(fields);
}

function mapOf(entries: ReadonlyMap<Key, unknown>): BigMap<unknown> {
  const map = new BigMap();
  for (const [key, value] of entries) map.set(key, value);
  return map;
}

function listOf(items: readonly unknown[]): BigList<unknown> {
  const list = new BigList();
  for (const item of items) list.push(item);
  return list;
}
