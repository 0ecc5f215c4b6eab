import { event, unit, window } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { all, day, failure, gate, minute, start } from './rig.ts';

const Pay = event('pay', { key: 'key' }).returns();
/** Its schema names a wrong key to its client, and another to the first slot. The second passes it on to `k`. */
const schemaRuns = new Map();
const wandering = z.looseObject({}).transform((payload) => {
  const runs = schemaRuns.get(payload.cents) ?? 0;
  schemaRuns.set(payload.cents, runs + 1);
  return { ...payload, key: 'abk'[runs % 3] };
});
const Detour = event('detour', { key: 'key', schema: wandering }).returns();
const Order = event('order', { key: 'key' }).returns();
const Ask = event('ask', { key: 'key' }).returns();

/** A till whose provider notes the id of every call, and is down until the test says otherwise. */
async function startTill() {
  schemaRuns.clear();
  const provider = { ids: [], isDown: false, delay: undefined };
  const charge = (_, ctx) => {
    provider.ids.push(ctx.id);
    if (provider.isDown) throw new Error(`down at call ${provider.ids.length}`);
    ctx.reply(++ctx.state);
    return provider.delay;
  };
  const till = unit('till', { state: () => 0, timeoutMs: day })
    .on(Pay, charge)
    .on(Detour, charge)
    .on(Order, ({ to }, ctx) => ctx.emit(Pay, { key: to }))
    .query(Ask, () => {
      if (provider.isDown) throw new Error('down');
      return 'up';
    });
  const app = await start([till], { graceMs: 0 });
  const operator = await app.connect();
  const retry = async () => operator.admin.retryDeadLetter((await app.deadLetters())[0].id);
  return { ...app, provider, operator, retry, charges: (key = 'k') => app.client.get(till, key) };
}

const flows = [
  ['its first hop', Pay, { key: 'k' }, 'not-applied'],
  ['a hop that was passed on', Detour, {}, 'not-applied'],
  ['a later hop in the same slot', Order, { key: 'k', to: 'k' }, 'applied'],
  ['a later hop in another slot', Order, { key: 'shop', to: 'k' }, 'applied'],
];

describe('ctx.id', () => {
  test.each(flows)('of %s is the same on each retry of its dead letter', async (_, type, payload) => {
    const { client, provider, operator, retry } = await startTill();
    provider.isDown = true;
    await failure(client.request(type, payload));
    await retry();
    await failure(operator.settled());
    provider.isDown = false;
    await retry();
    await operator.settled();
    expect(provider.ids).toEqual(Array(3).fill(provider.ids[0]));
  });

  test('is the same for a retry of a call with an idempotency key, and another once that key is used anew', async () => {
    const { client, provider, operator, retry, advance } = await startTill();
    provider.isDown = true;
    await failure(client.request(Pay, { key: 'k' }, { id: 'x' }));
    provider.isDown = false;
    await retry();
    await operator.settled();
    await advance(day);
    await client.request(Pay, { key: 'k' }, { id: 'x' });
    expect(provider.ids.map((id) => id === provider.ids[0])).toEqual([true, true, false]);
    expect(provider.ids[0]).toMatch(/^[\w.-]{1,45}$/);
  });

  test("differs for each unit, event and firing, and is short ASCII whatever the unit's name", async () => {
    const ids = [];
    const note = ({ again }, ctx) => {
      ids.push(ctx.id);
      if (again) ctx.timer('again', 10, Pay, { key: 'other' });
    };
    const names = ['a', `${'ж'.repeat(99)}1`, `${'ж'.repeat(99)}2`];
    const { client, advance } = await start(names.map((name) => unit(name).on(Pay, note)));
    for (const _ of [1, 2]) {
      await client.send(Pay, { key: 'k', again: true });
      await advance(10);
    }
    expect(new Set(ids).size).toBe(2 * (3 + 3 * 3));
    for (const id of ids) expect(id).toMatch(/^[\w.-]{1,45}$/);
  });

  test.each([
    ['gap', { gap: minute }, 3 + 1],
    ['sliding', { size: 2 * minute, slide: minute }, 2 * 3 + 2],
  ])('differs for each call of a %s window, and is the same on a retry', async (_, span, count) => {
    const ids = [];
    let isDown = true;
    const bills = window('bills', { ...span, state: () => 0 })
      .on(Pay, (_, ctx) => void ids.push(ctx.id))
      .close((ctx) => {
        ids.push(ctx.id);
        if (isDown) throw new Error('down');
      });
    const { client, advance, deadLetters } = await start([bills]);
    for (const _ of [1, 2, 3]) await client.send(Pay, { key: 'k' });
    await advance(3 * minute);
    expect([ids.length, new Set(ids).size]).toEqual([count, count]);
    isDown = false;
    for (const { id } of await deadLetters()) await client.admin.retryDeadLetter(id);
    await client.settled();
    expect(ids.length).toBeGreaterThan(count);
    expect(new Set(ids).size).toBe(count);
  });
});

