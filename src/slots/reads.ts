import { unknownName } from '../app/app.ts';
import { toKey } from '../app/event.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { hashBytes } from '../base/hash.ts';
import { limits } from '../base/limits.ts';
import type { Cancel } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import { type Cell, cellName } from '../container/cell.ts';
import type { Container } from '../container/container.ts';
import { sources } from '../container/feeds.ts';
import { readLetter } from '../container/letters.ts';
import { Table } from '../container/rows.ts';
import { fetched } from '../container/stored-collections.ts';
import type { Surroundings } from '../container/surroundings.ts';
import type { Journal } from '../replication/journal.ts';
import type { Row, Storage } from '../storage/contract.ts';
import { type CellName, Got, manyCellsMax, type PageOf, type SlotCalls } from '../wire/calls.ts';
import { partitionName } from '../wire/partitions.ts';
import type { Batches } from './batches.ts';
import type { Served } from './served.ts';

const pageBytes = 128 * 1024;
/** A `getMany` stops here. Its client asks for the rest one by one. */
const manyBytesMax = 4 * 1024 * 1024;
/** How long a call waits for news before it answers that there is none. Also how late a watcher sees a key go idle. */
const waitMs = 2000;

export interface ReadsParts {
  readonly around: Surroundings;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly served: Served;
  readonly batches: Batches;
  readonly container: Container;
}

/** Resolves when `listen`'s listener is called, or after a while. */
export function news(around: Surroundings, listen: (listener: () => void) => Cancel): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      for (const stop of stops) stop();
      resolve();
    };
    const stops = [listen(end), around.clock.after(waitMs, end)];
  });
}

/** Clients' reads of a slot. None is answered before all that it saw is committed. */
export function slotReads({ around, storage, journal, served, batches, container }: ReadsParts): SlotCalls {
  const inSlot = <Result>(slot: number, read: () => Result): Promise<Result> =>
    batches.run(() => {
      served.require(slot);
      return read();
    });

  /** Reads; if `isNews` says that nothing has changed, waits for the row to be written and reads once more. */
  async function whenNews<Result>(slot: number, row: string, read: () => Result, isNews: (result: Result) => boolean) {
    let written: Promise<void> | undefined;
    const result = await inSlot(slot, () => {
      const first = read();
      if (!isNews(first)) written = news(around, (listener) => around.rows.watch(row, listener));
      return first;
    });
    return written ? written.then(() => inSlot(slot, read)) : result;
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
        const fullAtBytes = around.rows.readBytes + pageBytes;
        for (const row of rows.filter(({ name }) => name.startsWith(prefix))) {
          items.push(...itemsOf(row));
          if (around.rows.readBytes > fullAtBytes) return { items, next: row.name.slice(prefix.length) };
        }
        return { items, next: next?.name.startsWith(prefix) ? next.name.slice(prefix.length) : undefined };
      },
    );
    await journal.committed();
    return result;
  }

  /** A page of the keys that have a state. */
  async function cells<Item>(
    { slot, unit: name, after }: { slot: number; unit: string; after: string | undefined },
    itemsOf: (key: string, cell: Cell) => Item[],
  ): Promise<PageOf<Item>> {
    served.require(slot);
    const unit = unitOf(name);
    const prefix = cellName(name, '');
    return page({ slot, table: Table.state, prefix, after }, (row) => {
      const key = row.name.slice(prefix.length);
      const cell = container.cell(unit, slot, key);
      guarded(cell, () => cell.read(row.value));
      return cell.exists() ? itemsOf(key, cell) : [];
    });
  }

  function unitOf(name: string): UnitDefinition {
    const unit = name === sources.name ? sources : around.app.units.get(name);
    if (!unit) throw unknownName('unit', name, around.app.units.keys());
    return unit;
  }

  function partitionOf(topic: string, partition: number): string {
    if (!around.app.topics.has(topic)) throw unknownName('topic', topic, around.app.topics.keys());
    return partitionName(topic, partition);
  }

  function get({ slot, unit, key }: CellName): unknown {
    served.require(slot);
    return stateOf(container.cell(unitOf(unit), slot, toKey(key)));
  }

  function getMany(cells: readonly CellName[]): Buffer {
    const writer = new Writer();
    for (const cell of cells.slice(0, manyCellsMax)) {
      const start = writer.length;
      try {
        const state = get(cell);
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
    get: (cell) => batches.run(() => get(cell)),

    getMany: ({ cells }) => batches.run(() => getMany(cells)),

    watch({ slot, unit, key, stamp: known }) {
      const read = (): { stamp: string; state?: unknown } => {
        const cell = container.cell(unitOf(unit), slot, toKey(key));
        const row = guarded(cell, () => cell.exists()) && around.rows.get(slot, Table.state, cell.name);
        const stamp = row ? `${hashBytes(row, 1)}.${hashBytes(row, 2)}` : 'none';
        return stamp === known ? { stamp } : { stamp, state: stateOf(cell) };
      };
      return whenNews(slot, cellName(unit, key), read, ({ stamp }) => stamp !== known);
    },

    scan: (range) => cells(range, (key, cell) => [{ key, state: stateOf(cell) }]),

    openWindows: (range) => cells(range, (key, { unit, state }) => (unit.windows?.areOpen(state) ? [{ key }] : [])),

    span: ({ slot, topic, partition }) =>
      inSlot(slot, () => ({
        span: container.topics.span(slot, partitionOf(topic, partition)),
        lineage: container.topics.lineage,
      })),

    read({ slot, topic, partition, from, key }) {
      const read = () => container.topics.read(slot, partitionOf(topic, partition), from, key);
      return whenNews(slot, partitionName(topic, partition), read, ({ next }) => next !== undefined);
    },

    letters: ({ slot, after }) =>
      page({ slot, table: Table.letter, prefix: `${slot}-`, after }, (row) => [readLetter(row)]),
  };
}

function stateOf(cell: Cell): unknown {
  return guarded(cell, () => (cell.exists() ? fetched(cell.state) : undefined));
}

/** Reading a state may run the unit's `migrate`, or meet a version that is too new. */
function guarded<Result>(cell: Cell, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    if (error instanceof SlotmeshError) throw error;
    const key = JSON.stringify(cell.name.slice(cell.unit.name.length + 1));
    throw new SlotmeshError('HANDLER_FAILED', `unit "${cell.unit.name}" cannot read key ${key}: ${messageOf(error)}`);
  }
}
