import { expect, test } from 'vitest';
import { sleep } from '../../src/base/world.ts';
import { defineApp, event, unit, workflow } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const Place = event('place', { key: 'id' }).returns();
const Approved = event('approved', { key: 'id' });
const Arm = event('arm', { key: 'id' });
const Ring = event('ring', { key: 'id' });
const settings = { slots: 8 };

test.each(['joins', 'crashes'])('a cancelled step that waits for a permit is not begun when a node %s', async (how) => {
  const charged = new Set();
  const app = (clock) => {
    const charge = async (id) => {
      charged.add(id);
      await sleep(clock, id === 0 ? 8000 : 10);
    };
    const run = ({ id }, work) => work.step('charge', () => charge(id), { concurrency: 1 });
    return defineApp({ units: [workflow('wf', Place, run)] });
  };
  const cluster = await SimulatedCluster.of(3, { app, settings });
  const { scheduler } = cluster;
  const client = await cluster.connect();
  for (let id = 0; id < 20; id++) {
    await scheduler.settle(client.send(Place, { id }));
    await scheduler.run(50);
  }
  for (let id = 1; id < 20; id++) await scheduler.settle(client.cancel('wf', id));
  if (how === 'joins') cluster.add();
  else cluster.machines[1].kill();
  await scheduler.run(25_000);
  expect([...charged]).toEqual([0]);
  expect(await scheduler.settle(client.count('wf', { by: 'status', eq: 'failed' }))).toBe(19);
});

test('a wait that meets the limit of timers fails its event, and never reaches the function', async () => {
  const wait = (_, work) =>
    (async () => work.wait(Approved, { timeoutMs: 60_000 }))().then(
      () => 'approved',
      () => 'timed out',
    );
  const alarms = unit('alarms')
    .on(Arm, (alarm, ctx) => ctx.timer('due', 2000, Ring, alarm))
    .on(Ring, () => {});
  const app = () => defineApp({ units: [workflow('wf', Place, wait, { waitsFor: [Approved] }), alarms] });
  const cluster = new SimulatedCluster(1, { app, settings });
  cluster.limits = { timers: 3 };
  await cluster.grow(1);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  for (const id of [1, 2, 3]) await scheduler.settle(client.send(Arm, { id }));
  await expect(scheduler.settle(client.request(Place, { id: 'a' }))).rejects.toThrow('timers');
  expect(await scheduler.settle(client.get('wf', 'a'))).toBeUndefined();
});
