import { defineApp, event, limits, topic, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { all, failure, gate, start } from './rig.ts';

const Put = event('put', { key: 'key' });
const journalOf = (type) =>
  unit('journal', { state: () => [] }).on(type, (payload, ctx) => {
    ctx.state.push(payload);
    ctx.reply(ctx.key);
  });

describe('keys', () => {
  test("a key is a field or a function, and 42 is the key '42'", async () => {
    const Computed = event('computed', { key: ({ half }) => 2 * half });
    const journal = journalOf(Put).on(Computed, (payload, ctx) => void ctx.state.push(payload));
    const { client } = await start([journal]);
    expect(await client.request(Put, { key: 42 })).toBe('42');
    await client.send(Put, { key: '42' });
    await client.send(Computed, { half: 21 });
    expect(await client.get(journal, 42)).toEqual([{ key: 42 }, { key: '42' }, { half: 21 }]);
  });

  test('any text of up to 1,024 bytes is a key', async () => {
    const journal = journalOf(Put);
    const { client } = await start([journal]);
    const keys = ['', '\0', 'a\0b', '__proto__', '😀', 'é'.repeat(512)];
    for (const key of keys) expect(await client.request(Put, { key })).toBe(key);
    expect((await all(client.scan(journal))).map(({ key }) => key).sort()).toEqual(keys.sort());
    expect(await failure(client.send(Put, { key: `${'é'.repeat(512)}a` }))).toMatchObject({ code: 'TOO_LARGE' });
  });

  test.each([undefined, null, Number.NaN, Infinity, true, {}, 1n, '\ud800'])('%s is not a key', async (key) => {
    const { client } = await start([journalOf(Put)]);
    expect(await failure(client.send(Put, { key }))).toMatchObject({ code: 'INVALID_EVENT', outcome: 'not-applied' });
  });

  test("a client's events, and a key's, reach a key in the order sent", async () => {
    const Relay = event('relay', { key: () => 'relay' });
    const journal = journalOf(Put);
    const { client } = await start([unit('relay').on(Relay, (payload, ctx) => ctx.emit(Put, payload)), journal]);
    const payloads = Array.from({ length: 5000 }, (_, n) => ({ key: 'k', n }));
    await Promise.all(payloads.map((payload) => client.send(Relay, payload)));
    await client.settled();
    expect(await client.get(journal, 'k')).toEqual(payloads);
  });
});

describe('schemas', () => {
  test('a schema runs on entry only, in the client and on the node: handlers and emit use its output', async () => {
    let runs = 0;
    const doubled = (text) => {
      runs++;
      return 2 * Number(text);
    };
    const Order = event('order', {
      key: 'key',
      schema: z.object({ key: z.string(), n: z.string().transform(doubled) }),
    });
    const orders = unit('orders').on(Order, ({ key, n }, ctx) =>
      key === 'first' ? ctx.emit(Order, { key: 'second', n: n + 1 }) : ctx.reply(n),
    );
    const { client } = await start([orders]);
    expect([await client.request(Order, { key: 'first', n: '4' }), runs]).toEqual([9, 2]);
  });

  test("a schema that changes its input, or fails only in the client, does not change what the node's is given", async () => {
    const spoiling = z.preprocess((input) => Object.assign(input, { n: input.n + 1 }), z.any());
    const journal = journalOf(event('order', { key: 'key', schema: spoiling }));
    const { client } = await start([journal]);
    const payload = { key: 'k', n: 0 };
    for (const schema of [spoiling, z.never()]) await client.send(event('order', { key: 'key', schema }), payload);
    expect([payload.n, (await client.get(journal, 'k')).map(({ n }) => n)]).toEqual([0, [1, 1]]);
  });

  test('a refused event names its field and value, is not a dead letter, and spares its neighbours', async () => {
    const Order = event('order', { key: 'key', schema: z.object({ key: z.string(), qty: z.number() }) });
    const journal = journalOf(Order);
    const { client, deadLetters } = await start([journal]);
    const [, bad] = await Promise.allSettled([1, '12 pcs', 3].map((qty) => client.send(Order, { key: 'k', qty })));
    expect(bad.reason).toMatchObject({ code: 'INVALID_EVENT', outcome: 'not-applied' });
    expect(bad.reason.message).toMatch(/"qty".*"12 pcs"/);
    expect((await client.get(journal, 'k')).map(({ qty }) => qty)).toEqual([1, 3]);
    expect(await deadLetters()).toEqual([]);
  });

  test('a slow async schema keeps the order, and may refuse', async () => {
    const { open, opened } = gate();
    const isFine = async ({ n }) => (n === 1 ? opened : n !== 2);
    const Order = event('order', { key: 'key', schema: z.object({ key: z.string(), n: z.number() }).refine(isFine) });
    const journal = journalOf(Order);
    const { client, advance } = await start([journal]);
    const first = client.send(Order, { key: 'k', n: 1 });
    await advance(0);
    const rest = Promise.allSettled([2, 3].map((n) => client.send(Order, { key: 'k', n })));
    await advance(0);
    open(true);
    await first;
    expect((await rest).map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
    expect((await client.get(journal, 'k')).map(({ n }) => n)).toEqual([1, 3]);
  });

  test.each([
    ['changes', z.object({ key: z.string().toLowerCase() }), (n) => ({ key: ['KEY', 'Key', 'key', 'kEY'][n] })],
    ['supplies', z.object({ key: z.string().default('key') }), () => ({})],
    ['makes', z.string().transform((key) => ({ key })), () => 'key'],
  ])('an event whose schema %s the key reaches that key, once for an idempotency key', async (_, schema, input) => {
    const Order = event('order', { key: 'key', schema });
    const journal = journalOf(Order);
    const { client } = await start([journal]);
    for (const n of [0, 1, 2, 3]) {
      expect(await client.request(Order, input(n))).toBe('key');
      expect(await client.request(Order, input(0), { id: 'once' })).toBe('key');
      expect(await all(client.replies(Order, input(n)))).toEqual(['key']);
    }
    expect(await all(client.scan(journal))).toEqual([{ key: 'key', state: Array(9).fill({ key: 'key' }) }]);
  });

  test('a handler that fails behind a changed key was not applied', async () => {
    const Order = event('order', { key: 'key', schema: z.object({ key: z.string().toLowerCase() }) });
    const { client } = await start([unit('broken').on(Order, () => JSON.parse('{'))]);
    for (const key of ['KEY', 'Key']) {
      expect(await failure(client.request(Order, { key }))).toMatchObject({ outcome: 'not-applied' });
    }
  });

  test('a schema that throws, or gives what cannot be sent, refuses the event', async () => {
    const Order = event('order', { schema: z.string().transform((text) => new URL(text)) });
    const { client } = await start([unit('sink').on(Order, () => {})]);
    expect((await failure(client.send(Order, 'no url'))).code).toBe('INVALID_EVENT');
    expect((await failure(client.send(Order, 'http://localhost'))).code).toBe('INVALID_VALUE');
  });
});

describe('values', () => {
  test('plain data, Map, Set, Date, BigInt and bytes come back as they went in', async () => {
    const Echo = event('echo', { key: 'key' });
    const journal = journalOf(Put).query(Echo, (_, ctx) => ctx.state[0]);
    const { client } = await start([journal]);
    const payload = {
      key: 'k',
      map: new Map([[1, { set: new Set(['a']) }]]),
      date: new Date(-1234567),
      big: -(2n ** 80n),
      bytes: Uint8Array.of(1, 2),
      list: [null, undefined, Number.NaN, Infinity, 2 ** 53 - 1, 0.1],
      small: 1n,
    };
    await client.send(Put, payload);
    expect(await client.get(journal, 'k')).toStrictEqual([payload]);
    expect(await client.request(Echo, { key: 'k' })).toStrictEqual(payload);
  });

  test('a payload is taken as it is at the call, and no two handlers share one', async () => {
    const spoiler = unit('spoiler').on(Put, (payload) => void payload.items.push('spoiled'));
    const journal = journalOf(Put);
    const { client } = await start([spoiler, journal]);
    const payload = { key: 'k', items: [] };
    const sending = client.send(Put, payload);
    payload.items.push('late');
    await sending;
    expect(await client.get(journal, 'k')).toEqual([{ key: 'k', items: [] }]);
  });

  test('a payload past a limit, or not plain, is refused at the call', async () => {
    const { client } = await start([journalOf(Put)]);
    const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)]);
    const codeOf = async (value) => (await failure(client.send(Put, { key: 'k', value }))).code;
    await client.send(Put, { key: 'k', value: 'x'.repeat(limits.eventBytes - 100) });
    expect(await codeOf('x'.repeat(limits.eventBytes))).toBe('TOO_LARGE');
    for (const value of [nested(limits.nesting), () => {}, /a/, new Error('a')]) {
      expect(await codeOf(value)).toBe('INVALID_VALUE');
    }
  });
});

