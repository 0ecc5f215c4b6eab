import { Collection } from './collection.ts';

/** Items are numbered from `start` up to `end`, so that either end can change without renumbering. */
interface Shape {
  start: number;
  end: number;
}

/** Like an array that changes at its ends or by index, but the cost of a change does not depend on its length. */
export class BigList<Item> extends Collection<Shape, [Item]> {
  get length(): number {
    return this.shape.end - this.shape.start;
  }

  /** A negative index counts from the end. Changes made to the item are kept. */
  at(index: number): Item | undefined {
    const name = this.#nameOf(index);
    return name === undefined ? undefined : this.read(name)?.[0];
  }

  set(index: number, item: Item): void {
    const name = this.#nameOf(index);
    if (name === undefined) throw new RangeError(`index ${index} is outside a list of ${this.length}`);
    this.write(name, [item]);
  }

  push(...items: Item[]): number {
    for (const item of items) this.write(String(this.shape.end++), [item]);
    return this.length;
  }

  unshift(...items: Item[]): number {
    for (const item of items.toReversed()) this.write(String(--this.shape.start), [item]);
    return this.length;
  }

  pop(): Item | undefined {
    return this.length === 0 ? undefined : this.#remove(--this.shape.end);
  }

  shift(): Item | undefined {
    return this.length === 0 ? undefined : this.#remove(this.shape.start++);
  }

  slice(from = 0, to: number = this.length): Item[] {
    const clamp = (index: number): number =>
      index < 0 ? Math.max(0, this.length + index) : Math.min(index, this.length);
    const first = clamp(from);
    return Array.from({ length: clamp(to) - first }, (_, offset) => this.at(first + offset) as Item);
  }

  *[Symbol.iterator](): IterableIterator<Item> {
    for (let index = 0; index < this.length; index++) yield this.at(index) as Item;
  }

  protected emptyShape(): Shape {
    return { start: 0, end: 0 };
  }

  #nameOf(index: number): string | undefined {
    const offset = Math.trunc(index < 0 ? this.length + index : index);
    return offset >= 0 && offset < this.length ? String(this.shape.start + offset) : undefined;
  }

  #remove(number: number): Item | undefined {
    const item = this.read(String(number))?.[0];
    this.write(String(number), undefined);
    return item;
  }
}

/**
 * A list for a field of a big state. Only the items that an event uses are read, and only changed ones are logged.
 *
 * @example
 * unit('room', { state: () => ({ moves: list<Move>() }) });
 */
export function list<Item>(): BigList<Item> {
  return new BigList();
}
