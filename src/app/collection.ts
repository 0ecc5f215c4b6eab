/** Reads one stored entry, or `undefined` if there is none. */
export type EntrySource = (name: string) => unknown;

/** The few figures that are stored with the state itself. The entries are rows of their own. */
export interface Outline {
  /** Starts the names of its rows. `''` until it is first stored, and again after `clear`. */
  id: string;
  /** Counts the commits that changed it, so that a watcher of the state notices them. */
  changes: number;
}

/** How the node reaches into a collection, without the member showing up for users. */
export const inside = Symbol('inside');

export interface Inside<Shape> {
  outline: Outline & Shape;
  source: EntrySource | undefined;
  /** Entries read or written by this turn: any of them may have changed. `undefined` stands for a deleted one. */
  readonly touched: Map<string, unknown>;
}

/** A part of a state whose entries are read when they are used, and logged only when they change. */
export abstract class Collection<Shape = unknown, Entry = unknown> {
  readonly [inside]: Inside<Shape>;
  readonly #empty: Shape;

  protected constructor(empty: Shape) {
    this.#empty = empty;
    this[inside] = { outline: { id: '', changes: 0, ...empty }, source: undefined, touched: new Map() };
  }

  /** Removes every entry, at once however many there are. */
  clear(): void {
    const within = this[inside];
    within.outline = { id: '', changes: 0, ...this.#empty };
    within.source = undefined;
    within.touched.clear();
  }

  protected get shape(): Shape {
    return this[inside].outline;
  }

  protected read(name: string): Entry | undefined {
    const { touched, source } = this[inside];
    if (touched.has(name)) return touched.get(name) as Entry | undefined;
    const entry = source?.(name);
    if (entry !== undefined) touched.set(name, entry);
    return entry as Entry | undefined;
  }

  protected write(name: string, entry: Entry | undefined): void {
    this[inside].touched.set(name, entry);
  }
}
