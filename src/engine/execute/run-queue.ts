/** Items that are alike: of one kind of event and one origin, and awaited by their callers or not. */
export interface WorkClass {
  readonly event: string;
  readonly origin: string;
  readonly isAwaited: boolean;
}

interface Line<Item> extends WorkClass {
  readonly name: string;
  items: Item[];
  next: number;
}

/**
 * What is ready to run. Classes take turns by time, and within a class the items do. So a long backlog holds up only
 * what is like it, and a slow handler gets no more of the node than a quick one.
 */
export class RunQueue<Item> {
  readonly #quantumMs: number;
  /** The first has its turn, until `#turnEndMs`. */
  readonly #lines = new Map<string, Line<Item>>();
  #current: Line<Item> | undefined;
  #turnEndMs = 0;

  constructor(quantumMs: number) {
    this.#quantumMs = quantumMs;
  }

  get isEmpty(): boolean {
    return this.#lines.size === 0;
  }

  add({ event, origin, isAwaited }: WorkClass, item: Item): void {
    const name = `${origin} ${isAwaited} ${event}`;
    const line = this.#lines.get(name);
    if (line) line.items.push(item);
    else this.#lines.set(name, { name, event, origin, isAwaited, items: [item], next: 0 });
  }

  /** Takes the next item of a class that may run. */
  take(nowMs: number, mayRun: (work: WorkClass) => boolean): Item | undefined {
    const current = this.#current;
    if (current && nowMs < this.#turnEndMs && mayRun(current)) return this.#shift(current);
    if (current) {
      this.#lines.delete(current.name);
      this.#lines.set(current.name, current);
      this.#current = undefined;
    }
    for (const line of this.#lines.values()) {
      if (!mayRun(line)) continue;
      this.#current = line;
      this.#turnEndMs = nowMs + this.#quantumMs;
      return this.#shift(line);
    }
    return undefined;
  }

  #shift(line: Line<Item>): Item {
    const item = line.items[line.next++]!;
    if (line.next === line.items.length) {
      this.#lines.delete(line.name);
      this.#current = undefined;
    } else if (2 * line.next > line.items.length) {
      line.items = line.items.slice(line.next);
      line.next = 0;
    }
    return item;
  }
}