describe('defining an app', () => {
  const on = (name, type, options) => unit(name, options).on(type, () => {});

  test.each([
    ['needs a key', () => defineApp({ units: [on('a', event('loose'), { state: () => 0 })] })],
    ['two units', () => defineApp({ units: [on('a', Put), on('a', Put)] })],
    ['two different events', () => defineApp({ units: [on('a', Put), on('b', event('put'))] })],
    ['only one unit', () => defineApp({ units: [on('a', Put), unit('b').query(Put, () => 1)] })],
    ['two topics', () => defineApp({ units: [], topics: [topic('t'), topic('t')] })],
    ['made by unit()', () => defineApp({ units: [Put] })],
    ['twice', () => on('a', Put).on(Put, () => {})],
    ['state must be a function', () => unit('a', { state: {} })],
    ['attempts must be', () => unit('a', { attempts: 0 })],
    ['Standard Schema', () => event('a', { schema: {} })],
    ['name must be', () => event('')],
  ])('a mistake is named: %s', (message, define) => {
    expect(define).toThrow(expect.objectContaining({ code: 'BAD_APP', message: expect.stringContaining(message) }));
  });

  test('an unknown event, unit or topic is refused with the names that exist', async () => {
    const { client } = await start([on('a', Put)]);
    const unknown = await failure(client.send(event('other'), {}));
    expect(unknown).toMatchObject({ code: 'UNKNOWN_EVENT', message: 'unknown event "other": the app has put' });
    expect((await failure(client.get('b', 'k'))).code).toBe('UNKNOWN_UNIT');
    expect((await failure(all(client.scan('b')))).code).toBe('UNKNOWN_UNIT');
    expect((await failure(all(client.subscribe('t')))).code).toBe('UNKNOWN_TOPIC');
  });
});
