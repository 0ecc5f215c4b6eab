import { endOf, nameStartOf, State, stateOf, valueStartOf } from './packed-row.ts';
import type { MemtablePartition } from './partition.ts';

/** Up to this many new rows are put in order one by one, which spares a pass over a long partition. */
const insertionsMax = 64;

interface Order {
  readonly rows: number[];
  /** The partition's rows after this one are not among them yet. It may change its size, so its end is not kept. */
  last: number | undefined;
}

/** Kept from one page of a scan to the next. Rows never move within a partition, so an order only needs adding to. */
const orders = new WeakMap<MemtablePartition, Order>();

/** A partition's rows in order of name, starting after the given one. */
export function* inOrder(partition: MemtablePartition, after: Buffer | undefined): Generator<number> {
  const rows = sorted(partition);
  for (let index = after ? firstAfter(partition, rows, after) : 0; index < rows.length; index++) {
    if (stateOf(partition.view, rows[index]!) !== State.moved) yield rows[index]!;
  }
  orders.delete(partition);
}

function sorted(partition: MemtablePartition): readonly number[] {
  const order = orders.get(partition) ?? { rows: [], last: undefined };
  const { rows } = order;
  const added = partition.rows(order.last && endOf(partition.view, order.last));
  if (rows.length > 0 && added.length <= insertionsMax) {
    for (const row of added) rows.splice(firstAfter(partition, rows, partition.name(row)), 0, row);
  } else {
    for (const row of added) rows.push(row);
    rows.sort((a, b) => compare(partition.view, a, b));
  }
  order.last = added.at(-1) ?? order.last;
  orders.set(partition, order);
  return rows;
}

function firstAfter(partition: MemtablePartition, rows: readonly number[], name: Buffer): number {
  let low = 0;
  for (let high = rows.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (partition.name(rows[middle]!).compare(name) > 0) high = middle;
    else low = middle + 1;
  }
  return low;
}

function compare(view: DataView, a: number, b: number): number {
  const startA = nameStartOf(view, a);
  const startB = nameStartOf(view, b);
  const lengthA = valueStartOf(view, a) - startA;
  const lengthB = valueStartOf(view, b) - startB;
  for (let at = 0; at < lengthA && at < lengthB; at++) {
    const difference = view.getUint8(startA + at) - view.getUint8(startB + at);
    if (difference !== 0) return difference;
  }
  return lengthA - lengthB;
}
