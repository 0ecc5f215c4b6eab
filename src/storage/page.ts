// One page of a scan: rows from the store, with the layers in memory laid over them.
import type { Page, Row, RowId, RowRange } from './contract.ts';
import type { Entries, StoreView } from './disk.ts';
import { partitionOf } from './log/record.ts';
import type { Layer } from './memtable/layer.ts';
import { inOrder } from './memtable/partition-order.ts';
import { keyAfter, rowKey, rowPrefixBytes } from './store/store-keys.ts';

/** The store, and what is newer. */
export interface RowSources {
  readonly store: StoreView;
  /** Tables that may have rows in the store, for each slot. */
  readonly storedTables: ReadonlyMap<number, ReadonlySet<number>>;
  /** Newest first. */
  readonly layers: readonly Layer[];
}

/** A row in the making. One without a value was deleted. */
interface Version {
  readonly table: number;
  readonly name: Buffer;
  readonly value: Buffer | undefined;
}

const nothingStored: Entries = { entries: [], more: false };

/** The part of a page that takes waiting. Most ranges are known to be empty and never reach the store. */
export async function readStored({ store, storedTables, layers }: RowSources, range: RowRange): Promise<Entries> {
  const { slot, after } = range;
  const tables = tablesWithin(storedTables.get(slot) ?? [], range);
  if (tables.length === 0 || layers.some((layer) => layer.wiped.has(slot))) return nothingStored;
  const first = partitionOf(slot, tables[0]!);
  const from = after && after.table === tables[0] ? keyAfter(rowKey(first, Buffer.from(after.name))) : rowKey(first);
  return store.range(from, rowKey(partitionOf(slot, tables.at(-1)!) + 1), range.maxBytes);
}

export function mergePage(layers: readonly Layer[], stored: Entries, range: RowRange): Page {
  const wipedAt = layers.findIndex((layer) => layer.wiped.has(range.slot));
  const { entries, more } = wipedAt < 0 ? stored : nothingStored;
  const storedRows = entries.map(([key, value]) => ({
    table: key[rowPrefixBytes - 1]!,
    name: key.subarray(rowPrefixBytes),
    value,
  }));
  // Past the last row that was read, the store may hold rows that this page would skip.
  const limit = more ? storedRows.at(-1) : undefined;
  const versions = (wipedAt < 0 ? layers : layers.slice(0, wipedAt + 1)).reduceRight<IterableIterator<Version>>(
    (older, layer) => overlay(versionsIn(layer, range), older),
    storedRows.values(),
  );
  const rows: Row[] = [];
  let bytes = 0;
  for (const version of versions) {
    if (version.value) {
      rows.push({ table: version.table, name: version.name.toString(), value: version.value });
      bytes += version.name.length + version.value.length;
      if (bytes >= range.maxBytes) return { rows, next: idOf(version) };
    }
    if (limit && compare(version, limit) === 0) return { rows, next: idOf(version) };
  }
  return { rows, next: undefined };
}

function tablesWithin(tables: Iterable<number>, { tables: [first, last] = [0, 255], after }: RowRange): number[] {
  const lowest = Math.max(first, after?.table ?? 0);
  return [...tables].filter((table) => table >= lowest && table <= last).sort((a, b) => a - b);
}

function* versionsIn(layer: Layer, range: RowRange): Generator<Version> {
  const { slot, after } = range;
  for (const table of tablesWithin(layer.tables(slot), range)) {
    const partition = layer.get(partitionOf(slot, table))!;
    for (const row of inOrder(partition, after?.table === table ? Buffer.from(after.name) : undefined)) {
      const value = partition.value(row);
      yield { table, name: partition.name(row), value: value && Buffer.from(value) };
    }
  }
}

function* overlay(newer: Iterable<Version>, older: Iterator<Version>): Generator<Version> {
  let old = older.next();
  for (const version of newer) {
    for (; !old.done; old = older.next()) {
      const order = compare(old.value, version);
      if (order > 0) break;
      if (order < 0) yield old.value;
    }
    yield version;
  }
  for (; !old.done; old = older.next()) yield old.value;
}

function compare(a: Version, b: Version): number {
  return a.table - b.table || a.name.compare(b.name);
}

function idOf({ table, name }: Version): RowId {
  return { table, name: name.toString() };
}
