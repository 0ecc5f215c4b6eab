import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import type { Client } from 'slotmesh';
import { allPages, plainSelect } from '../../indexes/plain.ts';
import type { Stage } from '../features/stage.ts';
import { indexesAt, Rate } from './units.ts';

export interface IndexLoadOptions {
  readonly keys: number;
  /** Writes before each query. */
  readonly writes: number;
  readonly restMaxMs: number;
}

const differs = 'an index differs from a plain sort';

/** Writes some keys and then asks an index, again and again. Nobody else writes them, so each answer is known. */
export class IndexLoad {
  queries = 0;

  readonly #stage: Stage;
  readonly #options: IndexLoadOptions;
  readonly #scores = new Map<string, number>();
  /** The latest that has answered anything. */
  #version = 1;
  #isStopping = false;
  #running: Promise<void> | undefined;

  constructor(stage: Stage, options: IndexLoadOptions) {
    this.#stage = stage;
    this.#options = options;
  }

  /** Resolves once most keys have a state. The calls go on until `finish`. */
  async start(): Promise<void> {
    const { sleep, random } = this.#stage;
    await this.#write(0, this.#options.keys);
    const run = async (): Promise<void> => {
      while (!this.#isStopping) {
        await this.#write(this.#below(this.#options.keys), this.#options.writes);
        await (random() < 0.7 ? this.#select() : this.#count());
        this.queries++;
        await sleep(random() * this.#options.restMaxMs);
      }
    };
    this.#running = run();
    // `finish` reports it.
    this.#running.catch(() => {});
  }

  /** Call it once the faults and deploys have ended. It leaves no dead letter behind. */
  async finish(): Promise<void> {
    const { client, patient } = this.#stage;
    this.#isStopping = true;
    await this.#running;
    await checkIndexes(client, patient);
    for await (const { id, event } of client.deadLetters(patient)) {
      if (event === Rate.name) await client.admin.dropDeadLetter(id, patient);
    }
  }

  #below(limit: number): number {
    return Math.floor(this.#stage.random() * limit);
  }

  async #write(first: number, count: number): Promise<void> {
    const { client, patient, isBlame } = this.#stage;
    const write = async (_: unknown, at: number): Promise<void> => {
      const key = `r${(first + at) % this.#options.keys}`;
      const score = this.#below(6) === 0 ? null : this.#below(100);
      try {
        const version = await client.request(Rate, { key, score }, patient);
        this.#version = Math.max(this.#version, version);
      } catch (error) {
        if (isBlame(error)) return;
        throw error;
      }
      if (score === null) this.#scores.delete(key);
      else this.#scores.set(key, score);
    };
    await Promise.all(Array.from({ length: count }, write));
  }

  #rowsAt(version: number) {
    return [...this.#scores].map(([key, score]) => ({ key, state: { score, scores: [score], version } }));
  }

  async #select(): Promise<void> {
    const { client, patient } = this.#stage;
    const limit = 1 + this.#below(this.#options.keys);
    const query = { by: 'mixed', order: this.#below(2) === 0 ? 'asc' : 'desc', limit } as const;
    const { rows, cursor } = await client.select('ratings', { ...query, ...patient });
    const version = rows[0]?.state.version ?? this.#version;
    ok(version >= this.#version, `an index answered with version ${version} after ${this.#version}`);
    this.#version = version;
    const expected = plainSelect(this.#rowsAt(version), indexesAt(version).mixed, query);
    deepStrictEqual(rows, expected.slice(0, limit), differs);
    strictEqual(cursor !== undefined, expected.length > limit, `${differs} in where it ends`);
  }

  async #count(): Promise<void> {
    const { client, patient } = this.#stage;
    const query = { by: 'latest', [['eq', 'gt', 'lte'][this.#below(3)]!]: [`group ${this.#below(3)}`] };
    const expected = plainSelect(this.#rowsAt(1), indexesAt(1).latest, query).length;
    strictEqual(await client.count('ratings', { ...query, ...patient }), expected, `${differs} in its count`);
  }
}

/** On a cluster at rest, holds each index to a plain sort of a scan. Returns the number of keys. */
export async function checkIndexes(client: Client, patient: Stage['patient']): Promise<number> {
  const rows = [];
  for await (const row of client.scan('ratings', patient)) rows.push(row);
  for (const [by, index] of Object.entries(indexesAt(rows[0]?.state.version ?? 1))) {
    const query = { by, limit: 1 + (rows.length >> 1), ...patient };
    deepStrictEqual(await allPages(client, 'ratings', query), plainSelect(rows, index, query), differs);
  }
  return rows.length;
}
