import { expect } from 'vitest';
import { lettersOf } from './harness/calls.ts';
import { Load, small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { Add, Crash, CrashLater, Hang, hasty, Overstay } from './programs/app.ts';

/** The event fails, its key moves on, and no other event is lost, doubled or blamed. */
async function survive(cluster, event, flags = []) {
  const nodes = await cluster.found(['a', 'b', 'c'], { ...small, flags: [...small.flags, ...flags] });
  for (const node of nodes) node.isSupervised = true;
  const { client } = cluster;
  const load = await Load.start(cluster);
  await client.request(Add, { key: 'k' });

  const [deadly, behind] = [client.request(event, { key: 'k' }), client.request(Add, { key: 'k' })];
  await Promise.all([
    expect(deadly).rejects.toMatchObject({ code: 'HANDLER_FAILED' }),
    expect(behind).resolves.toBe(2),
  ]);
  await cluster.healthy();
  await load.finish();
  expect(await lettersOf(client)).toMatchObject([{ event: event.name, key: 'k', code: 'HANDLER_FAILED' }]);
  const deaths = nodes.flatMap(({ ownEndings }) => ownEndings);
  expect(new Set(deaths)).toEqual(new Set(['SIGKILL']));
  return deaths.length;
}

test.concurrent('an event that kills its node ends as a dead letter', async ({ cluster }) => {
  expect(await survive(cluster, Crash)).toBeLessThanOrEqual(3);
});

test.concurrent('an event whose async handler kills its node ends as a dead letter', async ({ cluster }) => {
  await survive(cluster, CrashLater);
});

test.concurrent('an event that hangs its node costs one restart; an async handler that never returns times out, and its late writes count for nothing', async ({
  cluster,
}) => {
  expect(await survive(cluster, Hang, ['--stuck-ms', 3000])).toBe(1);
  expect(cluster.nodes.map(({ log }) => log).join()).toContain('stuck for 3 s');

  await expect(cluster.client.request(Overstay, { key: 'k' })).rejects.toMatchObject({ code: 'HANDLER_FAILED' });
  expect(await cluster.client.request(Add, { key: 'k' })).toBe(3);
  expect(await cluster.client.get(hasty, 'k')).toBeUndefined();
});
