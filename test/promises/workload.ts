import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { type Client, SlotmeshError } from '../../src/index.ts';
import type { SimulatedCluster } from '../simulator/cluster.ts';
import {
  Append,
  Appended,
  AppendSlowly,
  Arm,
  accounts,
  alarms,
  Disarm,
  Length,
  type logsOn,
  Spoil,
  Transfer,
} from './app.ts';
import { checkLinearizable, type Operation } from './history.ts';

type Outcome = Operation['outcome'];

/** What callers have been told so far. */
export interface Acknowledged {
  /** The appends and transfers that were applied. */
  readonly ops: readonly string[];
  /** The alarms whose callers are done with them, and whether each is to ring. */
  readonly alarms: readonly (readonly [op: string, rings: boolean])[];
}

const keyCount = 6;
const patientMs = 120_000;

/** Clients that keep calling, note what they are told, and at the end hold the cluster to it. */
export class Workload {
  /** Calls that were answered without an error. */
  succeeded = 0;
  pending = 0;
  readonly #cluster: SimulatedCluster;
  readonly #clients: readonly Client[];
  readonly #histories = new Map<string, Operation[]>();
  readonly #transfers = new Map<string, Outcome>();
  readonly #alarms = new Map<string, { armed: Outcome; disarmed?: boolean | 'unknown' }>();
  readonly #published = new Map<string, string[]>();
  readonly #faults: unknown[] = [];
  #spoiled = { least: 0, most: 0 };
  #count = 0;
  #stopCalling = (): void => {};

  constructor(cluster: SimulatedCluster, clients: readonly Client[]) {
    this.#cluster = cluster;
    this.#clients = clients;
  }

