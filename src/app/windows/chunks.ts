// A list of events that is kept in a ledger's entries, a few to each, so that adding one rewrites little.
import { limits } from '../../base/limits.ts';
import type { Ledger } from './ledger.ts';

/** As many events as surely fit in one entry. */
const chunkEvents = limits.stateBytes / limits.eventBytes - 1;

const chunkName = (list: string, index: number): string => `${list}:${Math.floor(index / chunkEvents)}`;

/** `count` is the length of the list so far. */
export function appendTo({ entries }: Ledger, list: string, count: number, item: unknown): void {
  const chunk = chunkName(list, count);
  if (count % chunkEvents === 0) entries.set(chunk, [item]);
  else (entries.get(chunk) as unknown[]).push(item);
}

/** Changes made to the items are kept. */
export function itemsOf<Item>({ entries }: Ledger, list: string, count: number): Item[] {
  const items: Item[] = [];
  for (let index = 0; index < count; index += chunkEvents)
    items.push(...(entries.get(chunkName(list, index)) as Item[]));
  return items;
}

export function deleteList({ entries }: Ledger, list: string, count: number): void {
  for (let index = 0; index < count; index += chunkEvents) entries.delete(chunkName(list, index));
}
