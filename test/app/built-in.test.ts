import fc from 'fast-check';
import { counter, dedupe, event, rateLimiter, topK } from 'slotmesh';
import { expect, test } from 'vitest';
import { failure, start } from './rig.ts';

const Hit = event('hit', { key: 'key' });
const Passed = event('passed', { key: () => 'all' });
const passed = counter('passed', Passed);

test('a counter counts or sums, and refuses what is not a number', async () => {
  const [hits, bytes] = [counter('hits', Hit), counter('bytes', Hit, { by: 'bytes' })];
  const { client } = await start([hits, bytes]);
  for (const size of [5, '6', 7]) await client.send(Hit, { key: 'a', bytes: size });
  expect((await failure(client.settled())).message).toContain('by "bytes" must be a finite number, found "6"');
  expect([await client.get(hits, 'a'), await client.get(bytes, 'a')]).toEqual([{ count: 2 }, { count: 12 }]);
});

test("top-k equals a sort of every item's highest score", async () => {
  const best = topK('best', Hit, { k: 3, item: 'item', score: ({ score }) => score });
  const { client } = await start([best]);
  let key = 0;
  const scores = fc.array(fc.record({ item: fc.constantFrom(...'abcdefg'), score: fc.nat(9) }), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(scores, async (sent) => {
      key++;
      await client.sendAll(
        Hit,
        sent.map((one) => ({ ...one, key })),
      );
      const sorted = sent.toSorted((a, b) => b.score - a.score || a.item.localeCompare(b.item));
      const top = sorted.filter(({ item }, index) => sorted.findIndex((it) => it.item === item) === index).slice(0, 3);
      expect(await client.get(best, key)).toEqual({ top });
    }),
    { seed: 1 },
  );
});

test('a rate limiter allows a burst, refills evenly, and says when to come back', async () => {
  const quota = rateLimiter('quota', Hit, { limit: 3, perMs: 1000, cost: ({ cost = 1 }) => cost, to: Passed });
  const { client, advance } = await start([quota, passed]);
  const ask = (cost) => client.request(Hit, { key: 'a', cost });
  expect(await ask(2)).toEqual({ allowed: true, remaining: 1, retryAfterMs: 0 });
  expect(await ask()).toEqual({ allowed: true, remaining: 0, retryAfterMs: 0 });
  expect(await ask()).toEqual({ allowed: false, remaining: 0, retryAfterMs: 334 });
  await advance(333);
  expect(await ask()).toMatchObject({ allowed: false, retryAfterMs: 1 });
  await advance(1);
  expect(await ask()).toMatchObject({ allowed: true });
  expect(await ask(4)).toEqual({ allowed: false, remaining: 0, retryAfterMs: Number.POSITIVE_INFINITY });
  expect((await failure(ask(-1))).message).toContain('0 or more');
  await advance(1000);
  expect([await client.get(quota, 'a'), await client.get(passed, 'all')]).toEqual([undefined, { count: 3 }]);
  expect(() => rateLimiter('quota', Hit, { limit: 3 })).toThrow('perMs must be');
});

test('de-duplication passes a key once within its time, which repeats do not lengthen', async () => {
  const { client, advance } = await start([dedupe('once', Hit, { to: Passed, withinMs: 1000 }), passed]);
  const counts = [];
  for (const [key, thenMs] of [
    ['a', 0],
    ['b', 999],
    ['a', 1],
    ['a', 0],
  ]) {
    await client.send(Hit, { key });
    await advance(thenMs);
    counts.push((await client.get(passed, 'all')).count);
  }
  expect(counts).toEqual([1, 2, 2, 3]);
});
