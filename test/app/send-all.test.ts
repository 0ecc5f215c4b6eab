import { event, SlotmeshError, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { failure, gate, start } from './rig.ts';

const schema = z.object({ key: z.string(), n: z.number() });
const Put = event('put', { key: 'key', schema });
const journal = unit('journal', { state: () => [] }).on(Put, ({ n }, ctx) => void ctx.state.push(n));
const items = (...numbers) => numbers.map((n) => ({ key: 'k', n }));

describe('a sendAll that ends early tells of the whole call', () => {
  test.each(['imported', 'named'])('with an %s event, nothing after an invalid item is sent', async (way) => {
    const { client } = await start([journal]);
    const error = await failure(client.sendAll(way === 'named' ? await client.event('put') : Put, items(0, 'x', 2)));
    expect(error).toMatchObject({ code: 'INVALID_EVENT', outcome: 'unknown' });
    expect(error.message).toMatch(/^item 1: .*committed: 1 of 3/);
    expect(error.items).toEqual({ read: 3, committed: 1, notApplied: [1, 2], unknown: [] });
    expect(await client.get(journal, 'k')).toEqual([0]);
  });

  test('items that had left before a node refused one are counted as committed', async () => {
    const Keyless = event('keyless', { schema });
    const seen = [];
    const { client } = await start([unit('sink').on(Keyless, ({ n }) => void seen.push(n))]);
    expect(await failure(client.sendAll(Keyless, items(0, 'x', 2)))).toMatchObject({
      outcome: 'unknown',
      items: { read: 3, committed: 2, notApplied: [1], unknown: [] },
    });
    expect(seen.sort()).toEqual([0, 2]);
  });

  test('it is not-applied if no item was', async () => {
    const { client } = await start([journal]);
    expect(await failure(client.sendAll(Put, items('x', 1)))).toMatchObject({ outcome: 'not-applied' });
    expect(await client.get(journal, 'k')).toBeUndefined();
  });

  test("the source's or onReject's error does not speak for the items before it", async () => {
    const { client } = await start([journal]);
    function* torn(error) {
      yield* items(0);
      throw error;
    }
    const partly = { outcome: 'unknown', items: { committed: 1 } };
    expect(await failure(client.sendAll(Put, torn(new SlotmeshError('BAD_INPUT', 'torn'))))).toMatchObject(partly);
    const onReject = (error) => {
      throw error;
    };
    expect(await failure(client.sendAll(Put, items(0, 'x'), { onReject }))).toMatchObject(partly);
    const own = new RangeError('torn');
    await expect(client.sendAll(Put, torn(own))).rejects.toBe(own);
    expect(own).toMatchObject({ items: { read: 1, committed: 1 } });
  });

  test('an abort ends it while its source is silent', async () => {
    const { client, advance } = await start([journal]);
    const stop = new AbortController();
    async function* silent() {
      yield* items(0);
      await gate().opened;
    }
    const ending = failure(client.sendAll(Put, silent(), { signal: stop.signal }));
    await advance(0);
    stop.abort();
    expect(await ending).toMatchObject({ code: 'ABORTED', outcome: 'unknown', items: { committed: 1 } });
  });

  test('a timeout names the items that are in doubt', async () => {
    const Stuck = event('stuck', { schema: schema.refine(() => gate().opened) });
    const { client, advance } = await start([unit('sink').on(Stuck, () => {})]);
    const ending = failure(client.sendAll(Stuck, items(0, 1), { timeoutMs: 100 }));
    await advance(200);
    expect(await ending).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown', items: { unknown: [0, 1] } });
  });
});

test('settled does not call several failures not-applied if the first hop of one was', async () => {
  const [First, Second] = [event('first', { key: 'key' }), event('second', { key: 'key' })];
  const broken = unit('broken')
    .on(First, ({ key, n }, ctx) => (n === 0 ? JSON.parse('{') : ctx.emit(Second, { key })))
    .on(Second, () => JSON.parse('{'));
  const { client } = await start([broken]);
  for (const item of items(0, 1)) await client.send(First, item);
  expect(await failure(client.settled())).toMatchObject({ code: 'HANDLER_FAILED', outcome: 'unknown' });
});
