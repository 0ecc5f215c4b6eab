import { setTimeout as sleep } from 'node:timers/promises';
import type { Addition } from '../harness/contender.ts';
import { streamed } from '../harness/driver.ts';
import { keyPrefix, picker } from '../harness/load.ts';
import type { Mesh } from '../harness/mesh.ts';

/** Requests in flight in a steady load. The loop is closed, so it takes all the CPU that it can get. */
const inFlightDefault = 256;

type Counting = Mesh<Pick<Mesh['app'], 'Add' | 'counter'>>;

/** Counter events, and the totals that they must come to. Unlike `CounterLoad` it holds no keys, so it suits millions. */
export class Traffic {
  readonly #mesh: Counting;
  readonly #sums: Uint32Array;
  readonly #pick = picker();

  /** Creates the keys through `sendAll`. */
  static async fill(mesh: Counting, keys: number): Promise<Traffic> {
    const traffic = new Traffic(mesh, keys);
    function* additions(): Iterable<Addition> {
      for (let index = 0; index < keys; index++) yield traffic.#addTo(index);
    }
    await mesh.client.sendAll(mesh.app.Add, additions());
    return traffic;
  }

  private constructor(mesh: Counting, keys: number) {
    this.#mesh = mesh;
    this.#sums = new Uint32Array(keys);
  }

  /** Adds to random keys through `sendAll`. */
  send(seconds: number): Promise<{ calls: number }> {
    const { client, app } = this.#mesh;
    return streamed(
      (all) => client.sendAll(app.Add, all),
      () => this.#addToAny(),
    )(seconds);
  }

  /** Adds to one random key. */
  request(): Promise<number> {
    return this.#mesh.client.request(this.#mesh.app.Add, this.#addToAny());
  }

  /** The keys with the highest totals, as a descending index has them. */
  highest(count: number): [key: string, total: number][] {
    const least = this.#sums.toSorted().at(-count) ?? 0;
    const found: [string, number][] = [];
    this.#sums.forEach((sum, index) => void (sum >= least && found.push([keyPrefix + index, sum])));
    return found.sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? 1 : -1)).slice(0, count);
  }

  /** Keeps requests in flight while the task runs. Gives their number, and how long the slowest took. A caller rests `restMs` on average. */
  async during(
    task: () => Promise<unknown>,
    inFlight = inFlightDefault,
    restMs = 0,
  ): Promise<{ requests: number; longestMs: number }> {
    const seen = { requests: 0, longestMs: 0 };
    let isOver = false;
    const call = async (): Promise<void> => {
      while (!isOver) {
        const startMs = performance.now();
        await this.request();
        seen.requests++;
        seen.longestMs = Math.max(seen.longestMs, performance.now() - startMs);
        if (restMs > 0) await sleep(restMs * 2 * Math.random());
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
    const missing = this.#sums.length - found;
    if (missing !== 0) throw new Error(`${missing} keys are missing from the totals`);
  }

  #addToAny(): Addition {
    return this.#addTo(this.#pick(this.#sums.length));
  }

  #addTo(index: number): Addition {
    this.#sums[index]!++;
    return { key: keyPrefix + index, n: 1 };
  }
}
