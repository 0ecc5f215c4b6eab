import { expect } from 'vitest';
import { small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { Add } from './programs/app.ts';

test('a node of another cluster, with a duplicate id or with other settings is refused with the reason, and changes nothing', async ({
  cluster,
}) => {
  const [stranger] = await cluster.found(['stranger'], small);
  await stranger.terminate();
  const [a] = await cluster.found(['a'], small);
  await cluster.client.request(Add, { key: 'k' });
  const before = await cluster.client.admin.topology();

  const twin = await cluster.join('a');
  const odd = await cluster.join('odd', { flags: ['--slots', 128, '--join', a.address] });
  stranger.start('--join', a.address);
  expect(await Promise.all([twin.ended, odd.ended, stranger.ended])).toEqual([1, 1, 1]);
  expect(twin.log).toContain(`is running at ${a.address}; choose another --id`);
  expect(odd.log).toContain('was given --slots 128, but the cluster has 64');
  expect(stranger.log).toMatch(new RegExp(`belongs to cluster \\w+, but .* cluster ${before.cluster}`));

  expect(await cluster.client.admin.topology()).toEqual(before);
  expect(await cluster.client.request(Add, { key: 'k' })).toBe(2);
});
