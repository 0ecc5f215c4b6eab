import { expect, test, vi } from 'vitest';
import { LoggedStorage } from '../../src/storage/logged-storage.ts';
import { isAlive, memberOf } from '../../src/topology/topology.ts';
import { failure, gate } from '../app/rig.ts';
import people, { leaveTraces, Order, person, SignUp } from '../erasing/units.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const [ada, bob] = ['ada@example.com', 'bob@example.com'];

async function peopled(nodes = 3, settings = {}) {
  const cluster = await SimulatedCluster.of(nodes, { app: () => people, settings: { slots: 8, ...settings } });
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const run = <Result>(work: Promise<Result>) => scheduler.settle(work, 120_000);
  await run(Promise.all([leaveTraces(client, ada, 'order 1'), leaveTraces(client, bob, 'order 2')]));
  const { owner, backups } = await run(client.where(ada));
  return {
    cluster,
    scheduler,
    client,
    run,
    owner: cluster.machine(owner),
    backup: cluster.machine(backups[0]),
    expectBobKept: async () => expect(await run(client.get(person, bob))).toEqual({ signUps: 2, addresses: [bob] }),
  };
}

test('a node that was away serves nothing while a file of its holds the key', async () => {
  const { cluster, scheduler, client, run, owner, expectBobKept } = await peopled();
  owner.cutPower();
  expect((await run(client.admin.erase(ada))).away).toEqual([owner.id]);
  expect(cluster.filesHolding(ada)).toEqual([]);
  expect(owner.disk.holding(ada)).not.toEqual([]);
  owner.start();
  await scheduler.until(() => owner.host.incarnation);
  expect(owner.disk.holding(ada)).toEqual([]);
  await cluster.healthy();
  expect(await run(client.get(person, ada))).toBeUndefined();
  await expectBobKept();
});

test('a stale copy that may be all that is left of its slot is kept until another copy is back', async () => {
  const { cluster, scheduler, client, run, owner, backup } = await peopled(5);
  backup.kill();
  await run(client.admin.erase(ada));
  const { slot, backups } = await run(client.where(ada));
  const holders = [owner, ...backups.map((id) => cluster.machine(id))];
  backup.start();
  backup.clock.pause();
  for (const machine of holders) machine.kill();
  await scheduler.run(100);
  backup.clock.resume();
  await scheduler.until(() => backup.host.incarnation);
  const isAnyAlive = holders.some(({ id }) => isAlive(memberOf(cluster.latest!, id)!));
  expect(backup.host.incarnation!.storage.position(slot).epoch > 0).toBe(!isAnyAlive);
  for (const machine of holders) machine.start();
  await cluster.healthy();
  await scheduler.until(() => cluster.filesHolding(ada).length === 0);
});

test('the copy that a moved slot has left behind goes too, also if its claim has outlasted its link', async () => {
  const { cluster, scheduler, client, run, owner, backup } = await peopled();
  // The owner forgets the backup when their link breaks, and so never lets go of it.
  const command = client.admin.command({ kind: 'capacity', node: backup.id, capacity: 0 });
  const { call } = Object.getPrototypeOf(owner.host.incarnation!.connect(backup.address));
  const lost = vi.spyOn(Object.getPrototypeOf(owner.host.incarnation!.connect(backup.address)), 'call');
  lost.mockImplementation(function (this, name, args) {
    if (name === 'release') this.close();
    return call.call(this, name, args);
  });
  await run(command);
  await scheduler.until(() => cluster.latest!.inSync.every((copies) => !copies.includes(backup.id)));
  await scheduler.run(6000);
  lost.mockRestore();
  const { slot } = await run(client.where(ada));
  expect(backup.host.incarnation!.isClaimed(slot)).toBe(true);
  await run(client.admin.erase(ada));
  expect(cluster.filesHolding(ada)).toEqual([]);
});

