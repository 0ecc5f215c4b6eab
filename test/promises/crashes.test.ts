import { expect, onTestFinished, test, vi } from 'vitest';
import { slotOf } from '../../src/base/hash.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import { ReadLease, ReadPromises } from '../../src/replication/read-lease.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import type { Machine } from '../simulator/machine.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const counter = unit('counter', { state: () => ({ n: 0 }) }).on(Add, (_, ctx) => ctx.reply(++ctx.state.n));
const keys = Array.from({ length: 40 }, (_, at) => `key${at}`);

async function counting(
  isKeeper: boolean,
  settings = {},
  seed = 1,
  units: Parameters<typeof defineApp>[0]['units'] = [counter],
) {
  const app = () => defineApp({ units });
  const cluster = await SimulatedCluster.of(3, { app, settings: { slots: 16, ...settings } }, seed);
  const client = await cluster.connect();
  const { scheduler, latest } = cluster;
  const addAll = () => scheduler.settle(Promise.all(keys.map((key) => client.request(Add, { key }))));
  await addAll();
  const victim = cluster.machines.find(({ id }) => (id === latest!.keeper) === isKeeper)!;
  const key = keys.find((it) => latest!.owners[slotOf(it, 16)] === victim.id)!;
  return { cluster, client, scheduler, addAll, victim, key };
}

test.each([
  ['node', false],
  ['keeper', true],
])("a crashed %s's keys are served again within 0.3 s, also while they are being read", async (_, isKeeper) => {
  for (let seed = 1; seed <= 8; seed++) {
    const { client, scheduler, addAll, victim, key } = await counting(isKeeper, {}, seed);
    if (seed % 2 === 0) await scheduler.settle(client.get(counter, key));
    victim.kill();
    const startMs = scheduler.nowMs;
    expect(await addAll()).toEqual(keys.map(() => 2));
    expect(scheduler.nowMs - startMs, `seed ${seed}`).toBeLessThan(300);
  }
});

test('a node that only falls silent keeps its quiet period, and one whose links are only reset stays', async () => {
  const { cluster, scheduler, addAll, victim } = await counting(false);
  const { incarnation } = victim.host;
  victim.endpoint.resetLinks();
  await scheduler.run(2000);
  expect(victim.host.incarnation).toBe(incarnation);
  await cluster.healthy();
  victim.cutPower();
  const startMs = scheduler.nowMs;
  await addAll();
  expect(scheduler.nowMs - startMs).toBeGreaterThan(800);
});

/** Has the live owner of the key taken for crashed. */
async function replace(cluster: SimulatedCluster, victim: Machine, key: string): Promise<void> {
  cluster.reject(victim);
  await cluster.scheduler.until(() => cluster.latest!.owners[slotOf(key, 16)] !== victim.id);
  // A write that reached the old owner would hold its reads back.
  await cluster.scheduler.run(10);
}

/** One client reads at the old owner, and hears of no other node. Another writes at the new one. Returns a stale count. */
async function readBesideTheHeir(isKeeper: boolean): Promise<number | undefined> {
  const { cluster, client, scheduler, victim, key } = await counting(isKeeper);
  const reader = await cluster.connect();
  const others = cluster.machines.filter((it) => it !== victim).map(({ address }) => address);
  await scheduler.settle(reader.get(counter, key));
  cluster.network.partition([cluster.clientAddresses[1]!], others);
  await replace(cluster, victim, key);
  expect(await scheduler.settle(client.request(Add, { key }))).toBe(2);
  expect(victim.serving, 'the old owner still has its lease').toContain(slotOf(key, 16));
  const read = reader.get(counter, key, { timeoutMs: 500 }).catch(() => undefined);
  return (await scheduler.settle(read))?.n;
}

test.each([false, true])(
  'a live node that is taken for crashed answers no stale read (keeper: %s)',
  async (isKeeper) => {
    expect(await readBesideTheHeir(isKeeper)).toBeUndefined();
  },
);

test.each([
  ['reads need no word from a backup', () => vi.spyOn(ReadLease.prototype, 'confirm').mockReturnValue(0)],
  ['an heir does not keep its promise', () => vi.spyOn(ReadPromises.prototype, 'update').mockReturnValue()],
])('it would if %s', async (_, plant) => {
  const spy = plant();
  onTestFinished(() => spy.mockRestore());
  expect(await readBesideTheHeir(false)).toBe(1);
});

test('a timer that the heir has cancelled does not fire on the old owner', async () => {
  const [Arm, Disarm, Charge] = ['arm', 'disarm', 'charge'].map((name) => event<{ key: string }>(name, { key: 'key' }));
  const charged: string[] = [];
  const billing = unit('billing', { state: () => ({}) })
    .on(Arm!, (_, ctx) => ctx.timer('charge', 500, Charge!, { key: ctx.key }))
    .on(Disarm!, (_, ctx) => ctx.cancel('charge'))
    .on(Charge!, async (_, ctx) => void charged.push(ctx.key));
  const { cluster, client, scheduler, victim, key } = await counting(false, {}, 1, [counter, billing]);
  await scheduler.settle(client.send(Arm!, { key }));
  await replace(cluster, victim, key);
  await scheduler.settle(client.send(Disarm!, { key }));
  await scheduler.run(2000);
  expect(charged).toEqual([]);
});

test('an old owner does not vouch for its cut once its heir has committed', async () => {
  const { cluster, client, scheduler, victim, key } = await counting(false);
  const calls = victim.host.incarnation!.engine.cutCallsFor({ onClose() {} } as never);
  await scheduler.settle(calls.pause({ epoch: cluster.latest!.epoch }));
  await replace(cluster, victim, key);
  expect(await scheduler.settle(client.request(Add, { key }))).toBe(2);
  const vouch = vi.fn();
  calls.resume(null).then(vouch, () => {});
  await scheduler.run(2000);
  expect(vouch).not.toHaveBeenCalled();
});

test.each([
  ['a node', 20, false],
  ['the keeper', 20, true],
  ['the keeper', 50, true],
])('a firewall that turns %s away for %i ms evicts no other', async (_, blipMs, isKeeper) => {
  for (let seed = 1; seed <= 3; seed++) {
    const { cluster, scheduler, addAll, victim } = await counting(isKeeper, {}, seed);
    const others = cluster.machines.filter((it) => it !== victim || blipMs < 30);
    const before = others.map(({ host }) => host.incarnation);
    cluster.reject(victim);
    await scheduler.run(blipMs);
    cluster.network.heal();
    expect(await addAll()).toEqual(keys.map(() => 2));
    await scheduler.run(500);
    expect(others.filter(({ host }, at) => host.incarnation !== before[at]).map(({ id }) => id)).toEqual([]);
  }
});

test('an old keeper refuses no command by a topology that its successor has changed', async () => {
  const { cluster, client, scheduler, victim, key } = await counting(true);
  const behind = await cluster.connect();
  const others = cluster.machines.filter((it) => it !== victim).map(({ address }) => address);
  cluster.network.partition([cluster.clientAddresses[1]!], others);
  await replace(cluster, victim, key);
  const set = ({ admin }, expected, value) => admin.command({ kind: 'set', key: 'k', expected, value });
  cluster.network.partition([cluster.clientAddresses[0]!], [victim.address]);
  await scheduler.settle(set(client, undefined, 1));
  const second = set(behind, 1, 2).then(() => 'set', String);
  await scheduler.run(50);
  cluster.network.heal();
  expect(await scheduler.settle(second)).toBe('set');
});
