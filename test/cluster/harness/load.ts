import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Client, DeadLetter, SlotmeshError } from 'slotmesh';
import { Add, Arm, Echoes, Pack, Step, Transfer } from '../programs/app.ts';
import { Books, burst } from './books.ts';
import type { Cluster } from './cluster.ts';
import { until } from './until.ts';

export const app = fileURLToPath(new URL('../programs/app.ts', import.meta.url));

/** For tests in which the number of slots is not the point. */
export const small = { app, flags: ['--slots', 64] };

export interface LoadOptions {
  /** Between the rounds of each caller. */
  readonly restMs?: number;
  readonly timeoutMs?: number;
  /** Repeated kills can make a dead letter of an innocent event. Retry those at the end, instead of failing. */
  readonly retriesBlamed?: boolean;
  /** Also keeps rewriting 40 MB of states, which makes nodes with little memory spill and take checkpoints. */
  readonly isBulky?: boolean;
}

const accounts = 40;
/** Few and large, so that one is often written twice during a snapshot, and its versions fill the store's tables. */
const crates = 400;
const cratesAtOnce = 10;
/** A sequence moves to a new key after this many steps, so that sequences visit all slots and stay short. */
const stepsPerKey = 40;

/**
 * Steady calls of every kind on `programs/app.ts`, whose exact results are known.
 *
 * @example
 * const load = await Load.start(cluster);
 * await node.kill();
 * await load.progress();
 * await load.finish();
 */
export class Load {
  readonly books = new Books();
  /** Calls that have been answered. */
  calls = 0;

  readonly #cluster: Cluster;
  readonly #client: Client;
  readonly #twin: Client;
  readonly #options: LoadOptions;
  readonly #wait: { timeoutMs: number | undefined };
  readonly #rounds: number[] = [];
  readonly #callers: Promise<void>[];
  readonly #errors: unknown[] = [];
  #isStopping = false;
  #resting: Promise<void> | undefined;

