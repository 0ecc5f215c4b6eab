import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import type { Stage } from '../promises/features/stage.ts';
import { leaveTraces, Onboard, person, SignedUp, SignUp, Wander } from './units.ts';

/** Names the files that hold the text, of the nodes that serve now and are not among `away`. */
export type Search = (text: string, away: readonly string[]) => string[] | Promise<string[]>;

const bystander = 'bystander';
const pollMs = 250;
const pollsMax = 80;

/** An operator who erases one key after another amid the faults, and looks for each in the nodes' files. */
export class ErasureLoad {
  readonly erased: string[] = [];
  readonly #stage: Stage;
  readonly #search: Search;
  readonly #running: Promise<void>;
  #signUps = 0;
  #isStopping = false;

  constructor(stage: Stage, search: Search, restMaxMs: number) {
    this.#stage = stage;
    this.#search = search;
    this.#running = this.#run(restMaxMs);
    // Its failure is met in `finish`.
    this.#running.catch(() => {});
  }

  /** Call it once the faults have ended. It leaves no timer or dead letter behind. */
  async finish(): Promise<void> {
    const { client, patient, sleep } = this.#stage;
    this.#isStopping = true;
    await this.#running;
    const count = this.#signUps;
    strictEqual((await client.get(person, bystander, patient))?.signUps, count, "an erasure took another key's state");
    const publishers: string[] = [];
    for await (const { key } of client.subscribe(SignedUp, { ...patient, from: 'start', follow: false })) {
      publishers.push(key);
    }
    deepStrictEqual(publishers, new Array(count).fill(bystander), 'the topic is wrong after erasures');
    await client.admin.erase(bystander, patient);
    for (const key of this.erased) {
      strictEqual(await client.get(person, key, patient), undefined, `${key} came back after it was erased`);
      // A node that returned to find a slot with no live copy has kept its own for a while.
      for (let polls = 0; (await this.#search(key, [])).length > 0 && polls < pollsMax; polls++) await sleep(pollMs);
      await this.#expectGone(key, []);
    }
  }

  async #run(restMaxMs: number): Promise<void> {
    const { client, patient, sleep, random, isBlame } = this.#stage;
    const unlessBlamed = (error: Error): void => ok(isBlame(error), error);
    do {
      const key = `erased${this.erased.length}@example.com`;
      await client.request(SignUp, { key: bystander }, patient).then(() => this.#signUps++, unlessBlamed);
      await leaveTraces(client, key, `purchase${this.erased.length}`, patient).catch(unlessBlamed);
      await Promise.all([client.send(Wander, { key, left: 10 }, patient), client.send(Onboard, { key }, patient)]);
      const { away } = await client.admin.erase(key, patient);
      await this.#expectGone(key, away);
      this.erased.push(key);
      for (let leftMs = random() * restMaxMs; leftMs > 0 && !this.#isStopping; leftMs -= pollMs) await sleep(pollMs);
    } while (!this.#isStopping);
  }

  async #expectGone(key: string, away: readonly string[]): Promise<void> {
    const files = await this.#search(key, away);
    ok(files.length === 0, `the erased key ${key} is still in ${files.join(', ')}`);
  }
}
