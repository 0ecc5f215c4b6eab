import type { NodeBuffer } from '../base/node-buffer.ts';
import { Reader } from '../base/reader.ts';

/** An entry that this turn has read or written, and so may have changed. */
export interface Touched {
  /** Nothing if it is deleted, or was never there. */
  entry: unknown;
  readonly stored: NodeBuffer | undefined;
}

/** Where a collection that has been stored keeps its entries. */
export interface Source {
  /** Starts the names of its rows. */
  readonly id: string;
  /** Counts the commits that changed it, so that a watcher of the state notices them. */
  readonly changes: number;
  read(name: string): NodeBuffer | undefined;
}

/** How the node reaches into a collection, without the member showing up for users. */
export const inside = Symbol('inside');

export interface Inside<Shape> {
  /** The few figures that are stored with the state itself. The entries are rows of their own. */
  shape: Shape;
  /** None until it is first stored, and again after `clear`. */
  source: Source | undefined;
  touched: Map<string, Touched> | undefined;
}

/** A part of a state whose entries are read when they are used, and logged only when they change. */
export abstract class Collection<Shape = unknown, Entry = unknown> {
  readonly [inside]: Inside<Shape>;

  constructor(shape?: Shape, source?: Source) {
    this[inside] = { shape: shape ?? this.emptyShape(), source, touched: undefined };
  }

  /** Removes every entry, at once however many there are. */
  clear(): void {
    Object.assign(this[inside], { shape: this.emptyShape(), source: undefined, touched: undefined });
  }

  protected abstract emptyShape(): Shape;

  protected get shape(): Shape {
    return this[inside].shape;
  }

  protected read(name: string): Entry | undefined {
    return this.#touch(name).entry as Entry | undefined;
  }

  protected write(name: string, entry: Entry | undefined): void {
    this.#touch(name).entry = entry;
  }

  #touch(name: string): Touched {
    const within = this[inside];
    within.touched ??= new Map();
    let touched = within.touched.get(name);
    if (!touched) {
      const stored = within.source?.read(name);
      touched = { entry: stored && new Reader(stored).value(), stored };
      within.touched.set(name, touched);
    }
    return touched;
  }
}
