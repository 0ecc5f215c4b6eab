// Payments whose handlers call an outside provider, which hears of every run: also of those that a crash undoes.
import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { type Client, type Context, event, unit } from '../../src/index.ts';
import type { SimulatedCluster } from '../simulator/cluster.ts';

type Payment = {
  op: string;
  key: string;
  card: string;
  /** The hop whose handler throws until its dead letter has been retried. */
  failsAt: 'bill' | 'charge' | 'none';
  /** If given, the second hop is a timer's. */
  delayMs?: number;
};

const Bill = event<Payment>('bill', { key: 'key' }).returns<string>();
const Charge = event<Payment>('charge', { key: 'card' }).returns<string>();

const patient = { timeoutMs: 120_000 };
const keyCount = 4;

export class Provider {
  /** By payment, event and unit. */
  readonly ids = new Map<string, Set<string>>();
  /** By payment: how many more retries it takes. */
  readonly declines = new Map<string, number>();

  call(unit: string, hop: Payment['failsAt'], { op, failsAt }: Payment, { id }: Pick<Context<never>, 'id'>): void {
    const call = `${unit} on the ${hop} of ${op}`;
    this.ids.set(call, (this.ids.get(call) ?? new Set<string>()).add(id));
    if (unit === 'tills' && hop === failsAt && this.declines.get(op)! > 0) throw new Error('declined');
  }
}

const tillsOf = (provider: Provider) =>
  unit('tills', { state: () => ({ charged: [] as string[] }) })
    .on(Bill, (payment, ctx) => {
      provider.call('tills', 'bill', payment, ctx);
      if (payment.delayMs === undefined) return ctx.emit(Charge, payment);
      // Set, and then put off.
      for (const delayMs of [0, payment.delayMs]) ctx.timer(payment.op, delayMs, Charge, payment);
      ctx.reply(payment.op);
    })
    .on(Charge, (payment, ctx) => {
      provider.call('tills', 'charge', payment, ctx);
      ctx.state.charged.push(payment.op);
      ctx.reply(payment.op);
    });

export const paymentUnitsOf = (provider: Provider) => [
  unit('receipts')
    .on(Bill, (payment, ctx) => provider.call('receipts', 'bill', payment, ctx))
    .on(Charge, (payment, ctx) => provider.call('receipts', 'charge', payment, ctx)),
  tillsOf(provider),
];

/** Customers who pay under idempotency keys, and an operator who retries the dead letters amid the faults. */
export class Payments {
  readonly #cluster: SimulatedCluster;
  readonly #clients: readonly Client[];
  readonly #provider: Provider;
  readonly #paying: Promise<void>[] = [];
  #isStopped = false;

  constructor(cluster: SimulatedCluster, clients: readonly Client[], provider: Provider) {
    this.#cluster = cluster;
    this.#clients = clients;
    this.#provider = provider;
  }

  start(): void {
    if (this.#isStopped) return;
    const paying = this.#pay(`p${this.#paying.length}`);
    // Its failure is met in `finish`.
    paying.catch(() => {});
    this.#paying.push(paying);
    this.#cluster.scheduler.after(this.#below(300), () => this.start());
  }

  /** Call it once the faults have ended. */
  async finish(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#paying);
    const owners = new Map<string, string>();
    for (const [call, ids] of this.#provider.ids) {
      const [id = ''] = ids;
      ok(ids.size === 1, `ctx.id changed for ${call}: ${[...ids]}`);
      ok(!owners.has(id), `ctx.id is shared by ${call} and ${owners.get(id)}`);
      owners.set(id, call);
    }
    const charged: string[] = [];
    for await (const { state } of this.#clients[0]!.scan(tillsOf(this.#provider), patient))
      charged.push(...state.charged);
    deepStrictEqual(charged.sort(), this.#paying.map((_, at) => `p${at}`).sort(), 'a payment was lost or made twice');
  }

  async #pay(op: string): Promise<void> {
    const [first, second] = this.#clients as [Client, Client];
    const isTimed = this.#below(3) === 0;
    const payment: Payment = {
      op,
      key: `till${this.#below(keyCount)}`,
      card: `till${this.#below(keyCount)}`,
      failsAt: (['none', 'none', 'bill', isTimed ? 'none' : 'charge'] as const)[this.#below(4)]!,
      ...(isTimed && { delayMs: this.#below(2) * this.#below(100) }),
    };
    const { declines } = this.#provider;
    declines.set(op, payment.failsAt === 'none' ? 0 : 1 + this.#below(2));
    const ask = (client: Client, sent: Payment, timeoutMs: number): Promise<string> =>
      client.request(Bill, sent, { id: op, timeoutMs }).catch(({ code }) => code);

    // A caller that gives up early may leave behind a run that is never committed.
    await ask(first, payment, 1 + this.#below(100));
    for (let left = declines.get(op)!; left > 0; left--) {
      strictEqual(await ask(second, payment, patient.timeoutMs), 'HANDLER_FAILED', `${op} did not fail`);
      const letter = await this.#letterOf(op);
      declines.set(op, left - 1);
      await first.admin.retryDeadLetter(letter, patient);
    }
    strictEqual(await ask(second, payment, patient.timeoutMs), op, `the idempotency key of ${op} hides its success`);
    const other = await ask(first, { ...payment, card: 'other' }, patient.timeoutMs);
    strictEqual(other, 'ID_REUSED', `the id of ${op} was taken with another payload`);
    while (!(await this.#isCharged(payment))) await this.#sleep(100);
  }

  async #isCharged({ op, card }: Payment): Promise<boolean> {
    return (await this.#clients[0]!.get(tillsOf(this.#provider), card, patient))?.charged.includes(op) ?? false;
  }

  async #letterOf(op: string): Promise<string> {
    for await (const { id, payload } of this.#clients[0]!.deadLetters(patient)) {
      if ((payload as Partial<Payment>).op === op) return id;
    }
    throw new Error(`${op} failed, and left no dead letter`);
  }

  #sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.#cluster.scheduler.after(delayMs, resolve));
  }

  #below(limit: number): number {
    return Math.floor(this.#cluster.random() * limit);
  }
}
