import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { type Network, silentLog, sleep } from '../../src/base/world.ts';
import { Client } from '../../src/client/client.ts';
import type { SnapshotPart } from '../../src/client/snapshot.ts';
import { SlotmeshError } from '../../src/index.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { Append, Appended, accounts, alarms, appOn, logsOn } from './app.ts';
import { Faults } from './faults.ts';
import { checkIndexes } from './indexes/index-load.ts';
import { withRatings } from './indexes/units.ts';
import { type Acknowledged, collect, type Workload } from './workload.ts';

const patient = { timeoutMs: 120_000 };
/** What may befall a cluster while it is restored. */
const restoreFaults = ['kill', 'power cut', 'power cut for all', 'restart', 'reset links', 'join', 'capacity'];
/** Longer than any alarm of the workload is set for. */
const alarmsMs = 2000;

interface Taken {
  readonly parts: readonly SnapshotPart[];
  /** By the time that the snapshot was asked for. */
  readonly acknowledged: Acknowledged;
}

/** A client whose frames are held back, each for as long as `delayMs` says. A link keeps its order. */
export function distantClient(cluster: SimulatedCluster, delayMs: (to: string) => number): Promise<Client> {
  const { scheduler, random } = cluster;
  const address = `client${cluster.clientAddresses.length + 1}`;
  cluster.clientAddresses.push(address);
  const clock = new SimulatedClock(scheduler);
  const endpoint = cluster.network.attach(address, clock);
  const network: Network = {
    dial(to, channel) {
      const link = endpoint.dial(to, channel);
      const send = link.send.bind(link);
      let dueMs = 0;
      link.send = (...parts) => {
        const frame = Buffer.concat(parts);
        dueMs = Math.max(dueMs, scheduler.nowMs + delayMs(to));
        scheduler.at(dueMs, () => send(frame));
      };
      return link;
    },
  };
  const seeds = cluster.running.map((machine) => machine.address);
  return scheduler.settle(Client.open({ clock, random, log: silentLog, network }, seeds));
}

/** The parts as a restore takes them. With a `count`, they end in an error after so many. */
export async function* replay(parts: readonly SnapshotPart[], count?: number): AsyncGenerator<SnapshotPart> {
  yield* parts.slice(0, count);
  if (count !== undefined) throw new SlotmeshError('ABORTED', 'interrupted');
}

/** An operator who takes snapshots amid the faults, from afar, and later restores them and holds them to the source. */
export class Snapshots {
  readonly #source: SimulatedCluster;
  readonly #workload: Workload;
  readonly #taker: Client;
  readonly #taking: Promise<Taken | undefined>[] = [];

  private constructor(source: SimulatedCluster, workload: Workload, taker: Client) {
    this.#source = source;
    this.#workload = workload;
    this.#taker = taker;
  }

  static async of(source: SimulatedCluster, workload: Workload): Promise<Snapshots> {
    const { random } = source;
    const distances = new Map<string, number>();
    const taker = await distantClient(source, (to) => {
      if (!distances.has(to)) distances.set(to, random() < 0.5 ? 0 : random() * 150);
      // Now and then long enough for a pause to run out, or for a node to be replaced.
      return distances.get(to)! + (random() < 0.02 ? random() * 3000 : 0);
    });
    return new Snapshots(source, workload, taker);
  }

  /** Starts one within the next moments. It may overlap with others. */
  take(): void {
    const taking = this.#take();
    // Its failure is met in `check`.
    taking.catch(() => {});
    this.#taking.push(taking);
  }

