import { expect, test } from 'vitest';
import { slotOf } from '../../src/base/hash.ts';
import type { SnapshotPart } from '../../src/client/snapshot.ts';
import type { Client } from '../../src/index.ts';
import { revokedIn, tokensKey } from '../../src/topology/tokens.ts';
import type { CutCalls } from '../../src/wire/calls.ts';
import { Connection } from '../../src/wire/connection.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { Append, accounts, appOn, Length, Transfer } from './app.ts';
import { distantClient, replay } from './snapshots.ts';
import { collect } from './workload.ts';

const slots = 8;
const options = { app: appOn, settings: { slots } };
const keys = Array.from({ length: 24 }, (_, at) => `key${at}`);
const patient = { timeoutMs: 60_000 };

/** Keeps a transfer under way from every account, with a rest between two. */
async function transferring(cluster: SimulatedCluster, restMs = 0): Promise<void> {
  const client = await cluster.connect();
  for (const [at, from] of keys.entries()) {
    const money = { from, to: keys.at(at - 7)!, amount: 1 + at, op: '' };
    const loop = (): void =>
      void client.send(Transfer, money, patient).then(() => cluster.scheduler.after(cluster.random() * restMs, loop));
    loop();
  }
  await cluster.scheduler.run(20);
}

async function expectAllTheMoney(parts: SnapshotPart[]): Promise<void> {
  const target = await SimulatedCluster.of(2, options);
  const client = await target.connect();
  await target.scheduler.settle(client.admin.restore(replay(parts)));
  await target.scheduler.run(300);
  const states = (await target.scheduler.settle(collect(client.scan(accounts)))).map(({ state }) => state);
  const sumOf = (field: 'balance' | 'outOfOrder') => states.reduce((sum, state) => sum + state[field], 0);
  expect(states).toHaveLength(keys.length);
  expect(sumOf('balance'), 'money was made or lost').toBe(0);
  expect(sumOf('outOfOrder'), 'credits came out of order').toBe(0);
}

const snapshotBy = (client: Client) => collect(client.admin.snapshot(patient));

test('snapshots hold all the money when one node is further from their takers, also two at once', async () => {
  const source = await SimulatedCluster.of(3, options);
  const takerFarFrom = (id: string) => distantClient(source, (to) => (to.startsWith(id) ? 20 : 0));
  const takers = [await takerFarFrom('n1'), await takerFarFrom('n3')];
  await transferring(source);
  const alone = await source.scheduler.settle(snapshotBy(takers[0]!));
  const together = await source.scheduler.settle(Promise.all(takers.map(snapshotBy)));
  for (const parts of [alone, ...together]) await expectAllTheMoney(parts);
});

test("a snapshot starts over if one node's pause runs out before another's begins", async () => {
  const source = await SimulatedCluster.of(3, options);
  let delays: number[] = [];
  const taker = await distantClient(source, (to) => (to.startsWith('n3') && delays.shift()) || 0);
  await transferring(source, 200);
  delays = [0, 2300];
  await expectAllTheMoney(await source.scheduler.settle(snapshotBy(taker)));
});

test('a snapshot that loses a node midway names it, and says to run it again', async () => {
  const source = await SimulatedCluster.of(3, options);
  const parts = (await source.connect()).admin.snapshot(patient);
  await source.scheduler.settle(parts.next());
  source.machine('n3').kill();
  await expect(source.scheduler.settle(collect(parts))).rejects.toThrow(/lost n3 at n3:7400 .* run it again/);
});

test('a node that is cut off gives no cut with an uncommitted event, and vouches for none without its lease', async () => {
  const cluster = await SimulatedCluster.of(3, options);
  const { scheduler, network } = cluster;
  const client = await cluster.connect();
  const { epoch, owners } = cluster.latest!;
  const key = keys.find((key) => owners[slotOf(key, slots)] === 'n3')!;
  const outcomeOf = (call: Promise<unknown>) => {
    let outcome = 'waits';
    call.then(
      () => (outcome = 'succeeds'),
      ({ code }) => (outcome = code),
    );
    return scheduler.run(50).then(() => outcome);
  };
  const isolate = () => network.partition(['n3:7400'], ['n1:7400', 'n2:7400']);
  isolate();
  expect(await outcomeOf(client.send(Append, { key, op: '1' }))).toBe('waits');
  const taker = new Connection<CutCalls>(network.endpointAt('client1')!.dial('n3:7400', 'data'));
  expect(await outcomeOf(taker.call('pause', { epoch })), 'a cut holds an uncommitted event').toBe('waits');
  network.heal();
  await scheduler.run(10);

  isolate();
  await scheduler.until(() => !cluster.machine('n3').serving, 1800);
  expect(await outcomeOf(taker.call('resume', null)), 'another node may have served its slots').toBe('REFUSED');
});

