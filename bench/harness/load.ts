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

export function keysOf(count: number, keyOf = (index: number): string => `user-${index}`): string[] {
  return Array.from({ length: count }, (_, index) => keyOf(index));
}

/** The counter's events, and the totals that they must come to. */
export class CounterLoad {
  readonly keys: readonly string[];
  readonly sums: Uint32Array;
  readonly #pick: (below: number) => number;
  #sent = 0;

  constructor(keys = keysOf(counterKeys), pick = picker()) {
    this.keys = keys;
    this.sums = new Uint32Array(keys.length);
    this.#pick = pick;
  }

  nextKey(): string {
    return this.keys[this.next()]!;
  }

  /** Gives the index of the next key to add 1 to. Each key comes once first, so that warming up creates them all. */
  next(): number {
    const index = this.#sent < this.keys.length ? this.#sent++ : this.#pick(this.keys.length);
    this.sums[index]!++;
    return index;
  }

  expected(): Map<string, number> {
    return new Map(this.keys.map((key, index) => [key, this.sums[index]!] as const).filter(([, sum]) => sum > 0));
  }
}

export const wordsPerLine = 10;

/** Lines made ahead of time from 10,000 equally likely words, and the counts that they must come to. */
export class WordLoad {
  readonly #lines: string[];
  #sent = 0;

  constructor() {
    const pick = picker();
    const word = (): string => `word${pick(10_000)}`;
    this.#lines = Array.from({ length: 20_000 }, () => Array.from({ length: wordsPerLine }, word).join(' '));
  }

  next(): string {
    return this.#lines[this.#sent++ % this.#lines.length]!;
  }

  expected(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const [index, line] of this.#lines.slice(0, this.#sent).entries()) {
      const times = Math.ceil((this.#sent - index) / this.#lines.length);
      for (const word of line.split(' ')) counts.set(word, (counts.get(word) ?? 0) + times);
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
