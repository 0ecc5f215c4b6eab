import { expect } from 'vitest';
import { putBlobs } from './harness/calls.ts';
import { app, Load, small } from './harness/load.ts';
import { mappedPort } from './harness/mapped-port.ts';
import { test } from './harness/test.ts';

const slotsOf = ({ nodes }) => Object.fromEntries(nodes.map(({ id, slots }) => [id, slots]));

test.concurrent('events and timers that meet a moving slot take effect once and in order, through a join, a capacity change and a leave', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a', 'b', 'c'], { app });
  const load = await Load.start(cluster);

  await cluster.join('d');
  expect(slotsOf(await cluster.healthy())).toEqual({ a: 1024, b: 1024, c: 1024, d: 1024 });
  await load.progress();

  await cluster.client.admin.command({ kind: 'capacity', node: 'd', capacity: 5 });
  await cluster.status('d to take more', ({ healthy, nodes }) => healthy && slotsOf({ nodes }).d === 2560);
  await load.progress();

  await cluster.client.admin.command({ kind: 'leave', node: 'a' });
  expect(await a.ended).toBe(0);
  expect(Object.keys(slotsOf(await cluster.healthy()))).toEqual(['b', 'c', 'd']);
  await load.finish();
});

test.concurrent('no call fails while all nodes are restarted in turn, and SIGTERM exits 0 even when all stop at once', async ({
  cluster,
}) => {
  const nodes = await cluster.found(['a', 'b', 'c'], small);
  const load = await Load.start(cluster);
  for (const node of nodes) {
    expect(await node.terminate()).toBe(0);
    await load.progress();
    node.start();
    await cluster.healthy();
  }

  expect(await Promise.all(nodes.map((node) => node.terminate()))).toEqual([0, 0, 0]);
  for (const node of nodes) node.start();
  await cluster.healthy();
  await load.finish();
});

test.concurrent('a node that dies halfway through receiving slots costs nothing, and the move is dropped without it', async ({
  cluster,
}) => {
  await cluster.found(['a', 'b', 'c'], small);
  const checkBlobs = await putBlobs(cluster.client, 200, 100_000);
  const load = await Load.start(cluster);

  // Its share of the copies is about 10 MB.
  const door = await mappedPort(cluster, (bytes) => void (bytes > 2_000_000 && receiver.kill()));
  const receiver = await cluster.join('d', door);
  expect(await receiver.ended).toBe('SIGKILL');
  expect(receiver.ownEndings).toEqual([]);
  await load.progress();
  await checkBlobs();

  expect(slotsOf(await cluster.healthy()).d).toBe(0);
  await load.finish();
  await checkBlobs();
});