describe('an idempotency key whose call failed', () => {
  test.each(flows)('on %s answers with the outcome of the latest retry', async (_, type, payload, outcome) => {
    const { client, provider, operator, retry, advance, charges } = await startTill();
    const call = () => client.request(type, payload, { id: 'x' });
    provider.isDown = true;
    await failure(call());
    await retry();
    expect((await failure(operator.settled())).message).toContain('down at call 2');
    expect(await failure(call())).toMatchObject({ message: expect.stringContaining('down at call 2'), outcome });

    const { open, opened } = gate();
    Object.assign(provider, { isDown: false, delay: opened });
    await retry();
    const meanwhile = call();
    await advance(1000);
    open();
    expect([await meanwhile, await call(), await charges()]).toEqual([1, 1, 1]);
  });

  test.each(flows)(
    'on %s, and which is used anew a day later, does not hear of the retry',
    async (_, type, payload) => {
      const { client, provider, operator, retry, advance } = await startTill();
      provider.isDown = true;
      await failure(client.request(type, payload, { id: 'x' }));
      await advance(day);
      provider.isDown = false;
      await client.request(type, payload, { id: 'x' });
      provider.isDown = true;
      await retry();
      await failure(operator.settled());
      expect(await all(client.replies(type, payload, { id: 'x' }))).toEqual([1]);
      await client.settled();
    },
  );

  test('is free again if the call was a query, which leaves no dead letter to retry', async () => {
    const { client, provider } = await startTill();
    provider.isDown = true;
    await failure(client.request(Ask, { key: 'k' }, { id: 'x' }));
    provider.isDown = false;
    expect(await client.request(Ask, { key: 'k' }, { id: 'x' })).toBe('up');
  });
});

describe.each([
  ['goes straight to its key', Pay, { key: 'k' }],
  ['takes a detour', Detour, {}],
])('an id that is used again, for an event that %s,', (_, type, base) => {
  const refusal = { code: 'ID_REUSED', outcome: 'not-applied', message: expect.stringContaining('"x"') };
  const of = (cents) => ({ ...base, cents });

  test('is refused with another payload, also while the first call waits in a mailbox', async () => {
    const { client, provider, charges } = await startTill();
    const { open, opened } = gate();
    provider.delay = opened;
    await client.send(type, of(0));
    await client.send(type, of(1), { id: 'x' });
    for (const _ of ['waiting', 'done']) {
      for (const call of ['send', 'request'])
        expect(await failure(client[call](type, of(2), { id: 'x' }))).toMatchObject(refusal);
      open();
      expect(await client.request(type, of(1), { id: 'x' })).toBe(2);
    }
    await client.settled();
    expect(await charges()).toBe(2);
  });

  test('rejects that item of a sendAll, or stops one that has no onReject', async () => {
    const { client, charges } = await startTill();
    await client.sendAll(type, [1, 2, 3].map(of), { id: 'x' });
    const rejected = [];
    await client.sendAll(type, [1, 9, 3, 4].map(of), { id: 'x', onReject: (...it) => rejected.push(it) });
    expect(rejected).toMatchObject([[{ code: 'ID_REUSED' }, 1]]);
    expect((await failure(client.sendAll(type, [1, 9].map(of), { id: 'x' }))).code).toBe('ID_REUSED');
    expect(await charges()).toBe(4);
  });

  test('does not keep a send that nobody awaits from ending well when its client closes', async () => {
    const { client } = await startTill();
    const sent = client.send(type, of(1), { id: 'x' });
    await client.close();
    await expect(sent).resolves.toBeUndefined();
  });
});

describe('the payload of a call with an id', () => {
  test('is compared as it was sent, and not as its schema made it', async () => {
    let made = 0;
    const Stamp = event('stamp', {
      key: 'key',
      schema: z.object({ key: z.string(), at: z.number().default(() => ++made) }),
    });
    const { client } = await start([unit('stamps').on(Stamp, ({ at }, ctx) => ctx.reply(at))]);
    const first = await client.request(Stamp, { key: 'k' }, { id: 'x' });
    expect(await client.request(Stamp, { key: 'k' }, { id: 'x' })).toBe(first);
  });

  test.each([
    [{ a: 1, b: { c: 2, d: 3 } }, { b: { d: 3, c: 2 }, a: 1 }, 1],
    [{ a: 1, b: undefined }, { a: 1 }, 1],
    [new Date(0), '1970-01-01T00:00:00.000Z', 1],
    [new Set([1, 2]), new Set([2, 1]), 1],
    [new Map(Object.entries({ a: 1, b: 2 })), new Map(Object.entries({ b: 2, a: 1 })), 1],
    [{ a: 1, b: 2 }, { a: 2, b: 1 }, 'ID_REUSED'],
    [[1, 2], [2, 1], 'ID_REUSED'],
    [[[1], 2], [[1, 2]], 'ID_REUSED'],
    [['a', 'b'], ['a,b'], 'ID_REUSED'],
    [1, '1', 'ID_REUSED'],
    [1, 1 + Number.EPSILON, 'ID_REUSED'],
    [null, Number.NaN, 'ID_REUSED'],
    [2n ** 70n, 2n ** 70n + 1n, 'ID_REUSED'],
    [Buffer.of(1), Buffer.of(2), 'ID_REUSED'],
    [new Map([['a', 1]]), new Map([['a', 2]]), 'ID_REUSED'],
  ])('%o and then %o gives %s', async (first, second, expected) => {
    const { client } = await startTill();
    const call = (value) => client.request(Pay, { key: 'k', value }, { id: 'x' });
    await call(first);
    expect(await call(second).catch(({ code }) => code)).toBe(expected);
  });
});

test("an item of a sendAll does not meet a call's own id of the same spelling", async () => {
  const { client, charges } = await startTill();
  for (const _ of [1, 2]) {
    await client.sendAll(Pay, [{ key: 'k' }], { id: 'a' });
    await client.send(Pay, { key: 'k' }, { id: 'a/0' });
  }
  expect(await charges()).toBe(2);
});
