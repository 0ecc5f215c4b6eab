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
    undelivered.some(([, , , parcel]) => Buffer.from(parcel).includes('credit'));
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
