import type { Bases } from './differences.ts';

/** What a step costs besides its names, in the same measure: characters of names. */
const stepSize = 256;
const nameSize = 32;
/** A watcher that is this many answers behind the quickest gets the whole state. */
const stepsMax = 64;

export interface Budget {
  /** The most that one key's log may hold. */
  readonly keyMax: number;
  /** What all logs together may still take. */
  left: number;
}

/** A state that some watcher was given, and the rows of entries that were written from then until the next. */
interface Step {
  readonly stamp: string;
  readonly bases: Bases;
  readonly written: Set<string>;
  readonly atMs: number;
  size: number;
}

/** Which entries of one key's collections have changed since each of the states that its watchers may have. */
export class ChangeLog {
  readonly #budget: Budget;
  readonly #steps: Step[] = [];
  #size = 0;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** Notes that watchers are given the present state. */
  mark(stamp: string, bases: Bases, atMs: number): void {
    if (this.#steps.at(-1)?.stamp === stamp) return;
    if (this.#steps.length === stepsMax) this.#dropOldest();
    this.#steps.push({ stamp, bases, written: new Set(), atMs, size: 0 });
    this.#grow(stepSize);
  }

  add(row: string): void {
    const written = this.#steps.at(-1)?.written;
    if (!written || written.has(row)) return;
    written.add(row);
    this.#grow(nameSize + row.length);
  }

  since(stamp: string): { bases: Bases; written: ReadonlySet<string> } | undefined {
    const at = this.#steps.findLastIndex((step) => step.stamp === stamp);
    if (at < 0) return undefined;
    const written = new Set(this.#steps.slice(at).flatMap((step) => [...step.written]));
    return { bases: this.#steps[at]!.bases, written };
  }

  /** Forgets the states that watchers were given a successor of before this time. */
  trim(beforeMs: number): void {
    while (this.#steps.length > 1 && this.#steps[1]!.atMs < beforeMs) this.#dropOldest();
  }

  clear(): void {
    while (this.#steps.length > 0) this.#dropOldest();
  }

  #grow(size: number): void {
    const budget = this.#budget;
    this.#steps.at(-1)!.size += size;
    this.#size += size;
    budget.left -= size;
    while (this.#size > 0 && (this.#size > budget.keyMax || budget.left < 0)) this.#dropOldest();
  }

  #dropOldest(): void {
    const { size } = this.#steps.shift()!;
    this.#size -= size;
    this.#budget.left += size;
  }
}
