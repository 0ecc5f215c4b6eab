import { join } from 'node:path';
import { connect } from 'slotmesh';
import { expect } from 'vitest';
import { statesOf } from './harness/books.ts';
import { Load, small } from './harness/load.ts';
import { test } from './harness/test.ts';
import { until } from './harness/until.ts';
import { account, echoes, steps } from './programs/app.ts';

test('a snapshot taken under load, with transfers between their hops, restores onto a cluster of another size', async ({
  cluster,
  other,
}) => {
  await Promise.all([cluster.found(['a', 'b', 'c'], small), other.found(['x', 'y'], small)]);
  const load = await Load.start(cluster, { restMs: 0 });
  const stepsBefore = new Map(load.books.steps);
  await load.progress();

  const holdsCredit = ({ undelivered = [] }) =>
    undelivered.some(([, , , pending]) => Buffer.from(pending).includes('credit'));
  const parts = await until('a cut that catches a transfer halfway', async () => {
    const parts = [];
    for await (const part of cluster.client.admin.snapshot()) parts.push(part);
    return parts.some(holdsCredit) && parts;
  });
  await load.finish();

  await other.client.admin.restore(ReadableStream.from(parts));
  await other.status('the events in flight to run', ({ backlog, timers }) => backlog === 0 && timers === 0);
  await until(
    'the books to balance',
    async () => {
      const accounts = await statesOf(other.client, account);
      for (const [name, { balance, paid }] of accounts) {
        const received = [...accounts.values()].reduce((sum, payer) => sum + (payer.paid.get(name) ?? 0), 0);
        expect(balance).toBe([...paid.values()].reduce((left, amount) => left - amount, received));
      }
      const [stepped, echoed] = [await statesOf(other.client, steps), await statesOf(other.client, echoes)];
      for (const [key, count] of stepsBefore) expect(stepped.get(key).numbers.length).toBeGreaterThanOrEqual(count);
      for (const [key, { numbers }] of stepped) {
        expect(numbers).toEqual([...numbers.keys()]);
        expect(echoed.get(`echo of ${key}`)).toEqual({ numbers });
      }
      return accounts.size > 0;
    },
    10_000,
  );
});

test('a restored cluster refuses the tokens that were revoked, lists the others, and says what it cannot know', async ({
  cluster,
}) => {
  const [old] = await cluster.found(['old'], small);
  const make = async (name) => (await cluster.command('token', '--name', name)).stdout.trim();
  const [leaked, shop] = await Promise.all([make('leaked'), make('shop')]);
  await cluster.command('token', '--revoke', 'leaked');
  const file = join(cluster.folder, 'snapshot');
  await cluster.command('snapshot', file);
  await old.kill();

  const [node] = await cluster.found(['new'], small);
  expect((await cluster.command('restore', file)).stderr).toMatch(/revoked after the snapshot.*token --revoke/);
  const outcomeWith = (token) =>
    connect(node.address, { token }).then(
      (client) => client.close().then(() => 'works'),
      ({ code }) => code,
    );
  expect(await outcomeWith(leaked), 'a revoked token works again').toBe('UNAUTHORIZED');
  expect(await outcomeWith(shop)).toBe('works');
  await cluster.command('token', '--revoke', 'shop');
  expect(await outcomeWith(shop)).toBe('UNAUTHORIZED');
});