  /** Call it once the workload has finished. Returns how many snapshots were restored. */
  async check(): Promise<number> {
    const { scheduler } = this.#source;
    const taken = (await scheduler.settle(Promise.all(this.#taking), 2 * patient.timeoutMs)).filter((it) => !!it);
    const final = await contentsOf(this.#source, await this.#source.connect());
    for (const { parts, acknowledged } of taken) {
      const target = await this.#restore(parts);
      const client = await target.connect();
      const restored = await contentsOf(target, client);
      checkRestored(restored, final, acknowledged);
      await target.scheduler.settle(checkIndexes(client, patient));
      await checkCursor(target, client, final.cursor, restored.logs);
    }
    return taken.length;
  }

  async #take(): Promise<Taken | undefined> {
    const { scheduler, random } = this.#source;
    await sleep(new SimulatedClock(scheduler), random() ** 2 * 500);
    const acknowledged = this.#workload.acknowledged();
    this.#source.trace?.('SNAPSHOT');
    try {
      return { parts: await collect(this.#taker.admin.snapshot(patient)), acknowledged };
    } catch (error) {
      // A cut ends with the incarnation of its node.
      if (error instanceof SlotmeshError && ['UNREACHABLE', 'DISK_FAILED'].includes(error.code)) return undefined;
      throw error;
    }
  }

  /** Into a new cluster of another size, which is left to drain. */
  async #restore(parts: readonly SnapshotPart[]): Promise<SimulatedCluster> {
    const source = this.#source;
    const below = (limit: number): number => Math.floor(source.random() * limit);
    const { slots } = source.latest!.settings;
    const target = new SimulatedCluster(below(2 ** 31), {
      app: (clock) => withRatings(appOn(clock, 2), 2),
      settings: { slots },
    });
    const { scheduler } = target;
    scheduler.nowMs = source.scheduler.nowMs;
    target.trace = source.trace && ((line) => source.trace!(`restored, at ${scheduler.nowMs.toFixed(1)}: ${line}`));
    const sizes = [1, 2, 3, 4].filter((size) => size !== source.running.length);
    await target.found(sizes[below(sizes.length)]!);
    const distances = new Map(target.machines.map(({ address }) => [address, below(2) * below(40)]));
    const connect = (): Promise<Client> => distantClient(target, (to) => distances.get(to) ?? 0);
    const [first, second] = [await connect(), await connect()];
    const faults = new Faults(target, second);
    if (below(2) === 0) scheduler.after(below(150), () => faults.strike(restoreFaults));

    const stopping = new AbortController();
    if (below(3) === 0) scheduler.after(below(200), () => stopping.abort());
    const count = below(4) === 0 ? below(parts.length) : undefined;
    const restoring = first.admin.restore(replay(parts, count), { ...patient, signal: stopping.signal });
    const finishing = restoring.catch(async (error) => {
      strictEqual(error.code, 'ABORTED', error);
      await second.admin.restore(replay(parts), patient).catch((again) => {
        ok(stopping.signal.aborted && /restored from this snapshot already/.test(again.message), again);
      });
    });
    await scheduler.settle(finishing, patient.timeoutMs);
    await scheduler.run(150);
    await faults.end();
    await target.healthy();
    await scheduler.run(alarmsMs);
    const isDrained = ({ host }: (typeof target.machines)[number]): boolean =>
      host.incarnation?.engine.stats.outboxEvents === 0 && host.incarnation.engine.stats.mailboxEvents === 0;
    await scheduler.until(() => target.running.every(isDrained), 30_000, 'the restored cluster drains');
    return target;
  }
}

type Contents = Awaited<ReturnType<typeof contentsOf>>;

async function contentsOf({ scheduler }: SimulatedCluster, client: Client) {
  const all = <Item>(items: AsyncIterable<Item>): Promise<Item[]> => scheduler.settle(collect(items));
  const logs = await all(client.scan(logsOn(new SimulatedClock(scheduler))));
  const published = new Map<string, string[]>();
  const publications = await all(client.subscribe(Appended, { from: 'start', follow: false }));
  for (const { key, value } of publications) {
    published.set(key, [...(published.get(key) ?? []), value]);
  }
  return {
    logs: new Map(logs.map(({ key, state }) => [key, [...state.ops]])),
    published,
    cursor: publications.at(-1)?.cursor ?? 'start',
    accounts: new Map((await all(client.scan(accounts))).map(({ key, state }) => [key, state])),
    rung: (await all(client.scan(alarms))).flatMap(({ state }) => state.rung),
  };
}

function checkRestored(restored: Contents, source: Contents, acknowledged: Acknowledged): void {
  const claim = (holds: boolean, fault: string): void => ok(holds, `after a restore, ${fault}`);
  const states = [...restored.accounts.values()];
  claim(states.reduce((sum, { balance }) => sum + balance, 0) === 0, 'money was made or lost');
  for (const [key, { sent, credited, outOfOrder }] of restored.accounts) {
    claim(outOfOrder === 0, `credits to ${key} came out of order`);
    claim(new Set(credited).size === credited.length, `${key} was credited twice`);
    for (const op of credited) claim(!!source.accounts.get(key)?.credited.includes(op), `${op} was never committed`);
    for (const [to, count] of Object.entries(sent)) {
      claim(restored.accounts.get(to)?.received[key] === count, `${to} lacks a credit from ${key}`);
    }
  }
  for (const [key, ops] of restored.logs) {
    const prefix = source.logs.get(key)?.slice(0, ops.length);
    deepStrictEqual(ops, prefix, `after a restore, the log of ${key} is no prefix of the source's`);
  }
  deepStrictEqual(restored.published, restored.logs, 'after a restore, the topic differs from the logs');

  const kept = new Set([...[...restored.logs.values()].flat(), ...states.flatMap(({ credited }) => credited)]);
  for (const op of acknowledged.ops) claim(kept.has(op), `${op} is lost, though acknowledged before the snapshot`);
  claim(new Set(restored.rung).size === restored.rung.length, 'a timer fired twice');
  for (const [op, rings] of acknowledged.alarms) {
    claim(restored.rung.includes(op) === rings, `the timer ${op} ${rings ? 'never fired' : 'fired though cancelled'}`);
  }
}

/** A reader who had all of the source's topic misses nothing new. What was under way may come before it, again. */
async function checkCursor({ scheduler }: SimulatedCluster, client: Client, from: string, logs: Contents['logs']) {
  await scheduler.settle(Promise.all([...logs.keys()].map((key) => client.send(Append, { key, op: 'new' }))));
  await scheduler.settle(client.settled());
  const read = await scheduler.settle(collect(client.subscribe(Appended, { from, follow: false })));
  for (const [key, ops] of logs) {
    const values = read.filter((it) => it.key === key).map(({ value }) => value);
    const tail = [...ops, 'new'].slice(-Math.max(1, values.length));
    deepStrictEqual(values, tail, `after a restore, a cursor skipped publications of ${key}`);
  }
}
