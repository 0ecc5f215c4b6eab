import assert from 'node:assert/strict';
import type { Client, DeadLetter, Fetched, Unit } from 'slotmesh';
import { account, alarm, counter, echoes, type Numbered, steps } from '../programs/app.ts';

/** What a load has sent, and so what the cluster must hold once all of it has run. */
export class Books {
  /** By key: how many steps were sent, numbered from 0. */
  readonly steps = new Map<string, number>();
  transfers = 0;
  readonly alarms = new Set<string>();
  readonly totals = new Map<string, number>();
  /** Counters whose replies lag, because one of their events is a dead letter for now. */
  readonly behind = new Set<string>();
  /** Dead letters that were sent again. They alone may come out of order. */
  readonly retried: DeadLetter[] = [];

  readonly #accounts = new Map<string, { balance: number; paid: Map<string, number> }>();
  readonly #heard = new Map<string, number[]>();

  transfer({ from, to, amount }: { from: string; to: string; amount: number }): void {
    this.transfers++;
    const payer = this.#account(from);
    payer.balance -= amount;
    payer.paid.set(to, (payer.paid.get(to) ?? 0) + amount);
    this.#account(to).balance += amount;
  }

  hear({ key, number }: Numbered): void {
    if (!this.#heard.has(key)) this.#heard.set(key, []);
    this.#heard.get(key)!.push(number);
  }

  /** Throws at the first difference. */
  async check(client: Client): Promise<void> {
    const accounts = await statesOf(client, account);
    const money = [...accounts.values()].reduce((sum, { balance }) => sum + balance, 0);
    assert.equal(money, 0, `the balances add up to ${money}, not 0`);
    assert.deepEqual(accounts, this.#accounts);

    const [stepped, echoed] = [await statesOf(client, steps), await statesOf(client, echoes)];
    for (const key of this.steps.keys()) {
      this.#checkOrder('from the client', key, stepped.get(key)?.numbers);
      this.#checkOrder('after the hop', key, echoed.get(`echo of ${key}`)?.numbers);
      this.#checkOrder('at the subscriber', key, this.#heard.get(key));
    }

    const counters = await statesOf(client, counter);
    for (const [key, total] of this.totals) same(key, counters.get(key), { total });

    const alarms = await statesOf(client, alarm);
    for (const key of this.alarms) {
      const { rings, misfires } = alarms.get(key) ?? {};
      same(`the rings of ${key}`, rings, 1);
      // A ring that was a dead letter could not cancel anything.
      if (!this.retried.some((letter) => letter.key === key)) same(`the cancelled timer of ${key}`, misfires, 0);
    }
  }

  #checkOrder(where: string, key: string, numbers: readonly number[] = []): void {
    const sent = Array.from({ length: this.steps.get(key)! }, (_, number) => number);
    const late = this.retried.map(({ payload }) => payload as Numbered).filter((step) => step.key === key);
    const isOnTime = (number: number): boolean => !late.some((step) => step.number === number);
    same(
      `the steps of ${key} ${where}, sorted`,
      numbers.toSorted((a, b) => a - b),
      sent,
    );
    same(`the order of ${key} ${where}`, numbers.filter(isOnTime), sent.filter(isOnTime));
  }

  #account(name: string): { balance: number; paid: Map<string, number> } {
    if (!this.#accounts.has(name)) this.#accounts.set(name, { balance: 0, paid: new Map() });
    return this.#accounts.get(name)!;
  }
}

export async function statesOf<State>(client: Client, unit: Unit<State>): Promise<Map<string, Fetched<State>>> {
  const states = new Map<string, Fetched<State>>();
  for await (const { key, state } of client.scan(unit)) {
    assert(!states.has(key), `a scan gave ${key} twice`);
    states.set(key, state);
  }
  return states;
}

function same(what: string, found: unknown, expected: unknown): void {
  assert.deepEqual(found, expected, `${what}: found ${JSON.stringify(found)}, expected ${JSON.stringify(expected)}`);
}
