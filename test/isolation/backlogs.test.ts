import { expect, test } from 'vitest';
import { type Clock, sleep } from '../../src/base/world.ts';
import { Replies } from '../../src/client/replies.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import type { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const Work = event<{ key: string }>('work', { key: 'key' });
const Ping = event<{ key: string }>('ping', { key: 'key' }).returns<string>();
const Call = event<{ key: string }>('call', { key: 'key' });
const Spread = event<{ key: string; count: number; to?: string; depth?: number }>('spread', { key: 'key' });
const Arm = event<{ key: string; name: string }>('arm', { key: 'key' });

const workerOn = (clock: Clock, costMs: number) =>
  unit('worker', { state: () => ({ n: 0 }) })
    .on(Work, (_, ctx) => {
      (clock as SimulatedClock).spend(costMs);
      ctx.state.n++;
    })
    .on(Arm, ({ key, name }, ctx) => ctx.timer(name, 1000, Work, { key }));

const spreader = unit('spreader').on(Spread, ({ key, count, to, depth }, ctx) => {
  for (let at = 0; at < (depth ?? 0); at++) ctx.emit(Spread, { key, count, to });
  for (let at = 0; at < (depth ? 0 : count); at++) ctx.emit(Work, { key: to ?? `${key}-${at}` });
});

async function start({ nodes = 1, costMs = 10, limits = {} } = {}) {
  const app = (clock: Clock) =>
    defineApp({
      units: [
        workerOn(clock, costMs),
        spreader,
        unit('pinged').on(Ping, (_, ctx) => ctx.reply('pong')),
        unit('caller').on(Call, () => sleep(clock, 200)),
      ],
    });
  const cluster = new SimulatedCluster(1, { app, settings: { slots: 64, copies: 1, durability: 'memory' } });
  cluster.limits = limits;
  await cluster.found(nodes);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const stats = () => cluster.machines.map(({ host }) => host.incarnation!.engine.stats);
  async function pingMs(): Promise<number> {
    const startMs = scheduler.nowMs;
    await scheduler.settle(client.request(Ping, { key: 'p' }));
    return scheduler.nowMs - startMs;
  }
  return { cluster, scheduler, client, stats, pingMs };
}

const keys = (count: number, key = (at: number) => `k${at}`) =>
  Array.from({ length: count }, (_, at) => ({ key: key(at) }));

test("a request gets past its own client's minute of slow handlers, and settled waits as long as they make progress", async () => {
  const { scheduler, client, stats, pingMs } = await start();
  void client.sendAll(Work, keys(6000));
  await scheduler.run(5);
  expect(await pingMs()).toBeLessThan(100);
  await scheduler.run(5000);
  expect(await pingMs()).toBeLessThan(50);
  await scheduler.settle(client.settled(), 70_000);
  expect(stats()).toMatchObject([{ handled: 6002, mailboxEvents: 0 }]);
});

test('a request gets past slow timers that are due together', async () => {
  const { scheduler, client, stats, pingMs } = await start();
  await scheduler.settle(
    client.sendAll(
      Arm,
      keys(500).map((it) => ({ ...it, name: 'due' })),
    ),
  );
  await scheduler.run(1500);
  expect(await pingMs()).toBeLessThan(50);
  await scheduler.until(() => stats()[0]!.handled === 1001);
});

test('a get or a scan sees the acknowledged events that were put off, and hurries only those', async () => {
  const { scheduler, client } = await start();
  await scheduler.settle(client.sendAll(Work, [...keys(500), ...keys(400, () => 'hot')]));
  const startMs = scheduler.nowMs;
  expect(await scheduler.settle(client.get('worker', 'k499'))).toEqual({ n: 1 });
  expect(scheduler.nowMs - startMs).toBeLessThan(100);
  const total = async () => {
    let sum = 0;
    for await (const { state } of client.scan('worker')) sum += (state as { n: number }).n;
    return sum;
  };
  expect(await scheduler.settle(total())).toBe(900);
});

test('a get ends though its key never has less than 4 s of events waiting', async () => {
  const { scheduler, client } = await start();
  await scheduler.settle(
    client.sendAll(
      Work,
      keys(400, () => 'hot'),
    ),
  );
  const getting = client.get('worker', 'hot');
  for (let at = 0; at < 1000; at++) scheduler.after(10 * at, () => void client.send(Work, { key: 'hot' }));
  expect(((await scheduler.settle(getting, 6000)) as { n: number }).n).toBeGreaterThanOrEqual(400);
});

test('a backlog of bursts drains beside async handlers that never all end', async () => {
  const { scheduler, client, stats } = await start({
    costMs: 0,
    limits: { backlog: 100, burst: 10, outboxEvents: 30 },
  });
  for (let at = 0; at < 50; at++) scheduler.after(100 * at, () => void client.send(Call, { key: `c${at}` }));
  await scheduler.run(50);
  void client.send(Spread, { key: 's', count: 20, depth: 200 });
  await scheduler.until(() => stats()[0]!.handled >= 4201, 3000);
});

test.each([300, 100])('events that each emit %i wait while the node that takes them has a backlog', async (count) => {
  const { scheduler, client, stats } = await start({ nodes: 3, limits: { backlog: 500, outboxEvents: 100 } });
  const places = await scheduler.settle(Promise.all(keys(20).map(({ key }) => client.where(key))));
  const to = `k${places.findIndex(({ owner }) => owner !== places[0]!.owner)}`;
  void client.send(Spread, { key: 'k0', count, to, depth: 100 });
  await scheduler.run(5000);
  expect(Math.max(...stats().map(({ mailboxEvents }) => mailboxEvents))).toBeLessThan(1500);
  expect(Math.max(...stats().map(({ handled }) => handled))).toBeGreaterThan(400);
});

test('one timer too many fails its event, and a timer that is set again is not one more', async () => {
  const { scheduler, client } = await start({ limits: { timers: 2 } });
  for (const name of ['a', 'b', 'a']) await scheduler.settle(client.send(Arm, { key: 'k', name }));
  await scheduler.settle(client.settled());
  await scheduler.settle(client.send(Arm, { key: 'k', name: 'c' }));
  await expect(scheduler.settle(client.settled())).rejects.toThrow('the node has 2 timers');
});

test('replies that nobody reads are limited, and the caller gets those that fit before the error', async () => {
  const replies = new Replies<number>(1000);
  for (let at = 0; at < 300; at++) replies.reply(undefined, at, 2 ** 20 - 64);
  const got: number[] = [];
  const read = async () => {
    for await (const reply of replies.take()) got.push(reply);
  };
  await expect(read()).rejects.toMatchObject({ code: 'OVERLOADED', outcome: 'applied' });
  expect(got).toEqual([...Array(256).keys()]);
});
