import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import type { Client, Run } from 'slotmesh';
import type { Stage } from '../features/stage.ts';
import type { Bank } from './bank.ts';
import { Approve, metronomes, type Order, Place, Start, Stop, shelves, soldOut } from './units.ts';

/** By key: where its schedule's ticks go. */
const tickers = { own: 'own', far: 'other' };

/** Places, approves and cancels orders, and checks that each was done or undone once, and that each tick came once. */
export class OrderLoad {
  readonly totals = { done: 0, undone: 0, ticks: 0, missed: 0 };

  readonly #stage: Stage;
  readonly #bank: Bank;
  readonly #options: { gapMaxMs: number; url?: string };
  readonly #orders: Order[] = [];
  readonly #calls: Promise<unknown>[] = [];
  #isStopped = false;

  constructor(stage: Stage, bank: Bank, options: { gapMaxMs: number; url?: string }) {
    this.#stage = stage;
    this.#bank = bank;
    this.#options = options;
  }

  async start(): Promise<void> {
    const { client, patient } = this.#stage;
    for (const [key, to] of Object.entries(tickers)) await client.send(Start, { key, to }, patient);
    this.#follow(this.#placeAll());
  }

  /** Call it once the faults have ended. */
  async finish(): Promise<void> {
    const { client, patient, sleep } = this.#stage;
    this.#isStopped = true;
    const ended = Promise.all(this.#calls).then(() => true);
    while (!(await Promise.race([ended, sleep(500)]))) await this.#retryBlamed();
    for (const key of Object.keys(tickers)) await client.send(Stop, { key }, patient);
    await this.#retryBlamed();
    await this.check(client);
    this.#bank.checkIds();
    for (const key of Object.values(tickers)) await this.#checkTicks(key);
  }

  /** Of this cluster, or of one that was restored from it and has no run under way. There the bank proves nothing. */
  async check(client: Client): Promise<void> {
    const { patient } = this.#stage;
    const moves = new Map<string, string[]>();
    for await (const { key: sku, state } of client.scan(shelves, patient)) {
      for (const [order, move] of state.moves.map((it) => it.split(' '))) {
        moves.set(`${order} ${sku}`, [...(moves.get(`${order} ${sku}`) ?? []), move!]);
      }
    }
    for (const { id, skus } of this.#orders) {
      const run = await client.get<Run<number>>('orders', id, patient);
      ok(run?.status !== 'running', `${id} has not ended`);
      for (const sku of skus) {
        const own = moves.get(`${id} ${sku}`);
        const expected = run?.status === 'done' ? ['reserved'] : run && own && ['reserved', 'released'];
        deepStrictEqual(own, expected, `stock was made or lost: ${id} is ${run?.status}, and ${sku} was ${own}`);
      }
      if (client !== this.#stage.client) continue;
      ok(run, `${id} is lost`);
      this.#bank.check(id, run.result);
      this.totals[run.status === 'done' ? 'done' : 'undone']++;
    }
  }

  #follow(call: Promise<unknown>): void {
    // Its failure is met in `finish`.
    call.catch(() => {});
    this.#calls.push(call);
  }

  async #placeAll(): Promise<void> {
    const { random, sleep } = this.#stage;
    const pick = <Item>(...items: Item[]): Item => items[Math.floor(random() * items.length)]!;
    while (!this.#isStopped) {
      const order: Order = {
        id: `order${this.#orders.length}`,
        skus: [pick('pen', 'ink'), pick('cup', 'mug', 'jug', 'pot', 'pan', soldOut)],
        cents: 1 + Math.floor(random() * 100),
        card: pick('good', 'good', 'good', 'busy', 'busy', 'declined', 'lost'),
        isParallel: pick(true, false),
        waits: pick(true, false, false),
        url: this.#options.url ?? '',
      };
      this.#orders.push(order);
      this.#follow(this.#place(order, pick('approve', 'approve', 'approve', 'ignore', 'cancel')));
      if (this.#orders.length % 50 === 0) this.#follow(this.#retryBlamed());
      await sleep(random() * this.#options.gapMaxMs);
    }
  }

  async #place(order: Order, then: 'approve' | 'ignore' | 'cancel'): Promise<void> {
    const { client, patient, random, sleep, isBlame } = this.#stage;
    const { id, card, skus, waits } = order;
    const ask = (options: object): Promise<number | (Error & { code: string })> =>
      client.request(Place, order, options).catch((it) => it);
    const first = ask({ timeoutMs: 1 + random() * 2000, ...(random() < 0.5 && { id }) });
    await sleep(random() * 200);
    if (then === 'approve') await client.send(Approve, { id }, patient);
    if (then === 'cancel') await client.cancel('orders', id, patient).catch((error) => ok(isBlame(error), error));
    const outcome = await ask(patient);
    if (typeof outcome === 'number')
      ok(card !== 'declined' && card !== 'lost' && !skus.includes(soldOut), `${id} succeeded`);
    else if (!isBlame(outcome)) {
      const causes = [
        skus.includes(soldOut) && 'sold out',
        card,
        waits && 'timed out',
        then === 'cancel' && 'was cancelled',
      ];
      const isExpected = outcome.code === 'HANDLER_FAILED' && causes.some((it) => it && outcome.message.includes(it));
      ok(isExpected && !outcome.message.endsWith('busy'), `${id}: ${outcome.message}`);
    }
    const early = await first;
    const isTold = typeof early === 'number' || (early.code === 'HANDLER_FAILED' && !isBlame(early));
    if (isTold && !(outcome instanceof Error && isBlame(outcome)))
      strictEqual(String(early), String(outcome), `two callers of ${id} heard different ends`);
  }

  async #retryBlamed(): Promise<void> {
    const { client, patient, isBlame } = this.#stage;
    for await (const letter of client.deadLetters(patient)) {
      if (!letter.event.startsWith('order')) continue;
      ok(isBlame(letter), letter.message);
      await client.admin.retryDeadLetter(letter.id, patient).catch((error) => strictEqual(error.code, 'NOT_FOUND'));
    }
  }

  async #checkTicks(key: string): Promise<void> {
    const { client, patient } = this.#stage;
    // One that was blamed for a kill comes out of order.
    const ticks = ((await client.get(metronomes, key, patient))?.ticks ?? []).sort(([a], [b]) => a - b);
    for (const [at, [time, missed]] of ticks.entries()) {
      if (at > 0) strictEqual(time - ticks[at - 1]![0], 1000 * (1 + missed), `a tick of ${key} was lost or came twice`);
      this.totals.ticks++;
      this.totals.missed += missed;
    }
  }
}
