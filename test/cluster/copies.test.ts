import { expect } from 'vitest';
import { Load, small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { Add, counter } from './programs/app.ts';

test.concurrent('with --min-copies 2 a slot that has one copy pauses, and goes on when it has two again', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a', 'b', 'c'], { ...small, flags: [...small.flags, '--min-copies', 2] });
  const load = await Load.start(cluster);
  const key = await cluster.keyOn(a, 'thin');
  await cluster.client.request(Add, { key });

  await a.kill();
  await cluster.status('the pause to show', ({ notes }) => /fewer than 2 copies/.test(notes.join()));
  // Longer than the quiet period, after which one copy would do by default.
  const paused = cluster.client.request(Add, { key }, { timeoutMs: 2000, id: 'second' });
  await expect(paused).rejects.toMatchObject({ code: 'TIMEOUT' });

  a.start();
  expect(await cluster.client.request(Add, { key }, { id: 'second' })).toBe(2);
  await cluster.healthy();
  await load.finish();
});

test.concurrent('slots whose last copy is away wait for it, and restart empty only on leave --force --accept-loss', async ({
  cluster,
}) => {
  const [a, , c] = await cluster.found(['a', 'b', 'c'], { ...small, flags: [...small.flags, '--copies', 1] });
  const { client } = cluster;
  const [kept, lost] = [await cluster.keyOn(a, 'kept'), await cluster.keyOn(c, 'lost')];
  for (const key of [kept, lost]) await client.request(Add, { key });

  await c.kill();
  await cluster.status('the wait to show', ({ notes }) => /slots are waiting for c/.test(notes.join()));
  expect(await client.request(Add, { key: kept })).toBe(2);
  const refused = await cluster.command('leave', 'c', '--force');
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('--accept-loss') });
  await expect(client.get(counter, lost, { timeoutMs: 1500 })).rejects.toMatchObject({ code: 'TIMEOUT' });

  const accepted = await cluster.command('leave', 'c', '--force', '--accept-loss');
  expect(accepted).toMatchObject({ status: 0, stderr: expect.stringContaining('their keys start empty') });
  expect(JSON.parse(accepted.stdout).empty).toContain((await client.where(lost)).slot);
  expect(await client.request(Add, { key: lost })).toBe(1);
  expect(await client.request(Add, { key: kept })).toBe(3);
});
