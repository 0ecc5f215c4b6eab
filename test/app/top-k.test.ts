import fc from 'fast-check';
import { defineApp, event, topK } from 'slotmesh';
import { expect, test } from 'vitest';
import { all, failure, start } from './rig.ts';

const Rated = event('rated', { key: 'key' });
const boardOf = (options) => topK('board', Rated, { k: 3, item: 'item', score: 'score', ...options });
const appOf = (options) => defineApp({ units: [boardOf(options)] });

const anyItem = fc.constantFrom(...'abcdefghijklmnop');
const anyChange = fc.oneof(
  { weight: 3, arbitrary: fc.record({ item: anyItem, score: fc.integer({ min: -5, max: 9 }) }) },
  { weight: 1, arbitrary: fc.record({ item: anyItem, gone: fc.constant(true) }) },
);
const anyRounds = fc.array(
  fc.tuple(fc.integer({ min: 1, max: 16 }), fc.array(anyChange, { minLength: 1, size: 'medium', maxLength: 40 })),
  {
    minLength: 1,
    maxLength: 5,
  },
);

test.each(['latest', 'highest'])(
  'top-k equals a sort of the %s scores, through removals and changes of k',
  async (keep) => {
    const { client, deploy } = await start([]);
    let key = 0;
    const holds = async (rounds) => {
      key++;
      const scores = new Map();
      for (const [k, changes] of rounds) {
        await deploy(appOf({ k, keep, remove: 'gone' }));
        await client.sendAll(
          Rated,
          changes.map((change) => ({ ...change, key })),
        );
        for (const { item, score, gone } of changes) {
          if (gone) scores.delete(item);
          else scores.set(item, keep === 'latest' ? score : Math.max(score, scores.get(item) ?? score));
        }
        const ranked = [...scores].map(([item, score]) => ({ item, score }));
        ranked.sort((a, b) => b.score - a.score || a.item.localeCompare(b.item));
        expect(await client.get('board', key)).toEqual({ top: ranked.slice(0, k) });
      }
    };
    await fc.assert(fc.asyncProperty(anyRounds, holds), { seed: 1, numRuns: 50 });
  },
);

test('a board keeps its top when its options change, and a score that went stale meanwhile never returns', async () => {
  const { client, deploy } = await start([boardOf({ k: 2 })]);
  const rate = async (item, score) => {
    await client.send(Rated, { key: 'k', item, score });
    return (await client.get('board', 'k')).top.map((ranked) => `${ranked.item}${ranked.score}`).join();
  };
  await rate('a', 9);
  await rate('b', 8);
  await deploy(appOf({ k: 2, keep: 'latest' }));
  await rate('c', 5);
  expect(await rate('a', 1)).toBe('b8,c5');
  expect(await all(client.scan('board'))).toEqual([{ key: 'k', state: { top: expect.any(Array) } }]);
  await deploy(appOf({ k: 2 }));
  expect(await rate('a', 7)).toBe('b8,a7');
  await deploy(appOf({ k: 3, keep: 'latest' }));
  expect(await rate('b', 2)).toBe('a7,b2');
});

test('top-k refuses an unknown keep, and a remove that is not a boolean', async () => {
  expect(() => boardOf({ keep: 'last' })).toThrow('"highest" or "latest"');
  const { client } = await start([boardOf({ remove: 'gone' })]);
  await client.send(Rated, { key: 'k', item: 'a', score: 1 });
  await client.send(Rated, { key: 'k', item: 'a', score: 2, gone: 'false' });
  expect((await failure(client.settled())).message).toContain('remove must be true, false or absent');
  expect(await client.get('board', 'k')).toEqual({ top: [{ item: 'a', score: 1 }] });
});
