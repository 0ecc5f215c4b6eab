// Reads that are addressed to a key's slot, or to every slot.
import type { Fetched } from '../app/context.ts';
import { type Key, toKey } from '../app/event.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { errorFrom } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import type { PageOf, ScannedKey, StateName } from '../wire/calls.ts';
import type { WaitOptions } from './deadline.ts';
import { type KeyFailureOptions, KeyFailures } from './key-failures.ts';
import type { Peers } from './peers.ts';
import { slotPages, stream } from './stream.ts';

/** A unit or topic as the app declares it or, without its types, by name. */
export type Named<Part> = Part | string;
export const nameOf = (part: Named<{ readonly name: string }>): string =>
  typeof part === 'string' ? part : part?.name;

/** Slots that a scan reads side by side. */
const slotsAtOnce = 128;

export function cellOf(peers: Peers, unit: Named<UnitDefinition>, given: Key): StateName {
  const key = toKey(given);
  return { slot: slotOf(key, peers.routes.owners.length), unit: nameOf(unit), key };
}

/** The items of every slot's pages, in no order. */
export function allSlots<Item>(
  peers: Peers,
  options: WaitOptions | undefined,
  read: (slot: number, after: string | undefined, signal: AbortSignal) => Promise<PageOf<Item>>,
): AsyncIterableIterator<Item> {
  return slotItems([...peers.routes.owners.keys()], options, read);
}

export function slotItems<Item>(
  slots: readonly number[],
  options: WaitOptions | undefined,
  read: (slot: number, after: string | undefined, signal: AbortSignal) => Promise<PageOf<Item>>,
): AsyncIterableIterator<Item> {
  return stream(options?.signal, false, async function* (signal) {
    const pages = slotPages<PageOf<Item>>(slots, slotsAtOnce, (slot, after) => read(slot, after, signal));
    for await (const [, { items }] of pages) for (const item of items) yield item;
  });
}

export function scanStates<State>(
  peers: Peers,
  unit: Named<UnitDefinition<State>>,
  options: (WaitOptions & KeyFailureOptions) | undefined,
): AsyncIterableIterator<{ key: string; state: Fetched<State> }> {
  const failures = new KeyFailures(options);
  return stream(options?.signal, false, async function* (signal) {
    const read = (slot: number, after: string | undefined) =>
      peers.askOwner('scan', { slot, unit: nameOf(unit), after }, { ...options, signal });
    for await (const [, { items }] of slotPages<PageOf<ScannedKey>>(
      [...peers.routes.owners.keys()],
      slotsAtOnce,
      read,
    )) {
      for (const item of items) {
        if ('failure' in item) failures.add(errorFrom(item.failure, 'not-applied'), item.key);
        else yield item as { key: string; state: Fetched<State> };
      }
    }
    failures.end('the scan gave every other key', 'not-applied');
  });
}
