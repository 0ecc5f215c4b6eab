import { afterEach, expect, test, vi } from 'vitest';
import { Execution } from '../../src/app/workflows/execution.ts';
import { Steps } from '../../src/app/workflows/steps.ts';
import { stepId } from '../../src/base/ids.ts';
import { Timers } from '../../src/engine/tables/timers.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { appOn } from './app.ts';
import { replay } from './snapshots.ts';
import { stageOf } from './stage.ts';
import { Bank } from './workflows/bank.ts';
import { OrderLoad } from './workflows/order-load.ts';
import { collect } from './workload.ts';

const settings = { slots: 8 };

afterEach(() => void vi.restoreAllMocks());

async function ordering(seed: number) {
  const bank = new Bank();
  const cluster = await SimulatedCluster.of(3, { app: (clock) => appOn(clock, 1, undefined, bank), settings }, seed);
  const client = await cluster.connect();
  const orders = new OrderLoad(stageOf(cluster, client), bank, { gapMaxMs: 100 });
  await cluster.scheduler.settle(orders.start());
  return { cluster, scheduler: cluster.scheduler, client, orders };
}

async function throughACrash(): Promise<void> {
  const { cluster, scheduler, orders } = await ordering(2);
  await scheduler.run(1000);
  for (const machine of cluster.machines) machine.kill();
  await scheduler.run(2000);
  for (const machine of cluster.machines) machine.start();
  await scheduler.run(1500);
  await scheduler.settle(orders.finish(), 120_000);
}

test('runs that a snapshot catches at any point are done or undone once after its restore', async () => {
  const { scheduler, client, orders } = await ordering(1);
  await scheduler.run(2000);
  const parts = await scheduler.settle(collect(client.admin.snapshot()));
  const target = await SimulatedCluster.of(2, { app: appOn, settings });
  const restored = await target.connect();
  await target.scheduler.settle(restored.admin.restore(replay(parts)));
  const running = () => target.scheduler.settle(restored.count('orders', { by: 'status', eq: 'running' }));
  expect(await running()).toBeGreaterThan(3);
  // Its clock starts where the first cluster's did, so it takes a while to reach the runs' timers.
  await target.scheduler.run(scheduler.nowMs + 5000);
  expect(await running()).toBe(0);
  await target.scheduler.settle(orders.check(restored));
});

test('runs and schedules go on after a crash of every node', () => expect(throughACrash()).resolves.toBeUndefined());

test('the checks find an undo that is skipped', async () => {
  const { undoNext } = Steps.prototype;
  // Many calls find nothing to undo. The seed repeats itself, so a first run shows one that does.
  const spy = vi.spyOn(Steps.prototype, 'undoNext');
  await (await ordering(2)).scheduler.run(1000);
  const skipped = spy.mock.results.findIndex(({ value }) => value);
  let count = 0;
  spy.mockImplementation(function (this: Steps) {
    return count++ !== skipped && undoNext.call(this);
  });
  await expect(throughACrash()).rejects.toThrow(/stock was made or lost|its money was kept/);
});

test('the checks find a kept step that runs again', async () => {
  // A replay calls the function of each step that has ended, as well as giving its result.
  const { wake } = Execution.prototype;
  vi.spyOn(Execution.prototype, 'wake').mockImplementation(function (this: Execution, index, step, recorder) {
    const again = { id: stepId(this.runId, index, step.name), attempt: 2 };
    if (!this.isReady) void Promise.resolve(this.codeOf(index)?.fn(again)).catch(() => {});
    return wake.call(this, index, step, recorder);
  });
  await expect(throughACrash()).rejects.toThrow(/a kept step of \w+ ran again/);
});

test('the checks find a tick that comes twice', async () => {
  const { fired } = Timers.prototype;
  let count = 0;
  vi.spyOn(Timers.prototype, 'fired').mockImplementation(function (this: Timers, batch, { timer, event }) {
    const tick = event.tick && { ...event.tick, dueMs: event.tick.dueMs - (++count === 1 ? 1 : 0) };
    fired.call(this, batch, { timer, event: { ...event, tick } });
  });
  await expect(throughACrash()).rejects.toThrow(/a tick of \w+ was lost or came twice/);
});
