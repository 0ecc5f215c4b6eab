import { slotOf } from '../../src/base/hash.ts';
import type { Random } from '../../src/base/random.ts';

/** Keys with a Zipf distribution: the one of rank r weighs r^-exponent. With exponent 0 all are equal. */
export class Keys {
  readonly #prefix: string;
  /** By rank: the weight of the keys up to and including it. */
  readonly #sums: number[] = [];

  constructor(count: number, exponent: number, prefix = 'key') {
    this.#prefix = prefix;
    for (let rank = 1, sum = 0; rank <= count; rank++) {
      sum += rank ** -exponent;
      this.#sums.push(sum);
    }
  }

  draw(random: Random): string {
    const target = random() * this.#sums.at(-1)!;
    let [low, high] = [0, this.#sums.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#sums[middle]! > target) high = middle;
      else low = middle + 1;
    }
    return `${this.#prefix}-${low}`;
  }

  /** The busiest of equal nodes, over a bound that no placement can beat: the mean, or the hottest slot alone. */
  excess(owners: readonly string[]): number {
    const bySlot = owners.map(() => 0);
    for (const [at, sum] of this.#sums.entries())
      bySlot[slotOf(`${this.#prefix}-${at}`, owners.length)]! += sum - (this.#sums[at - 1] ?? 0);
    const byNode = new Map<string, number>();
    for (const [slot, owner] of owners.entries()) byNode.set(owner, (byNode.get(owner) ?? 0) + bySlot[slot]!);
    return Math.max(...byNode.values()) / Math.max(this.#sums.at(-1)! / byNode.size, ...bySlot);
  }
}
