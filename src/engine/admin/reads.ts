import { unknownName } from '../../app/app.ts';
import { toKey } from '../../app/event.ts';
import { storedName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { type Failure, failureOf, SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import type { Cancel, Clock } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Journal } from '../../replication/journal.ts';
import type { Row, Storage } from '../../storage/contract.ts';
import {
  Got,
  type LetterRange,
  manyStatesMax,
  type PageOf,
  type ScannedKey,
  type SlotCalls,
  type StateName,
} from '../../wire/calls.ts';
import type { Batch } from '../batch.ts';
import type { BatchLoop } from '../batch-loop.ts';
import type { Code } from '../code.ts';
import { KeyedState, type StateSource, stateRowName } from '../execute/keyed-state.ts';
import { sources } from '../execute/source-batch.ts';
import type { Served } from '../served.ts';
import { chosenLetter, chosenPlace } from '../tables/dead-letters.ts';
import type { Mailboxes } from '../tables/mailboxes.ts';
import { Table } from '../tables/rows.ts';
import type { Topics } from '../tables/topics.ts';
import { guarded, stateOf, UnreadableState } from './shown-state.ts';

const pageBytes = 128 * 1024;
/** A `getMany` stops here. Its client asks for the rest one by one. */
const manyBytesMax = 4 * 1024 * 1024;
/** How long a call waits for news before it answers that there is none. */
const waitMs = 2000;
/** How long a read waits for earlier events. By then most callers have given up, and the others ask again. */
export const catchUpMs = 60_000;

/** A state that has to wait, for a slow backup or for its key's events, must not hold up those asked for with it. */
const mustWait = new SlotmeshError('REFUSED', 'it has to wait');

export interface ReadsParts extends StateSource {
  readonly code: Code;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly served: Served;
  readonly loop: BatchLoop;
  readonly topics: Topics;
  readonly mailboxes: Mailboxes;
}

/** Resolves when `listen`'s listener is called, or with false after a while. */
export function news(clock: Clock, listen: (listener: () => void) => Cancel, forMs: number = waitMs): Promise<boolean> {
  return new Promise((resolve) => {
    const end = (hasNews: boolean): void => {
      for (const stop of stops) stop();
      resolve(hasNews);
    };
    const stops = [listen(() => end(true)), clock.after(forMs, () => end(false))];
  });
}

export function unitOf({ app }: Code, name: string): UnitDefinition {
  const unit = name === sources.name ? sources : app.units.get(name);
  if (!unit) throw unknownName('unit', name, app.units.keys());
  return unit;
}

/** Clients' reads of a slot. None is answered before all that it saw is committed. */
export function slotReads(parts: ReadsParts): Omit<SlotCalls, 'watch' | 'span' | 'read'> {
  const { clock, code, rows: stored, storage, journal, served, loop, mailboxes } = parts;
  const storedUnit = (name: string): string => storedName(code.app.units, name);

  /** Waits until the events that were committed before now have had their turn. */
  async function caughtUp(slot: number, unit: string, key?: string): Promise<void> {
    if (!(await catchUp(slot, catchUpMs, storedUnit(unit), key)))
      throw new SlotmeshError('REFUSED', 'earlier events have yet to run');
  }

  function catchUp(slot: number, forMs: number, unit?: string, key?: string): true | Promise<boolean> {
    served.require(slot);
    const behind = mailboxes.before(slot, unit, key);
    return behind.length === 0 || news(clock, (listener) => mailboxes.catchUp(behind, unit, listener), forMs);
  }

  /** A page of the rows whose names start with `prefix`. `after` and `next` leave the prefix out. */
  async function page<Item>(
    range: { slot: number; table: number; prefix: string; after: string | undefined },
    itemsOf: (row: Row) => Item[],
  ): Promise<PageOf<Item>> {
    const { slot, table, prefix } = range;
    served.require(slot);
    const after = { table, name: range.after === undefined ? prefix.slice(0, -1) : prefix + range.after };
    const result = await storage.scan(
      { slot, tables: [table, table], after, maxBytes: pageBytes },
      ({ rows, next }) => {
        served.require(slot);
        const items: Item[] = [];
        // A small row may stand for large collections.
        const fullAtBytes = stored.readBytes + pageBytes;
        for (const row of rows.filter(({ name }) => name.startsWith(prefix))) {
          items.push(...itemsOf(row));
          if (stored.readBytes > fullAtBytes) return { items, next: row.name.slice(prefix.length) };
        }
        return { items, next: next?.name.startsWith(prefix) ? next.name.slice(prefix.length) : undefined };
      },
    );
    await journal.committed();
    return result;
  }

  /** A page of the keys that have a state. */
  async function states<Item>(
    { slot, unit: name, after }: { slot: number; unit: string; after: string | undefined },
    itemsOf: (key: string, keyed: KeyedState) => Item[],
    ifUnreadable?: (key: string, failure: Failure) => Item,
  ): Promise<PageOf<Item>> {
    served.require(slot);
    const unit = unitOf(code, name);
    if (after === undefined) await caughtUp(slot, name);
    const prefix = stateRowName(unit.name, '');
    return page({ slot, table: Table.state, prefix, after }, (row) => {
      const key = row.name.slice(prefix.length);
      const keyed = new KeyedState(unit, slot, key, parts);
      try {
        guarded(keyed, () => keyed.read(row.value));
        return keyed.exists() ? itemsOf(key, keyed) : [];
      } catch (error) {
        if (!ifUnreadable || !(error instanceof UnreadableState)) throw error;
        return [ifUnreadable(key, failureOf(error, error.code))];
      }
    });
  }

  async function letters<Item>({ slot, after }: LetterRange, itemsOf: (row: Row) => Item[]): Promise<PageOf<Item>> {
    // Only for a while: an operator needs these most when there is a backlog.
    if (after === undefined) await catchUp(slot, waitMs);
    return page({ slot, table: Table.letter, prefix: `${slot}-`, after }, itemsOf);
  }

  function get({ slot, unit, key }: StateName): unknown {
    served.require(slot);
    return stateOf(new KeyedState(unitOf(code, unit), slot, toKey(key), parts), stored);
  }

  function getMany({ lag }: Batch, names: readonly StateName[]): Buffer {
    const writer = new Writer();
    for (const keyed of names.slice(0, manyStatesMax)) {
      const start = writer.length;
      try {
        if (
          lag?.slots.has(keyed.slot) ||
          mailboxes.before(keyed.slot, storedUnit(keyed.unit), toKey(keyed.key)).length > 0
        )
          throw mustWait;
        const state = get(keyed);
        writer.u8(state === undefined ? Got.nothing : Got.state);
        if (state !== undefined) writer.value(state, 'a state', limits.frameBytes / 2);
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        writer.length = start;
        writer.u8(Got.askAlone);
      }
      if (writer.length > manyBytesMax) break;
    }
    return writer.view();
  }

  return {
    async get(keyed) {
      await caughtUp(keyed.slot, keyed.unit, toKey(keyed.key));
      return loop.read(keyed.slot, () => get(keyed));
    },

    peek: (keyed) => loop.read(keyed.slot, () => get(keyed)),

    getMany: ({ names }) => loop.read(undefined, (batch) => getMany(batch, names)),

    scan: (range) =>
      code.whenCurrent(() =>
        states<ScannedKey>(
          range,
          (key, keyed) =>
            [{ key, state: stateOf(keyed, stored) }].filter(({ state }) => state !== undefined || !keyed.unit.windows),
          (key, failure) => ({ key, failure }),
        ),
      ),

    openWindows: (range) => states(range, (key, { unit, state }) => (unit.windows?.areOpen(state) ? [{ key }] : [])),

    letters: (range) => letters(range, (row) => chosenLetter(row, range.choice, code.app)),

    letterPlaces: (range) => letters(range, (row) => chosenPlace(row, range.choice, code.app)),
  };
}
