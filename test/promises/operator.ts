// A small counting cluster for scenarios in which an operator handles its folders, ids and clocks.
import { expect } from 'vitest';
import { defineApp, event, topic, unit } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { copyOf } from '../simulator/folder.ts';
import type { Machine } from '../simulator/machine.ts';

export const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
export const AddLater = event<{ key: string; delayMs: number }>('add-later', { key: 'key' });
export const Pass = event<{ key: string; to: string }>('pass', { key: 'key' });
export const Added = topic<number>('added');
export const counter = unit('counter', { state: () => ({ n: 0 }), idleMs: 86_400_000 })
  .on(Add, (_, ctx) => {
    ctx.publish(Added, ctx.now);
    ctx.reply(++ctx.state.n);
  })
  .on(AddLater, ({ key, delayMs }, ctx) => ctx.timer('later', delayMs, Add, { key }))
  .on(Pass, ({ to }, ctx) => ctx.emit(Add, { key: to }));
export const app = () => defineApp({ units: [counter], topics: [Added] });
export const keys = Array.from({ length: 40 }, (_, at) => `key${at}`);

/** n1 has no `--join`, as on the command lines of the manual. */
export async function operated(nodes = 3, options = {}, seed = 1) {
  const cluster = new SimulatedCluster(seed, { app, settings: { slots: 16 }, ...options });
  const { scheduler } = cluster;
  await cluster.grow(nodes);
  const client = await cluster.connect();
  const addAll = (callOptions?) =>
    scheduler.settle(Promise.all(keys.map((key) => client.request(Add, { key }, callOptions))), 60_000);
  return {
    cluster,
    scheduler,
    client,
    addAll,
    expectAdded: async (total: number) =>
      expect(await addAll(), 'acknowledged events are kept').toEqual(keys.map(() => total)),
    notes: async () => (await scheduler.settle(client.status())).notes.join('\n'),
    killAll: () => {
      for (const machine of cluster.running) machine.kill();
    },
    /** Stops the node, copies its folder and starts it again. */
    async backUp(machine: Machine) {
      await scheduler.settle(machine.stop());
      const backup = await copyOf(machine.folder);
      machine.start();
      await cluster.healthy();
      return backup;
    },
  };
}
