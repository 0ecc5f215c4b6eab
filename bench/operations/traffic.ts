import type { Addition } from '../harness/contender.ts';
import { picker } from '../harness/load.ts';
import type { Mesh } from '../harness/mesh.ts';

/** Requests in flight in a steady load. The loop is closed, so it takes all the CPU that it can get. */
const inFlightDefault = 256;
const keyPrefix = 'user-';

type Counting = Mesh<Pick<Mesh['app'], 'Add' | 'counter'>>;

/** Counter events on a set of keys that can grow, and the totals that they must come to. */
export class Traffic {
  readonly #mesh: Counting;
  readonly #sums: Uint32Array;
  readonly #pick = picker();
  #keys = 0;

  constructor(mesh: Counting, keysMax: number) {
    this.#mesh = mesh;
    this.#sums = new Uint32Array(keysMax);
  }

  /** Adds new keys until there are that many. */
  async fill(keys: number): Promise<void> {
    await this.#sendWhile(() => (this.#keys < keys ? this.#keys++ : undefined));
  }

  /** Adds to random keys through `sendAll`, and gives the number of events. */
  send(seconds: number): Promise<number> {
    const endMs = performance.now() + seconds * 1000;
    return this.#sendWhile(() => (performance.now() < endMs ? this.#pick(this.#keys) : undefined));
  }

  /** The same, giving the events a second. */
  async rate(seconds: number): Promise<number> {
    const startMs = performance.now();
    return (1000 * (await this.send(seconds))) / (performance.now() - startMs);
  }

  /** Keeps requests in flight while the task runs. Gives their number, and how long the slowest took. */
  async during(
    task: () => Promise<unknown>,
    inFlight = inFlightDefault,
  ): Promise<{ requests: number; longestMs: number }> {
    const { client, app } = this.#mesh;
    const seen = { requests: 0, longestMs: 0 };
    let isOver = false;
    const call = async (): Promise<void> => {
      while (!isOver) {
        const startMs = performance.now();
        await client.request(app.Add, this.#addTo(this.#pick(this.#keys)));
        seen.requests++;
        seen.longestMs = Math.max(seen.longestMs, performance.now() - startMs);
      }
    };
    const ended = task().finally(() => {
      isOver = true;
    });
    await Promise.all([ended, ...Array.from({ length: inFlight }, call)]);
    return seen;
  }

  /** Throws unless the cluster holds exactly these keys, each once and with its exact total. Call it last. */
  async check(): Promise<void> {
    const { client, app } = this.#mesh;
    let found = 0;
    for await (const { key, state } of client.scan(app.counter)) {
      const index = Number(key.slice(keyPrefix.length));
      if (state.total !== this.#sums[index])
        throw new Error(`wrong total for ${key}: ${state.total}, not ${this.#sums[index]}`);
      this.#sums[index] = 0;
      found++;
    }
    if (found !== this.#keys) throw new Error(`${this.#keys - found} keys are missing from the totals`);
  }

  #sendWhile(next: () => number | undefined): Promise<number> {
    const addTo = (index: number): Addition => this.#addTo(index);
    function* additions(): Iterable<Addition> {
      for (let index = next(); index !== undefined; index = next()) yield addTo(index);
    }
    return this.#mesh.client.sendAll(this.#mesh.app.Add, additions());
  }

  #addTo(index: number): Addition {
    this.#sums[index]!++;
    return { key: keyPrefix + index, n: 1 };
  }
}
