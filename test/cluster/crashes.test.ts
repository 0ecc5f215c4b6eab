import { expect } from 'vitest';
import { app, Load, small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { until } from './harness/until.ts';
import { Add, Arm, alarm } from './programs/app.ts';

const rung = (cluster, key) => until(`${key} to ring`, () => cluster.client.get(alarm, key));

test.concurrent('no call fails when any one of three nodes is killed, the keeper first', async ({ cluster }) => {
  const nodes = await cluster.found(['a', 'b', 'c'], { app });
  const load = await Load.start(cluster);
  for (const node of new Set([await cluster.keeper(), ...nodes])) {
    const key = await cluster.keyOn(node, `before-${node.id}`);
    await cluster.client.request(Add, { key });
    await node.kill();
    expect(await cluster.client.request(Add, { key })).toBe(2);
    await load.progress();
    node.start();
    await cluster.healthy();
  }
  await load.finish();
});

test.concurrent('an owner that is frozen past its lease commits nothing, fires no timer, and rejoins; so does one that restarts at once on its address', async ({
  cluster,
}) => {
  const nodes = await cluster.found(['a', 'b', 'c'], small);
  const load = await Load.start(cluster);
  const keeper = await cluster.keeper();
  for (const node of [nodes.find((node) => node !== keeper), keeper]) {
    const lives = await cluster.incarnations();
    const key = await cluster.keyOn(node, `frozen-${node.id}`);
    await cluster.client.send(Arm, { key, delayMs: 700 });
    node.freeze();
    // This one waits in the frozen node's socket, and is sent to the new owner too.
    expect(await cluster.client.request(Add, { key })).toBe(1);
    await rung(cluster, key);
    await load.progress();
    node.thaw();
    await cluster.healthy();
    expect((await cluster.incarnations())[node.id]).not.toBe(lives[node.id]);
    expect(await cluster.client.request(Add, { key })).toBe(2);
    expect(await rung(cluster, key)).toEqual({ rings: 1, misfires: 0 });
  }

  const lives = await cluster.incarnations();
  await nodes[0].kill();
  nodes[0].start();
  await until('its new life', async () => (await cluster.incarnations()).a !== lives.a);
  await cluster.healthy();
  await load.finish();
  expect(nodes.flatMap(({ ownEndings }) => ownEndings)).toEqual([]);
});

test.concurrent('when every node is killed at once they return unaided, say whom they wait for, and have lost nothing, timers included', async ({
  cluster,
}) => {
  const [a, b, c] = await cluster.found(['a', 'b', 'c'], small);
  const load = await Load.start(cluster);
  await cluster.client.send(Arm, { key: 'overdue', delayMs: 500 });
  await Promise.all([a.kill(), b.kill(), c.kill()]);

  a.start();
  await a.says(/waiting for .*(\bb\b.*\bc\b|\bc\b.*\bb\b)/);
  b.start();
  c.start();
  await cluster.healthy();
  await load.finish();
  expect(await rung(cluster, 'overdue')).toEqual({ rings: 1, misfires: 0 });
});
