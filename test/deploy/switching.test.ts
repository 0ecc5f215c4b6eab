import { defineApp, event, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { releasesKey } from '../../src/topology/releases.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const Start = event<{ key: string; to: string }>('start', { key: 'key' }).returns<string>();
const Hop = event<{ key: string }>('hop', { key: 'key' }).returns<string>();
const Greet = event('greet', { key: 'key', schema: z.object({ key: z.string(), word: z.string().default('hello') }) });

const oldApp = defineApp({ units: [unit('start').on(Start, (_, ctx) => ctx.reply('old'))] });
const newApp = defineApp({
  units: [
    unit('start').on(Start, ({ to }, ctx) => ctx.emit(Hop, { key: to })),
    unit('hop').on(Hop, (_, ctx) => ctx.reply('new')),
    unit('greet').on(Greet.returns<string>(), ({ word }, ctx) => ctx.reply(word)),
  ],
});

async function begin() {
  const cluster = await SimulatedCluster.of(3, { app: () => oldApp, ignoresDeploys: true, settings: { slots: 16 } });
  const client = await cluster.connect();
  const places = await cluster.scheduler.settle(Promise.all([...'abcdefghijklmnop'].map((key) => client.where(key))));
  const keyOn = (id: string) => places.find(({ owner }) => owner === id)!.key;
  /** Lets a second pass, in which the call must not end, then switches every node and gives the call's result. */
  async function resultAfterSwitch(call: Promise<unknown>) {
    let hasEnded = false;
    const end = () => {
      hasEnded = true;
    };
    call.then(end, end);
    await cluster.scheduler.run(1000);
    expect(hasEnded).toBe(false);
    for (const { host } of cluster.machines) host.run(newApp, 1);
    return cluster.scheduler.settle(call);
  }
  return { cluster, client, keyOn, resultAfterSwitch };
}

test('a hop of a new kind waits at a node that has not heard of the deploy yet', async () => {
  const { cluster, client, keyOn, resultAfterSwitch } = await begin();
  cluster.machine('n1').host.run(newApp, 1);
  expect(await resultAfterSwitch(client.request(Start, { key: keyOn('n1'), to: keyOn('n2') }))).toBe('new');
});

test('a node that returns without the agreed code holds events, and then checks them by the new schemas', async () => {
  const { cluster, client, keyOn, resultAfterSwitch } = await begin();
  const value = { switches: 1, lastVersion: 1, history: [] };
  await cluster.scheduler.settle(client.admin.command({ kind: 'set', key: releasesKey, expected: undefined, value }));
  cluster.machine('n2').kill();
  cluster.machine('n2').start();
  await cluster.healthy();
  expect(await resultAfterSwitch(client.request(Greet, { key: keyOn('n2') }))).toBe('hello');
});

test('a census finds an event between two hops, and not once it has been delivered', async () => {
  const cluster = await SimulatedCluster.of(2, { app: () => newApp, settings: { slots: 8, copies: 1 } });
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const places = await scheduler.settle(Promise.all([...'abcdefghijklmnop'].map((key) => client.where(key))));
  const [key, to] = ['n1', 'n2'].map((id) => places.find(({ owner }) => owner === id)!.key);
  const { census } = cluster.machine('n1').host.incarnation!.engine.calls.admin;
  const search = { searches: [{ of: 'event', name: 'hop' }], slots: [...Array(8).keys()] };
  const found = async () => [...(await scheduler.settle(census(search))).found.values()];
  const target = cluster.machine('n2').host;
  target.run(newApp, -1);
  await scheduler.settle(client.send(Start, { key, to }));
  expect(await found()).toEqual(['events between two hops']);
  target.run(newApp, 0);
  await scheduler.settle(client.settled());
  expect(await found()).toEqual([]);
});
