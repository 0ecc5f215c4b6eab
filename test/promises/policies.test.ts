// Concurrency limits, back-offs and schedules on whole simulated nodes.
import { expect, test } from 'vitest';
import { sleep } from '../../src/base/world.ts';
import { defineApp, event, schedule, unit } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { replay } from './snapshots.ts';
import { collect } from './workload.ts';

const Collect = event<{ key: number }>('collect', { key: 'key' });
const settings = { slots: 16 };
const patient = { timeoutMs: 600_000 };
const keys = (count: number) => Array.from({ length: count }, (_, key) => ({ key }));

/** Each unit takes the same event, under a limit of its own. */
async function limited(limits: number[]) {
  const working = limits.map(() => new Set<{ clock; signal }>());
  const most = limits.map(() => 0);
  const starts: unknown[] = [];
  const app = (clock) =>
    defineApp({
      units: limits.map((concurrency, at) =>
        unit(`billing${at}`, { state: () => ({ paid: 0 }), concurrency }).on(Collect, async (_, ctx) => {
          const own = { clock, signal: ctx.signal };
          const live = [...working[at]!.add(own)].filter((it) => it.clock.state === 'running' && !it.signal.aborted);
          most[at] = Math.max(most[at]!, live.length);
          starts.push(clock);
          await sleep(clock, 20 + 60 * cluster.random());
          working[at]!.delete(own);
          ctx.state.paid += ctx.attempt;
        }),
      ),
    });
  const cluster: SimulatedCluster = await SimulatedCluster.of(3, { app, settings });
  return { cluster, scheduler: cluster.scheduler, client: await cluster.connect(), most, starts };
}

test.each([[[1]], [[7]], [[1, 2]]])(
  'limits of %j hold through a join, a restart and a crash of their broker',
  async (limits) => {
    const { cluster, scheduler, client, most } = await limited(limits);
    const count = 80 * limits[0]!;
    await scheduler.settle(client.sendAll(Collect, keys(count)));
    const broker = () => cluster.machine(cluster.latest!.owners[0]!);
    await scheduler.run(300);
    cluster.add();
    await cluster.healthy();
    const restarted = broker();
    await scheduler.settle(restarted.stop());
    restarted.start();
    await cluster.healthy();
    await scheduler.settle(client.sendAll(Collect, keys(count)));
    broker().kill();
    await scheduler.settle(client.settled(patient), patient.timeoutMs);
    expect(most[0]).toBe(limits[0]);
    expect(most.at(-1)).toBeLessThanOrEqual(limits.at(-1)!);
    const states = await scheduler.settle(collect(client.scan('billing0')));
    expect(states.map(({ state }) => state)).toEqual(Array(count).fill({ paid: 2 }));
  },
);

test('with one permit, three nodes take turns', async () => {
  const { scheduler, client, starts } = await limited([1]);
  await scheduler.settle(client.sendAll(Collect, keys(120)));
  await scheduler.until(() => starts.length >= 30);
  const turns = [...new Set(starts)].map((node) => starts.filter((it) => it === node).length);
  expect(turns).toHaveLength(3);
  expect(Math.min(...turns)).toBeGreaterThan(6);
});

test('a back-off lasts through a restart of every node', async () => {
  const triesMs: number[] = [];
  const app = () =>
    defineApp({
      units: [
        unit('billing', { attempts: 2, backoff: { firstMs: 8000 } }).on(Collect, (_, ctx) => {
          if (triesMs.push(ctx.now) === 1) throw new Error('declined');
        }),
      ],
    });
  const cluster = await SimulatedCluster.of(3, { app, settings });
  await cluster.scheduler.settle((await cluster.connect()).send(Collect, { key: 1 }));
  for (const machine of cluster.machines) machine.kill();
  for (const machine of cluster.machines) machine.start();
  await cluster.scheduler.until(() => triesMs.length === 2);
  expect(triesMs[1]! - triesMs[0]!).toBeCloseTo(8000, -2);
});

test("an app's schedule has each tick once through a crash of each node, and goes on after a restore", async () => {
  const chores = unit('chores', { state: () => ({ ticks: [] as number[][] }) }).on(Collect, (_, ctx) => {
    ctx.state.ticks.push([ctx.time, ctx.missed]);
  });
  const optionsOf = (cron: string) => ({
    settings,
    app: () => defineApp({ units: [chores], schedules: [schedule('chore', { cron }, Collect, { key: 1 })] }),
  });
  const cluster = await SimulatedCluster.of(3, optionsOf('* * * * * *'));
  const { scheduler } = cluster;
  const client = await cluster.connect();
  for (const machine of cluster.machines) {
    await scheduler.run(1500);
    machine.kill();
    await scheduler.run(2500);
    machine.start();
    await cluster.healthy();
  }
  const { ticks } = (await scheduler.settle(client.get(chores, 1)))!;
  expect(ticks.length).toBeGreaterThan(8);
  expect(ticks.slice(1).map(([time], at) => time! - ticks[at]![0]!)).toEqual(
    ticks.slice(1).map(([, missed]) => 1000 * (1 + missed!)),
  );

  // The new cluster has set its schedule already, which is no data.
  const parts = await scheduler.settle(collect(client.admin.snapshot()));
  const target = await SimulatedCluster.of(2, optionsOf('*/20 * * * * *'));
  const restorer = await target.connect();
  await target.scheduler.settle(restorer.admin.restore(replay(parts)));
  await target.scheduler.run(21_000);
  const restored = (await target.scheduler.settle(restorer.get(chores, 1)))!.ticks;
  expect(restored.at(-1)).toEqual([Date.UTC(2030, 0, 1, 0, 0, 20), 0]);
});

test("ticks that wait for their permits hold up no other unit's timer", async () => {
  const Arm = event<{ key: number }>('arm', { key: 'key' });
  const Ring = event<{ key: number }>('ring', { key: 'key' });
  let hasRung = false;
  const app = (clock) =>
    defineApp({
      units: [
        unit('billing').on(Collect, () => sleep(clock, 10_000), { concurrency: 1 }),
        unit('alarms')
          .on(Arm, ({ key }, ctx) => ctx.timer('due', key < 0 ? 1500 : 1000, key < 0 ? Ring : Collect, { key }))
          .on(Ring, () => {
            hasRung = true;
          }),
      ],
    });
  const cluster = new SimulatedCluster(1, { app, settings });
  cluster.limits = { backlog: 20, fairShare: 4, batchEvents: 4 };
  await cluster.grow(1);
  const client = await cluster.connect();
  await cluster.scheduler.settle(client.sendAll(Arm, [...keys(60), { key: -1 }]));
  await cluster.scheduler.run(2000);
  expect(hasRung).toBe(true);
});
