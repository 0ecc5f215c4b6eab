import { lossOf, type Risk } from '../app/manifest.ts';
import type { CensusCalls } from '../wire/census.ts';

/** Finds out which risks are losses. Its user asks the nodes, round after round, until it `isDone`. */
export class LossSearch {
  readonly #risks: readonly Risk[];
  readonly #found = new Map<Risk, string>();
  readonly #unsearched: Set<number>;

  constructor(risks: readonly Risk[], slotCount: number) {
    this.#risks = risks;
    this.#unsearched = new Set(Array(slotCount).keys());
  }

  get isDone(): boolean {
    return this.#unsearched.size === 0 || this.#found.size === this.#risks.length;
  }

  /** One sentence for each that has been found so far. */
  get losses(): string[] {
    return this.#risks.filter((risk) => this.#found.has(risk)).map((risk) => lossOf(risk, this.#found.get(risk)!));
  }

  /** The risks for which nothing has been found. */
  get open(): Risk[] {
    return this.#risks.filter((risk) => !this.#found.has(risk));
  }

  get progress(): string {
    return `${this.#unsearched.size} slots have yet to be searched for data that the new code would strand`;
  }

  async ask(census: CensusCalls['census']): Promise<void> {
    if (this.isDone) return;
    const { open } = this;
    const { slots, found } = await census({ searches: open.map(({ search }) => search), slots: [...this.#unsearched] });
    for (const slot of slots) this.#unsearched.delete(slot);
    for (const [index, what] of found) this.#found.set(open[index]!, what);
  }
}
