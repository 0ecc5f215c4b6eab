import { nameStartOf, State, stateOf, valueStartOf } from './packed-row.ts';
import type { Shelf } from './shelf.ts';

/** Up to this many new rows are put in order one by one, which spares a pass over a long shelf. */
const insertionsMax = 64;

interface Order {
  readonly rows: number[];
  /** The shelf's rows from here on are not among them yet. */
  end: number;
}

/** Kept from one page of a scan to the next. Rows never move within a shelf, so an order only needs adding to. */
const orders = new WeakMap<Shelf, Order>();

/** A shelf's rows in order of name, starting after the given one. */
export function* inOrder(shelf: Shelf, after: Buffer | undefined): Generator<number> {
  const rows = sorted(shelf);
  for (let index = after ? firstAfter(shelf, rows, after) : 0; index < rows.length; index++) {
    if (stateOf(shelf.view, rows[index]!) !== State.moved) yield rows[index]!;
  }
  orders.delete(shelf);
}

function sorted(shelf: Shelf): readonly number[] {
  const order = orders.get(shelf) ?? { rows: [], end: shelf.start };
  const { rows } = order;
  const added = shelf.rows(order.end);
  if (rows.length > 0 && added.length <= insertionsMax) {
    for (const row of added) rows.splice(firstAfter(shelf, rows, shelf.name(row)), 0, row);
  } else {
    for (const row of added) rows.push(row);
    rows.sort((a, b) => compare(shelf.view, a, b));
  }
  order.end = shelf.end;
  orders.set(shelf, order);
  return rows;
}

function firstAfter(shelf: Shelf, rows: readonly number[], name: Buffer): number {
  let low = 0;
  for (let high = rows.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (shelf.name(rows[middle]!).compare(name) > 0) high = middle;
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
