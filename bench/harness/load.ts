import { type Addition, wordsOf } from './contender.ts';

/** A seeded source of indexes, so that every contender is sent the same events. */
export function picker(): (below: number) => number {
  let state = 0x9e3779b9;
  return (below) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 1) % below;
  };
}

export const counterKeys = 100_000;

export const keyPrefix = 'user-';

export function keysOf(count: number, keyOf = (index: number): string => keyPrefix + index): string[] {
  return Array.from({ length: count }, (_, index) => keyOf(index));
}

/** The counter's events, and the totals that they must come to. */
export class CounterLoad {
  readonly keys: readonly string[];
  readonly #sums: Uint32Array;
  readonly #pick: (below: number) => number;
  #sent = 0;

  constructor(keys: readonly string[] = keysOf(counterKeys), pick = picker()) {
    this.keys = keys;
    this.#sums = new Uint32Array(keys.length);
    this.#pick = pick;
  }

  /** The additions so far. */
  get sent(): number {
    return this.#sent;
  }

  /** The next key to add 1 to. Each key comes once first, so that warming up creates them all. */
  nextKey(): string {
    const index = this.#sent < this.keys.length ? this.#sent : this.#pick(this.keys.length);
    this.#sent++;
    this.#sums[index]!++;
    return this.keys[index]!;
  }

  next(): Addition {
    return { key: this.nextKey(), n: 1 };
  }

  /** Payloads, which `next` makes from this load, until each key has had one. */
  *untilEveryKey(next: () => Addition): Generator<Addition> {
    while (this.#sent < this.keys.length) yield next();
  }

  expected(): Map<string, number> {
    return new Map(this.keys.map((key, index) => [key, this.#sums[index]!] as const).filter(([, sum]) => sum > 0));
  }
}

export const wordsPerLine = 10;
const vocabulary = 10_000;
const distinctLines = 20_000;

/** Lines made ahead of time from equally likely words, and the counts that they must come to. */
export class WordLoad {
  readonly #lines: string[];
  #sent = 0;

  constructor() {
    const pick = picker();
    const word = (): string => `word${pick(vocabulary)}`;
    this.#lines = Array.from({ length: distinctLines }, () => Array.from({ length: wordsPerLine }, word).join(' '));
  }

  next(): string {
    return this.#lines[this.#sent++ % this.#lines.length]!;
  }

  expected(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const [index, line] of this.#lines.slice(0, this.#sent).entries()) {
      const times = Math.ceil((this.#sent - index) / this.#lines.length);
      for (const word of wordsOf(line)) counts.set(word, (counts.get(word) ?? 0) + times);
    }
    return counts;
  }
}

/** Throws unless the nodes hold exactly the expected keys, each once and with its exact total. */
export function checkTotals(totals: Iterable<readonly [string, number]>, expected: Map<string, number>): void {
  for (const [key, total] of totals) {
    if (total !== expected.get(key)) throw new Error(`wrong total for ${key}: ${total}, not ${expected.get(key) ?? 0}`);
    expected.delete(key);
  }
  if (expected.size > 0) throw new Error(`${expected.size} keys are missing from the totals`);
}