test("replies that a silent client has not confirmed are erased, and it gets an error for those, but another key's", async () => {
  const { cluster, scheduler, client, run } = await peopled(3, { slots: 1 });
  const caller = await cluster.connect();
  const nodes = cluster.machines.map(({ address }) => address);
  for (const address of nodes) cluster.network.cut(address, cluster.clientAddresses.at(-1)!);
  const calls = [
    caller.request(SignUp, { key: ada }),
    caller.request(SignUp, { key: bob }),
    caller.request(Order, { key: 'order 3', buyer: ada }),
  ].map((call) => call.catch(({ code }) => code));
  await scheduler.run(500);
  expect((await run(client.get(person, ada))).signUps).toBe(3);
  await run(client.admin.erase(ada));
  expect(cluster.filesHolding(ada)).toEqual([]);
  for (const { endpoint } of cluster.machines) endpoint.resetLinks();
  cluster.network.heal();
  expect((await run(Promise.all(calls))).slice(0, 2)).toEqual(['ERASED', bob]);
  expect(await run(client.get(person, ada))).toBeUndefined();
});

test('it waits for a snapshot that is being read, says so, and is finished by running it again', async () => {
  const { cluster, client, run, expectBobKept } = await peopled();
  const parts = client.admin.snapshot();
  await run(parts.next());
  const error = await run(client.admin.erase(ada, { timeoutMs: 2000 }).catch((thrown) => thrown));
  expect(error).toMatchObject({ code: 'TIMEOUT', message: expect.stringMatching(/a snapshot .* run it again/) });
  await run(parts.return!());
  await run(client.admin.erase(ada));
  expect(cluster.filesHolding(ada)).toEqual([]);
  await expectBobKept();
});

test('a power cut at any moment loses nothing else, and the erasure ends or can be run again', async () => {
  for (let atMs = 2; atMs < 90; atMs += 11) {
    const { cluster, scheduler, client, run, expectBobKept } = await peopled();
    const stopping = new AbortController();
    client.admin.erase(ada, { signal: stopping.signal }).catch(() => {});
    await scheduler.run(atMs);
    stopping.abort();
    for (const machine of cluster.machines) machine.cutPower();
    for (const machine of cluster.machines) machine.start();
    await run(client.admin.erase(ada));
    await cluster.healthy();
    expect(cluster.filesHolding(ada)).toEqual([]);
    await expectBobKept();
  }
});

test('erasures that run at once share their purges', async () => {
  const { cluster, client, run } = await peopled();
  const purges = vi.spyOn(LoggedStorage.prototype, 'purge');
  const others = Array.from({ length: 20 }, (_, at) => `other ${at}`);
  await run(client.admin.erase([ada, ...others]));
  expect(purges).toHaveBeenCalledTimes(3);
  await run(Promise.all([bob, ...others].map((key) => client.admin.erase(key))));
  expect(purges.mock.calls.length).toBeLessThan(3 + 3 * 5);
  purges.mockRestore();
  expect(cluster.filesHolding('@example.com')).toEqual([]);
});

test('an erasure that meets a dead backup counts what its first try removed', async () => {
  const { client, run, backup } = await peopled();
  backup.kill();
  expect(await run(client.admin.erase(ada))).toMatchObject({ states: 1, timers: 1 });
});

test('an erasure times out, and says why, if an old copy must be kept for a slot with no live one', async () => {
  const { cluster, scheduler, client, run, backup } = await peopled(5);
  const { slot } = await run(client.where(ada));
  backup.kill();
  await run(client.request(SignUp, { key: ada }));
  await scheduler.run(3000);
  const { purge } = LoggedStorage.prototype;
  const copied = gate();
  vi.spyOn(LoggedStorage.prototype, 'purge').mockImplementation(async function (epoch) {
    await copied.opened;
    return purge.call(this, epoch);
  });
  const before = cluster.latest!.values.get('purge');
  const erased = failure(client.admin.erase(ada));
  await scheduler.until(() => cluster.latest!.values.get('purge') !== before);
  for (const id of cluster.latest!.inSync[slot]!) cluster.machine(id).kill();
  await scheduler.run(8000);
  backup.start();
  await scheduler.run(3000);
  copied.open();
  expect((await run(erased)).message).toContain('wait for a node with an up-to-date copy');
});
