import { join } from 'node:path';
import { connect } from 'slotmesh';
import { expect } from 'vitest';
import { derive, formatToken, makeToken } from '../../src/wire/token.ts';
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

test('a restore voids the tokens made before it, unless it is told to keep those that the snapshot had not revoked', async ({
  cluster,
}) => {
  const make = async (name) => (await cluster.command('token', '--name', name)).stdout.trim();
  const file = join(cluster.folder, 'snapshot');
  let [node] = await cluster.found(['old'], small);
  const renew = async (id) => {
    await node.kill();
    [node] = await cluster.found([id], small);
  };
  const works = (token) =>
    connect(node.address, { token }).then(
      (client) => client.close().then(() => true),
      (error) => error.code !== 'UNAUTHORIZED' && Promise.reject(error),
    );
  const working = async () => {
    const outcomes = await Promise.all(Object.values(tokens).map(works));
    return Object.keys(tokens).filter((_, at) => outcomes[at]);
  };
  const [leaked, shop] = await Promise.all([make('leaked'), make('shop')]);
  const ofFirstRelease = formatToken(derive(cluster.secret, 'token', 'f'.repeat(16)));
  const tokens: Record<string, string> = { leaked, shop, unlisted: makeToken(cluster.secret), ofFirstRelease };
  await cluster.command('token', '--revoke', 'leaked');
  await cluster.command('snapshot', file);

  await renew('keeping');
  const kept = await cluster.command('restore', file, '--keep-tokens');
  expect(kept.stderr).toMatch(/revoked after the snapshot.*token --revoke/);
  expect(await working()).toEqual(['shop', 'unlisted', 'ofFirstRelease']);

  await renew('voiding');
  tokens.listedHere = await make('here');
  expect((await cluster.command('restore', file)).stderr).toMatch(/tokens are void here.*lists shop/);
  tokens.later = makeToken(cluster.secret);
  expect(await working()).toEqual(['listedHere', 'later']);

  await cluster.command('snapshot', file);
  await renew('keeping-again');
  await cluster.command('restore', file, '--keep-tokens');
  expect(await working(), 'a void token works again').toEqual(['listedHere', 'later']);
});