  start(): void {
    const { scheduler, random } = this.#cluster;
    const burst = (): void => {
      const client = this.#below(this.#clients.length);
      // Several at once, unawaited, so that frames carry more than one event and a gap could open between them.
      for (let left = 1 + this.#below(4); left > 0; left--) this.#watch(this.#call(client));
      this.#stopCalling = scheduler.after(random() < 0.5 ? random() * 2 : random() * 150, burst);
    };
    burst();
    this.#subscribe().catch((error) => this.#faults.push(error));
  }

  stop(): void {
    this.#stopCalling();
  }

  acknowledged(): Acknowledged {
    const appends = [...this.#histories.values()].flat().filter(({ kind }) => kind === 'append');
    const outcomes = [...appends.map(({ op, outcome }) => [op, outcome] as const), ...this.#transfers];
    return {
      ops: outcomes.filter(([, outcome]) => outcome === 'applied').map(([op]) => op),
      alarms: [...this.#alarms].map(([op, { disarmed }]) => [op, disarmed !== true]),
    };
  }

  /** Call it once the faults have ended. */
  async finish(): Promise<void> {
    const { scheduler } = this.#cluster;
    const [client] = this.#clients as [Client];
    const wait = <Result>(promise: Promise<Result>): Promise<Result> => scheduler.settle(promise, patientMs);
    this.stop();
    await scheduler.until(() => this.pending === 0, patientMs, 'every call ends');
    for (const each of this.#clients)
      await wait(each.settled().catch((error) => strictEqual(error.code, 'HANDLER_FAILED', error)));
    while ((await wait(client.status())).timers > 0) await scheduler.run(200);
    deepStrictEqual(this.#faults, []);

    const logs = new Map((await wait(collect(client.scan(this.#logs)))).map(({ key, state }) => [key, state.ops]));
    for (const [key, operations] of this.#histories) checkLinearizable(key, operations, logs.get(key) ?? []);
    const isHeard = (): boolean =>
      [...logs].every(([key, ops]) => (this.#published.get(key)?.length ?? 0) >= ops.length);
    await scheduler.until(isHeard, patientMs, 'the subscriber hears of every append');
    deepStrictEqual(this.#published, logs, 'the topic differs from the logs');

    this.#checkTransfers((await wait(collect(client.scan(accounts)))).map(({ state }) => state));
    this.#checkAlarms((await wait(collect(client.scan(alarms)))).flatMap(({ state }) => state.rung));
    const letters = await wait(collect(client.deadLetters()));
    for (const { event, message } of letters) strictEqual(event, 'spoil', message);
    const { least, most } = this.#spoiled;
    ok(letters.length >= least && letters.length <= most, `${letters.length} dead letters, not ${least} to ${most}`);
  }

  get #logs(): ReturnType<typeof logsOn> {
    return { name: 'logs' } as ReturnType<typeof logsOn>;
  }

  #checkTransfers(states: readonly { balance: number; credited: string[]; outOfOrder: number }[]): void {
    strictEqual(
      states.reduce((sum, { balance }) => sum + balance, 0),
      0,
      'money was made or lost',
    );
    ok(
      states.every(({ outOfOrder }) => outOfOrder === 0),
      'credits from one account came out of order',
    );
    const credited = states.flatMap((state) => state.credited);
    for (const [op, outcome] of this.#transfers) checkTimes(op, credited, outcome);
  }

  #checkAlarms(rung: readonly string[]): void {
    for (const [op, { armed, disarmed }] of this.#alarms) {
      checkTimes(op, rung, disarmed === true ? 'not-applied' : disarmed === 'unknown' ? 'unknown' : armed);
    }
  }

  #call(client: number): Promise<unknown> {
    const op = `${client}.${++this.#count}`;
    const key = `k${this.#below(keyCount)}`;
    const to = this.#clients[client]!;
    // An impatient call may fail, and must tell its outcome truly. A patient one must not fail.
    const options = { timeoutMs: this.#below(5) === 0 ? 1 + this.#below(400) : patientMs };
    const record = (kind: Operation['kind'], isEvent: boolean, call: Promise<unknown>): Promise<void> =>
      this.#record(key, { op, client, kind, isEvent }, call, options.timeoutMs);
    const draw = this.#below(20);
    if (draw < 2) return record('append', true, to.request(AppendSlowly, { key, op, delayMs: 0 }, options));
    if (draw < 6) return record('append', true, to.request(Append, { key, op }, options));
    if (draw < 8) return record('append', true, to.send(Append, { key, op }, options));
    if (draw < 9)
      return record('append', true, to.request(AppendSlowly, { key, op, delayMs: this.#below(80) }, options));
    if (draw < 10) return record('read', true, to.request(Length, { key }, options));
    if (draw < 12)
      return record(
        'read',
        false,
        to.get(this.#logs, key, options).then((state) => state?.length ?? 0),
      );
    if (draw < 13) return this.#spoil(to.request(Spoil, { key, op }, options));
    if (draw < 15) return this.#alarm(to, key, op);
    return this.#transfer(to, key, op, options.timeoutMs, draw < 17 ? op : undefined);
  }

  async #record(
    key: string,
    known: Pick<Operation, 'op' | 'client' | 'kind' | 'isEvent'>,
    call: Promise<unknown>,
    timeoutMs: number,
  ): Promise<void> {
    const { scheduler } = this.#cluster;
    const operation: Operation = { ...known, startMs: scheduler.nowMs, endMs: 0, outcome: 'unknown' };
    this.#histories.set(key, [...(this.#histories.get(key) ?? []), operation]);
    const [outcome, length] = await this.#outcome(call, timeoutMs);
    Object.assign(operation, { outcome, length, endMs: scheduler.nowMs });
  }

  /** With an id, a call that failed is made again by another client, and must count once. */
  async #transfer(client: Client, from: string, op: string, timeoutMs: number, id: string | undefined): Promise<void> {
    const money = { from, to: `k${this.#below(keyCount)}`, amount: 1 + this.#below(100), op };
    let [outcome, reply] = await this.#outcome(client.request(Transfer, money, { timeoutMs, id }), timeoutMs);
    if (id) {
      const again = this.#clients.at(-1)!.request(Transfer, money, { timeoutMs: patientMs, id });
      [outcome, reply] = await this.#outcome(again, patientMs);
    }
    ok(reply === undefined || reply === op, `${op} got the reply of ${reply}`);
    this.#transfers.set(op, outcome);
  }

  async #alarm(client: Client, key: string, op: string): Promise<void> {
    const options = { timeoutMs: patientMs };
    const [armed] = await this.#outcome(client.send(Arm, { key, op, delayMs: this.#below(1000) }, options), patientMs);
    // Set again, which may put it off or bring it forward.
    if (this.#below(2) === 0) await client.send(Arm, { key, op, delayMs: this.#below(1500) }, options);
    const disarmed = this.#below(2) === 0 ? await client.request(Disarm, { key, op }, options) : undefined;
    this.#alarms.set(op, { armed, disarmed });
  }

  async #spoil(call: Promise<unknown>): Promise<void> {
    const error = await call.catch((thrown) => thrown);
    ok(error instanceof SlotmeshError, 'a handler that threw gave a reply');
    if (error.code === 'HANDLER_FAILED') this.#spoiled.least++;
    if (error.code === 'HANDLER_FAILED' || error.outcome === 'unknown') this.#spoiled.most++;
  }

  async #outcome(call: Promise<unknown>, timeoutMs: number): Promise<[Outcome, unknown?]> {
    try {
      const result = await call;
      this.succeeded++;
      return ['applied', result];
    } catch (error) {
      if (
        timeoutMs === patientMs ||
        !(error instanceof SlotmeshError) ||
        !['TIMEOUT', 'OVERLOADED'].includes(error.code)
      )
        throw error;
      return [error.outcome];
    }
  }

  /** Starts again from its cursor now and then. */
  async #subscribe(): Promise<void> {
    for (let from = 'start'; ; ) {
      for await (const { key, value, cursor } of this.#clients[0]!.subscribe(Appended, {
        from,
        timeoutMs: patientMs,
      })) {
        this.#published.set(key, [...(this.#published.get(key) ?? []), value]);
        from = cursor;
        if (this.#below(60) === 0) break;
      }
    }
  }

  #watch(call: Promise<unknown>): void {
    this.pending++;
    call.catch((error) => this.#faults.push(error)).finally(() => this.pending--);
  }

  #below(limit: number): number {
    return Math.floor(this.#cluster.random() * limit);
  }
}

function checkTimes(op: string, done: readonly string[], outcome: Outcome): void {
  const times = done.filter((other) => other === op).length;
  const isRight = outcome === 'unknown' ? times <= 1 : times === (outcome === 'applied' ? 1 : 0);
  ok(isRight, `${op} is ${outcome} and took effect ${times} times`);
}

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}
