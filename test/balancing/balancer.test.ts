import { expect, test } from 'vitest';
import { Keys } from './keys.ts';
import { SkewedCluster } from './skewed-cluster.ts';

const small = { slots: 256, durability: 'memory' } as const;
const zipf = new Keys(1000, 1.2);
const even = new Keys(100_000, 0);

test('with Zipf(1.0) keys on 8 equal nodes the busiest comes within 1.05 times the best possible in 60 s', async () => {
  const skewed = await SkewedCluster.of(8, { durability: 'memory' });
  const keys = new Keys(100_000, 1);
  const counts = () => skewed.cluster.latest!.plan.rows.map(({ slots }) => slots.length);
  skewed.costMs = () => 0.5;
  expect(skewed.excess(keys)).toBeGreaterThan(1.3);
  await skewed.send(keys, 4000, 60);
  expect(skewed.excess(keys)).toBeLessThan(1.05);
  expect(counts()).toEqual(Array(8).fill(512));
  expect(skewed.handled).toBe(skewed.sent);
});

test('swaps are limited by the round, come to rest, and move no slot twice, even if the load shifts', async () => {
  const skewed = await SkewedCluster.of(4, { slots: 256 });
  skewed.costMs = () => 4;
  await skewed.send(zipf, 300, 19);
  expect(skewed.moves.size).toBe(16);
  await skewed.send(zipf, 300, 50);
  const settled = skewed.moves.size;
  await skewed.send(zipf, 300, 60);
  expect(skewed.moves.size).toBe(settled);
  const shifted = new Keys(1000, 1.2, 'other');
  const before = skewed.excess(shifted);
  await skewed.send(shifted, 300, 60);
  expect(skewed.excess(shifted)).toBeLessThan(before);
  expect(Math.max(...skewed.moves.values())).toBe(1);
});

test('work is time: keys that are slow, and no more frequent than others, are spread out', async () => {
  const skewed = await SkewedCluster.of(4, small);
  const { cluster, client } = skewed;
  const names = Array.from({ length: 200 }, (_, at) => `key-${at}`);
  const owners = (keys) => cluster.scheduler.settle(Promise.all(keys.map((key) => client.where(key))));
  const slow = (await owners(names)).filter(({ owner }) => owner === 'n2').map(({ key }) => key);
  skewed.costMs = (key) => (slow.includes(key) ? 10 : 0.1);
  await skewed.send(new Keys(200, 0), 300, 60);
  expect((await owners(slow)).filter(({ owner }) => owner === 'n2').length).toBeLessThan(slow.length / 2);
});

test.each<[string, (skewed: SkewedCluster) => Promise<void>]>([
  ['even load', (skewed) => skewed.send(even, 400, 60)],
  ['skewed but light load', (skewed) => skewed.send(zipf, 40, 60)],
  [
    'the noise of a few slow events',
    (skewed) => {
      skewed.costMs = () => 150;
      return skewed.send(even, 8, 300);
    },
  ],
  [
    'even load with a slow machine, which no swap would help',
    (skewed) => {
      skewed.costMs = (_, node) => (node === 'n2' ? 6 : 2);
      return skewed.send(even, 400, 60);
    },
  ],
  [
    'short bursts of skewed load',
    async (skewed) => {
      for (let burst = 0; burst < 4; burst++) {
        await skewed.send(zipf, 300, 8);
        await skewed.send(zipf, 0, 7);
      }
    },
  ],
  [
    'skewed load while one node has balancing off',
    async (skewed) => {
      skewed.cluster.add({ capacity: 0, balance: false });
      await skewed.cluster.healthy();
      await skewed.send(zipf, 300, 30);
    },
  ],
])('nothing moves under %s', async (_, load) => {
  const skewed = await SkewedCluster.of(4, small);
  skewed.costMs = () => 4;
  await load(skewed);
  expect(skewed.moves.size).toBe(0);
});

test('nothing is swapped until the cluster is healthy', async () => {
  const skewed = await SkewedCluster.of(4, small);
  const { cluster } = skewed;
  skewed.costMs = () => 4;
  await skewed.send(zipf, 300, 11);
  cluster.machines.find(({ id }) => id !== cluster.latest!.keeper)!.kill();
  await skewed.send(zipf, 300, 9);
  expect(cluster.latest!.commands).toEqual([]);
  await skewed.send(zipf, 300, 30);
  expect(cluster.latest!.commands).not.toEqual([]);
});

test("status gives each node's work and the hottest keys, and names a key that is too hot for one node", async () => {
  const skewed = await SkewedCluster.of(4, small);
  const status = () => skewed.cluster.scheduler.settle(skewed.client.status());
  await skewed.send(new Keys(100, 2), 1000, 5);
  const { nodes, hotKeys, notes } = await status();
  expect(nodes.reduce((sum, node) => sum + node.eventsPerSecond!, 0) / 1000).toBeCloseTo(1, 0);
  expect(hotKeys.slice(0, 2)).toMatchObject([
    { key: 'key-0', tooHot: true, busy: expect.closeTo(0.61, 1) },
    { key: 'key-1', tooHot: false, busy: expect.closeTo(0.15, 1) },
  ]);
  expect(notes).toEqual([expect.stringContaining('the key "key-0" is too hot for one node')]);

  await skewed.send(even, 0, 5);
  expect(await status()).toMatchObject({ hotKeys: [], notes: [], nodes: Array(4).fill({ busy: 0 }) });
});
