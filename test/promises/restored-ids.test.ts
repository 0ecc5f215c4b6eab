import { expect, test } from 'vitest';
import { defineApp, event, unit, workflow } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { replay } from './snapshots.ts';
import { collect } from './workload.ts';

const [Open, Due, Relay, Charge, Place, Child] = ['open', 'due', 'relay', 'charge', 'place', 'child'].map((name) =>
  event(name, { key: 'key' }),
);
const burst = 300;

/** Notes the id of each outside call, by what the call is for. */
const optionsOf = (calls) => ({
  settings: { slots: 8 },
  app: () => {
    const billing = unit('billing')
      .on(Open, ({ key }, ctx) => {
        ctx.schedule('tick', { cron: '*/20 * * * * *' }, Due, { key, what: 'tick' });
        ctx.timer('once', 15_000, Due, { key, what: 'timer' });
      })
      .on(Due, ({ key, what }, ctx) => {
        const cause = what === 'tick' ? `tick ${ctx.time}` : what;
        calls.push([cause, ctx.id]);
        for (const half of [1, 2]) ctx.emit(Relay, { key, what: `${cause} half ${half}` });
        for (let at = 0; at < burst; at++) ctx.emit(Charge, { key: at % 7, what: `${cause} burst ${at}` });
      })
      .on(Relay, (charge, ctx) => ctx.emit(Charge, charge))
      .on(Charge, ({ what }, ctx) => void calls.push([what, ctx.id]));
    const child = workflow('child', Child, (_, work) => work.step('pay', ({ id }) => calls.push(['step', id])));
    const order = workflow('order', Place, async ({ key }, work) => {
      await work.sleep(15_000);
      await work.call(Charge, { key, what: 'call' });
      await work.call(Relay, { key, what: 'hop of a call' });
      await work.call(Child, { key });
      work.undo(Charge, { key, what: 'undo' });
      throw new Error('declined');
    });
    return defineApp({ units: [billing, child, order] });
  },
});

test('what timers, schedules and runs do again after a restore has the same ids, and no two share one', async () => {
  const [first, again] = [[], []];
  const cluster = await SimulatedCluster.of(1, optionsOf(first));
  const client = await cluster.connect();
  for (const each of [Open, Place]) await cluster.scheduler.settle(client.send(each, { key: 'a' }));
  const parts = await cluster.scheduler.settle(collect(client.admin.snapshot()));
  expect(first).toEqual([]);
  await cluster.scheduler.run(45_000 - cluster.scheduler.nowMs);

  // With another seed, so that its nodes have other ids.
  const target = new SimulatedCluster(2, optionsOf(again));
  await target.grow(2);
  await target.scheduler.settle((await target.connect()).admin.restore(replay(parts)));
  await target.scheduler.run(45_000 - target.scheduler.nowMs);

  expect(again.toSorted()).toEqual(first.toSorted());
  expect(new Set(first.map(([, id]) => id)).size).toBe(3 * (3 + burst) + 4);
  expect(Math.max(...first.map(([, id]) => id.length))).toBeLessThanOrEqual(45);
});
