import { Collection } from './collection.ts';
import { type Key, toKey } from './event.ts';

export type Neighbour = string | null;

interface Shape {
  size: number;
  first: Neighbour;
  last: Neighbour;
}

/** Entries are chained, so that they can be walked in order without an index that would grow with them. */
type Entry<Value> = [before: Neighbour, after: Neighbour, value: Value];

/** Like a Map with text keys, in insertion order, but the cost of a change does not depend on its size. */
export class BigMap<Value> extends Collection<Shape, Entry<Value>> {
  get size(): number {
    return this.shape.size;
  }

  has(key: Key): boolean {
    return this.read(toKey(key)) !== undefined;
  }

  /** Changes made to the value are kept, as with a Map. */
  get(key: Key): Value | undefined {
    return this.read(toKey(key))?.[2];
  }

  set(key: Key, value: Value): this {
    const name = toKey(key);
    const entry = this.read(name);
    if (entry) {
      entry[2] = value;
      return this;
    }
    const { shape } = this;
    this.write(name, [null, null, value]);
    this.#chain(shape.last, name);
    shape.last = name;
    shape.size++;
    return this;
  }

  delete(key: Key): boolean {
    const name = toKey(key);
    const entry = this.read(name);
    if (!entry) return false;
    this.#chain(entry[0], entry[1]);
    this.write(name, undefined);
    this.shape.size--;
    return true;
  }

  /** Entries may be added and deleted along the way, as with a Map. */
  *entries(): IterableIterator<[string, Value]> {
    const visited: [string, Entry<Value>][] = [];
    for (let name = this.shape.first; name !== null; ) {
      const entry = this.read(name)!;
      visited.push([name, entry]);
      yield [name, entry[2]];
      // Go on from the latest visited entry that is still in the chain.
      while (visited.length > 0 && this.read(visited.at(-1)![0]) !== visited.at(-1)![1]) visited.pop();
      name = visited.length > 0 ? visited.at(-1)![1][1] : this.shape.first;
    }
  }

  *keys(): IterableIterator<string> {
    for (const [key] of this) yield key;
  }

  *values(): IterableIterator<Value> {
    for (const [, value] of this) yield value;
  }

  [Symbol.iterator](): IterableIterator<[string, Value]> {
    return this.entries();
  }

  protected emptyShape(): Shape {
    return { size: 0, first: null, last: null };
  }

  #chain(before: Neighbour, after: Neighbour): void {
    if (before === null) this.shape.first = after;
    else this.read(before)![1] = after;
    if (after === null) this.shape.last = before;
    else this.read(after)![0] = before;
  }
}

/**
 * A map for a field of a big state. Only the entries that an event uses are read, and only changed ones are logged.
 *
 * @example
 * unit('room', { state: () => ({ players: map<Player>() }) });
 */
export function map<Value>(): BigMap<Value> {
  return new BigMap();
}
