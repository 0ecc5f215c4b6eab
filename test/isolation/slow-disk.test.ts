// A slow disk slows only the keys that have a copy on it.
import { type Client, defineApp, event, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { keepCalling, placesOf } from './rig.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const Pass = event<{ key: string; to: string }>('pass', { key: 'key' }).returns<number>();
const counter = unit('counter', { state: () => ({ n: 0 }) })
  .on(Add, (_, ctx) => ctx.reply(++ctx.state.n))
  .on(Pass, ({ to }, ctx) => {
    ctx.state.n++;
    ctx.emit(Add, { key: to });
  });

/** Until an owner has seen that a backup is slow, all its keys wait for that backup. */
const noticeMs = 1500;

/** Five nodes. One client keeps requests and flows in flight for the keys that have a copy on the slow one. */
async function withSlowDisk(syncMs: number) {
  const cluster = new SimulatedCluster(1, { app: () => defineApp({ units: [counter] }), settings: { slots: 20 } });
  cluster.sizes = {};
  await cluster.found(5);
  const client = await cluster.connect();
  const slow = cluster.machines.find(({ id }) => id !== cluster.latest!.keeper)!;
  const places = await placesOf(cluster, client, 'key');
  const keysWhere = (holds: (place: (typeof places)[number]) => boolean) => places.filter(holds).map(({ key }) => key);
  const owned = keysWhere(({ owner }) => owner === slow.id);
  const backedUp = keysWhere(({ backups }) => backups.includes(slow.id));
  const slowKeys = [...owned, ...backedUp];
  const fastKeys = keysWhere(({ key }) => !slowKeys.includes(key));
  await cluster.scheduler.settle(Promise.all(places.map(({ key }) => client.request(Add, { key }))));
  slow.disk.syncMs = syncMs;

  const loadSlowKeys = () =>
    keepCalling(cluster, [...slowKeys.entries()], 100, ([index, key]) =>
      Promise.all([
        client.request(Add, { key }),
        client.request(Pass, { key: fastKeys[index % fastKeys.length]!, to: key }),
      ]),
    );
  return { cluster, client, scheduler: cluster.scheduler, slow, backedUp, fastKeys, loadSlowKeys };
}

test.each<[string, (client: Client, key: string, other: string) => Promise<unknown>]>([
  ['a request', (client, key) => client.request(Add, { key })],
  ['a get', (client, key) => client.get(counter, key)],
  ['a flow of two hops', (client, key, to) => client.request(Pass, { key, to })],
])('beside syncs of 300 ms, %s for keys with no copy on that disk takes under 50 ms', async (_, call) => {
  const { cluster, client, scheduler, fastKeys, loadSlowKeys } = await withSlowDisk(300);
  const stopLoad = loadSlowKeys();
  await scheduler.run(noticeMs);
  // In the same turns as the slow keys' calls, so that they would share frames and batches.
  const stopCalls = keepCalling(cluster, [...fastKeys.entries()], 100, ([index, key]) =>
    call(client, key, fastKeys.at(index - 1)!),
  );
  await scheduler.run(1500);
  expect(await stopCalls(), 'the longest wait').toBeLessThan(50);
  expect(await stopLoad(), 'the longest wait of the slow keys').toBeGreaterThan(200);
});

test('gets for keys with no copy on a slow disk do not wait for the gets that were made with them', async () => {
  const { cluster, client, scheduler, backedUp, fastKeys, loadSlowKeys } = await withSlowDisk(300);
  const stopLoad = loadSlowKeys();
  await scheduler.run(noticeMs);
  let longestMs = 0;
  const stopGets = keepCalling(cluster, [...backedUp, ...fastKeys], 100, async (key) => {
    const startMs = scheduler.nowMs;
    await client.get(counter, key);
    if (fastKeys.includes(key)) longestMs = Math.max(longestMs, scheduler.nowMs - startMs);
  });
  await scheduler.run(1000);
  await stopGets();
  await stopLoad();
  expect(longestMs, 'the longest wait').toBeLessThan(50);
});

test.each([
  ['slow', 300, 150],
  ['hung', 1e9, 1000],
])("a timeout for a key whose backup's disk is %s names the backup", async (how, syncMs, timeoutMs) => {
  const { cluster, client, scheduler, slow, backedUp, loadSlowKeys } = await withSlowDisk(syncMs);
  if (how === 'slow') {
    loadSlowKeys();
    await scheduler.run(2000);
  }
  const errors: Error[] = [];
  const stop = keepCalling(cluster, backedUp, 100, (key) =>
    client.request(Add, { key }, { timeoutMs }).catch((error) => errors.push(error)),
  );
  await scheduler.run(500);
  await stop();
  expect(errors).not.toEqual([]);
  for (const error of errors)
    expect(error).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining(slow.id) });
});
