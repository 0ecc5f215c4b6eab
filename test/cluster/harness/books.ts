import assert from 'node:assert/strict';
import type { Client, DeadLetter, Fetched, Unit } from 'slotmesh';
import { account, alarm, counter, crate, crateAt, echoes, type Numbered, steps } from '../programs/app.ts';

/** Events that a caller has in flight at once, so that a refusal or a resend has something to reorder. */
export const burst = 4;

/** For each key of steps and each crate: how many events had surely run when a span began, and were sent by its end. */
export type Span = ReadonlyMap<string, readonly [least: number, most: number]>;

/** What a load has sent, and so what the cluster must hold once all of it has run. */
export class Books {
  /** By key: how many steps were sent, numbered from 0. */
  readonly steps = new Map<string, number>();
  transfers = 0;
  readonly alarms = new Set<string>();
  readonly totals = new Map<string, number>();
  readonly crates = new Map<string, number>();
  /** Counters and crates whose replies lag, because one of their events is a dead letter for now. */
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

  /** Returns the function that ends the span. */
  startSpan(): () => Span {
    const less = (sent: Map<string, number>, inFlight: number) =>
      [...sent].map(([key, count]) => [key, count - inFlight] as const);
    const least = new Map([...less(this.steps, burst), ...less(this.crates, 1)]);
    return () => new Map([...this.steps, ...this.crates].map(([key, most]) => [key, [least.get(key) ?? 0, most]]));
  }

  /** Throws at the first difference. */
  async check(client: Client): Promise<void> {
    assert.deepEqual(await checkedAccounts(client), this.#accounts);

    const [stepped, echoed] = [await statesOf(client, steps), await statesOf(client, echoes)];
    for (const [key, count] of this.steps) {
      checkOrder('from the client', key, stepped.get(key)?.numbers, count, this.retried);
      checkOrder('after the hop', key, echoed.get(`echo of ${key}`)?.numbers, count, this.retried);
      checkOrder('at the subscriber', key, this.#heard.get(key), count, this.retried);
    }

    const packed = await checkedCrates(client);
    for (const [key, count] of this.crates) same(`the count of ${key}`, packed.get(key), count);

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

  #account(name: string): { balance: number; paid: Map<string, number> } {
    if (!this.#accounts.has(name)) this.#accounts.set(name, { balance: 0, paid: new Map() });
    return this.#accounts.get(name)!;
  }
}

/** Throws unless the cluster holds what a load had done at one instant of the span, with the flows then under way. */
export async function checkInstant(client: Client, span: Span, retried: readonly DeadLetter[]): Promise<void> {
  await checkedAccounts(client);
  const counts = await checkedCrates(client);
  const echoed = await statesOf(client, echoes);
  for (const [key, { numbers }] of await statesOf(client, steps)) {
    checkOrder('from the client', key, numbers, numbers.length, retried);
    checkOrder('after the hop', key, echoed.get(`echo of ${key}`)?.numbers, numbers.length, retried);
    counts.set(key, numbers.length);
  }
  for (const [key, [least, most]] of span) {
    const count = counts.get(key) ?? 0;
    assert(count >= least && count <= most, `${key} has had ${count} events, not ${least} to ${most}`);
  }
}

async function checkedAccounts(client: Client) {
  const accounts = await statesOf(client, account);
  const money = [...accounts.values()].reduce((sum, { balance }) => sum + balance, 0);
  assert.equal(money, 0, `the balances add up to ${money}, not 0`);
  for (const [name, { balance, paid }] of accounts) {
    const received = [...accounts.values()].reduce((sum, payer) => sum + (payer.paid.get(name) ?? 0), 0);
    const left = [...paid.values()].reduce((rest, amount) => rest - amount, received);
    same(`the balance of ${name}`, balance, left);
  }
  return accounts;
}

/** Their counts. */
async function checkedCrates(client: Client): Promise<Map<string, number>> {
  const crates = [...(await statesOf(client, crate))];
  for (const [key, { count, filling }] of crates) {
    assert(filling === crateAt(key, count).filling, `${key} is not filled as it was at its count of ${count}`);
  }
  return new Map(crates.map(([key, { count }]) => [key, count]));
}

function checkOrder(
  where: string,
  key: string,
  numbers: readonly number[] = [],
  count: number,
  retried: readonly DeadLetter[],
): void {
  const sent = Array.from({ length: count }, (_, number) => number);
  const late = retried.map(({ payload }) => payload as Numbered).filter((step) => step.key === key);
  const isOnTime = (number: number): boolean => !late.some((step) => step.number === number);
  same(
    `the steps of ${key} ${where}, sorted`,
    numbers.toSorted((a, b) => a - b),
    sent,
  );
  same(`the order of ${key} ${where}`, numbers.filter(isOnTime), sent.filter(isOnTime));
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