test('a restore never writes over an event that was acknowledged as it began, and leaves the cluster serving', async () => {
  const source = await SimulatedCluster.of(1, options);
  const writer = await source.connect();
  await source.scheduler.settle(Promise.all(keys.map((key) => writer.request(Append, { key, op: 'old' }))));
  const parts = await source.scheduler.settle(snapshotBy(writer));

  const target = await SimulatedCluster.of(2, options);
  const { scheduler } = target;
  const [client, restorer] = [await target.connect(), await distantClient(target, () => 20)];
  const restoring = restorer.admin.restore(replay(parts)).then(
    () => 'restored',
    (error) => error.message,
  );
  // The slots have been found empty, and none is closed yet.
  await scheduler.run(30);
  expect(await scheduler.settle(client.request(Append, { key: 'key0', op: 'new' }))).toBe(1);
  expect(await scheduler.settle(restoring), 'an acknowledged event was overwritten').toMatch(/already holds data/);
  const lengths = await scheduler.settle(Promise.all(keys.map((key) => client.request(Length, { key }))));
  expect(lengths).toEqual(keys.map((key) => (key === 'key0' ? 1 : 0)));
});

test('two snapshots that are restored at once are never mixed', async () => {
  const source = await SimulatedCluster.of(1, options);
  const writer = await source.connect();
  const snapshots: SnapshotPart[][] = [];
  for (const op of ['first', 'second']) {
    await source.scheduler.settle(Promise.all(keys.map((key) => writer.request(Append, { key, op }))));
    snapshots.push(await source.scheduler.settle(snapshotBy(writer)));
  }
  const target = await SimulatedCluster.of(2, options);
  const restorerFarFrom = (id: string) => distantClient(target, (to) => (to.startsWith(id) ? 20 : 0));
  const restorers = [await restorerFarFrom('n1'), await restorerFarFrom('n2')];
  const bothAreReady = new Promise<void>((resolve) => target.scheduler.after(200, resolve));
  async function* together(parts: SnapshotPart[]) {
    await bothAreReady;
    yield* replay(parts);
  }
  const restoring = restorers.map((client, at) => client.admin.restore(together(snapshots[at]!)));
  const outcomes = await target.scheduler.settle(Promise.allSettled(restoring));
  expect(outcomes, 'two snapshots were mixed').toMatchObject([{ status: 'rejected' }, { status: 'rejected' }]);
  await target.scheduler.settle(restorers[0]!.admin.restore(replay(snapshots[1]!)));
  expect(await target.scheduler.settle(restorers[0]!.request(Length, { key: 'key0' }))).toBe(2);
});

test('a restore fails if a slot loses what was written to it, and is finished by running it again', async () => {
  const source = await SimulatedCluster.of(1, options);
  const writer = await source.connect();
  await source.scheduler.settle(Promise.all(keys.map((key) => writer.request(Append, { key, op: 'old' }))));
  const parts = await source.scheduler.settle(snapshotBy(writer));

  const target = await SimulatedCluster.of(3, { app: appOn, settings: { slots, durability: 'memory', copies: 1 } });
  const { scheduler } = target;
  const client = await target.connect();
  const owner = target.machine(target.latest!.owners[slotOf('key0', slots)]!);
  async function* withLoss() {
    yield* parts.slice(0, -1);
    await new Promise<void>((resolve) => scheduler.after(50, resolve));
    owner.kill();
    owner.start();
    yield parts.at(-1)!;
  }
  await expect(scheduler.settle(client.admin.restore(withLoss()))).rejects.toThrow(/lost .* run it again/);
  await scheduler.settle(client.admin.restore(replay(parts)));
  expect(await scheduler.settle(client.request(Length, { key: 'key0' }))).toBe(1);
});

test("no node opens a restored slot before it has heard of the snapshot's revoked tokens", async () => {
  const source = await SimulatedCluster.of(1, options);
  const operator = await source.connect();
  const value = [{ id: 'leaked', name: '', secret: '', createdMs: null, isRevoked: true }];
  await source.scheduler.settle(operator.admin.command({ kind: 'set', key: tokensKey, expected: undefined, value }));
  const parts = await source.scheduler.settle(snapshotBy(operator));

  const target = await SimulatedCluster.of(3, options);
  const client = await target.connect();
  const { host, clock } = target.machine('n3');
  const hear = host.onTopology.bind(host);
  host.onTopology = (topology) => void clock.after(100, () => hear(topology));
  await target.scheduler.settle(client.admin.restore(replay(parts)));
  for (const machine of target.machines) {
    expect(revokedIn(machine.host.topology!), `${machine.id} serves a revoked token`).toEqual(['leaked']);
  }
});