  /** Resolves once every kind of call has been answered. */
  static async start(cluster: Cluster, options: LoadOptions = {}): Promise<Load> {
    const load = new Load(cluster, await cluster.connect(), await cluster.connect(), options);
    cluster.onClose(() => void load.#stop());
    await load.progress();
    return load;
  }

  private constructor(cluster: Cluster, client: Client, twin: Client, options: LoadOptions) {
    this.#cluster = cluster;
    this.#client = client;
    this.#twin = twin;
    this.#options = options;
    this.#wait = { timeoutMs: options.timeoutMs };
    const kinds: ((round: number) => Promise<unknown>)[] = [
      (round) => this.#transfer(round),
      (round) => this.#step(client, 'left', round),
      (round) => this.#step(twin, 'right', round),
      (round) => this.#arm(round),
      (round) => this.#addTwice(round),
    ];
    if (options.isBulky) kinds.push((round) => this.#pack(round));
    this.#callers = kinds.map((kind, index) => this.#repeat(kind, index));
    this.#listen().catch((error) => this.#errors.push(error));
  }

  /** Resolves once every caller has finished several rounds that began after this call. Rejects if any call failed. */
  async progress(): Promise<void> {
    const before = [...this.#rounds];
    const hasAdvanced = (): boolean => this.#rounds.every((rounds, index) => rounds > before[index]! + 5);
    await until('the load to advance', () => this.#errors.length > 0 || hasAdvanced(), this.#options.timeoutMs);
    assert.deepEqual(this.#errors, []);
  }

  /** Stops calling, lets all flows and timers end, and checks every total and every order. */
  async finish(): Promise<void> {
    await this.progress();
    await this.#stop();
    assert.deepEqual(this.#errors, []);
    let failure: unknown;
    // Timers and the subscriber follow in their own time. Whatever is lost, doubled or swapped stays so.
    const isRight = async (): Promise<boolean> => {
      try {
        await this.#settle();
        await this.books.check(this.#client);
        return true;
      } catch (error) {
        failure = error;
        return false;
      }
    };
    await until('exact totals', isRight, this.#options.timeoutMs ?? 20_000).catch(() => Promise.reject(failure));
    assert.deepEqual(this.#errors, []);
  }

  async #stop(): Promise<void> {
    this.#isStopping = true;
    await Promise.all(this.#callers);
  }

  async #settle(): Promise<void> {
    for (const client of [this.#client, this.#twin]) {
      await this.#answer(client.settled(this.#wait)).catch((error) => this.#errors.push(error));
    }
    if (!this.#options.retriesBlamed) return;
    this.books.retried.push(...(await retryBlamed(this.#client, (letter) => this.#errors.push(letter))));
  }

  async #repeat(kind: (round: number) => Promise<unknown>, index: number): Promise<void> {
    for (this.#rounds[index] = 0; !this.#isStopping; this.#rounds[index]++) {
      await kind(this.#rounds[index]).catch((error) => this.#errors.push(error));
      await this.#rest();
    }
  }

  /** Callers go on together. Their calls then share batches, and it is batches that cost the nodes CPU. */
  #rest(): Promise<void> {
    this.#resting ??= this.#pause().then(() => {
      this.#resting = undefined;
    });
    return this.#resting;
  }

  async #pause(): Promise<void> {
    await sleep(this.#options.restMs ?? 25);
    await this.#cluster.giveWay();
  }

  /** Gives nothing for an event that was blamed for a kill. */
  async #answer<Reply>(call: Promise<Reply>): Promise<Reply | undefined> {
    try {
      return await call;
    } catch (error) {
      if (this.#options.retriesBlamed && isBlame(error as SlotmeshError)) return undefined;
      throw error;
    } finally {
      this.calls++;
    }
  }

  #transfer(round: number): Promise<unknown> {
    return inBurst(round, async (number) => {
      const from = `account-${number % accounts}`;
      const payment = { from, to: `account-${(number * 7 + round) % accounts}`, amount: 1 + (number % 997) };
      this.books.transfer(payment);
      const reply = await this.#answer(this.#client.request(Transfer, payment, this.#wait));
      if (reply !== undefined) assert.equal(reply, payment.amount);
    });
  }

  #step(client: Client, name: string, round: number): Promise<unknown> {
    return inBurst(round, (count) => {
      const step = { key: `${name}-${Math.floor(count / stepsPerKey)}`, number: count % stepsPerKey };
      this.books.steps.set(step.key, step.number + 1);
      return this.#answer(client.send(Step, step, this.#wait));
    });
  }

  #arm(round: number): Promise<unknown> {
    const key = `alarm-${round}`;
    this.books.alarms.add(key);
    return this.#answer(this.#client.send(Arm, { key, delayMs: (round * 137) % 600 }, this.#wait));
  }

  /** Two clients make the same call, at once or in turn. Its reply shows that no earlier one was lost or doubled. */
  async #addTwice(round: number): Promise<void> {
    const key = `once-${round % accounts}`;
    const total = (this.books.totals.get(key) ?? 0) + 1;
    this.books.totals.set(key, total);
    const add = (client: Client) => this.#answer(client.request(Add, { key }, { ...this.#wait, id: `id-${round}` }));
    const replies =
      round % 2
        ? [await add(this.#client), await add(this.#twin)]
        : await Promise.all([add(this.#client), add(this.#twin)]);
    if (replies.includes(undefined)) this.books.behind.add(key);
    if (!this.books.behind.has(key)) assert.deepEqual(replies, [total, total], `the replies of ${key}`);
  }

  /** Each reply shows that the state which was read, most likely from the store, was the last one written. */
  #pack(round: number): Promise<unknown> {
    const pack = async (index: number): Promise<void> => {
      // The round's calls go to different crates, and a crate rests for an uneven number of rounds.
      const number = (Math.imul(round + 1, 0x9e3779b1 + 2 * index) >>> 8) % (crates / cratesAtOnce);
      const key = `crate-${number * cratesAtOnce + index}`;
      const count = (this.books.crates.get(key) ?? 0) + 1;
      this.books.crates.set(key, count);
      const reply = await this.#answer(this.#client.request(Pack, { key }, this.#wait));
      if (reply === undefined) this.books.behind.add(key);
      if (!this.books.behind.has(key)) assert.equal(reply, count, `${key} replied ${reply} where ${count} is right`);
    };
    return Promise.all(Array.from({ length: cratesAtOnce }, (_, index) => pack(index)));
  }

  async #listen(): Promise<void> {
    const publications = this.#twin.subscribe(Echoes, { from: 'start', timeoutMs: Number.POSITIVE_INFINITY });
    for await (const { value } of publications) this.books.hear(value);
  }
}

/** Sends the events that were blamed for a kill again, and returns them. */
export async function retryBlamed(client: Client, onOther?: (letter: DeadLetter) => void): Promise<DeadLetter[]> {
  const blamed: DeadLetter[] = [];
  for await (const letter of client.deadLetters()) {
    if (isBlame(letter)) blamed.push(letter);
    else onOther?.(letter);
  }
  for (const { id } of blamed) await client.admin.retryDeadLetter(id);
  return blamed;
}

function inBurst(round: number, call: (number: number) => Promise<unknown>): Promise<unknown> {
  return Promise.all(Array.from({ length: burst }, (_, index) => call(round * burst + index)));
}

function isBlame({ code, message }: { code: string; message: string }): boolean {
  return code === 'HANDLER_FAILED' && message.includes('killed or hung its node');
}
