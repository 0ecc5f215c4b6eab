import fc from 'fast-check';
import { defineApp, event, list, map, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { silentLog } from '../../src/base/world.ts';
import { all, failure, gate, minute, start } from '../app/rig.ts';
import { allPages, plainSelect } from './plain.ts';

const Put = event('put', { key: 'key' });

const holder = (options, name = 'holder') =>
  unit(name, { state: () => ({ value: undefined }), indexes: { value: ({ value }) => value }, ...options }).on(
    Put,
    ({ value, clears, fails }, ctx) => {
      if (clears) ctx.clear();
      else ctx.state.value = value;
      if (fails) throw new Error('undone');
    },
  );

const putAll = (client, values) =>
  client.sendAll(
    Put,
    Object.entries(values).map(([key, value]) => ({ key, value })),
  );

const keysOf = async (client, query = {}) =>
  (await allPages(client, 'holder', { by: 'value', ...query })).map(({ key }) => key).join(' ');

describe('select and count', () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'b', '\0', '~', '\x7f', 'é', '\uffff', '😀'), maxLength: 3 });
  const scalar = fc.oneof(
    fc.boolean(),
    fc.integer({ min: -2, max: 2 }),
    fc.double({ noNaN: true }),
    fc.integer({ min: -2, max: 2 }).map((ms) => new Date(ms)),
    text,
  );
  const value = fc.oneof(scalar, fc.array(scalar, { maxLength: 3 }));

  test('equal a plain sort, for any values, keys, bounds and pages', async () => {
    const held = holder();
    const { client } = await start([held]);
    const put = fc.record({ key: text, value, clears: fc.nat(5).map((n) => n === 0) }, { requiredKeys: ['key'] });
    const bound = fc.option(value, { nil: undefined, freq: 2 });
    const bounds = fc.constantFrom('eq', 'gt', 'gte', 'lt', 'lte');
    const query = fc.tuple(
      bounds,
      bound,
      bounds,
      bound,
      fc.constantFrom('asc', 'desc'),
      fc.integer({ min: 20, max: 99 }),
    );
    const property = fc.asyncProperty(fc.array(put, { minLength: 20, maxLength: 40 }), query, async (puts, asked) => {
      await client.sendAll(Put, puts);
      const [first, one, second, other, order, limit] = asked;
      const { eq, ...open } = { by: 'value', [first]: one, [second]: other };
      const range = eq === undefined ? open : { ...open, eq };
      const expected = plainSelect(await all(client.scan(held)), held.indexes.value, { ...range, order });
      expect(await allPages(client, held, { ...range, order, limit })).toEqual(expected);
      expect(await client.count(held, range)).toBe(expected.length);
    });
    await fc.assert(property, { numRuns: 60, endOnFailure: true });
  });

  test('types sort as documented, ties by key, and a shorter array is a prefix', async () => {
    const { client } = await start([holder()]);
    await putAll(client, { h: ['pro', 2], g: ['pro', 1], i: ['prof'], f: ['pro'], e: '', d: new Date(-1) });
    await putAll(client, { c2: 0, c1: -0, b: Number.NEGATIVE_INFINITY, a: true, out: undefined });
    expect(await keysOf(client)).toBe('a b c1 c2 d e f g h i');
    expect(await keysOf(client, { order: 'desc', limit: 1 })).toBe('i h g f e d c2 c1 b a');
    expect(await keysOf(client, { eq: ['pro'] })).toBe('f g h');
    expect(await keysOf(client, { gt: ['pro'] })).toBe('i');
    expect(await keysOf(client, { gt: '', lte: ['pro'] })).toBe('f g h');
    expect(await keysOf(client, { eq: ['pro'], lt: ['pro', 2] })).toBe('f g');
    expect(await client.select('holder', { by: 'value', eq: 0, limit: 2 })).not.toHaveProperty('cursor');
    expect(await client.count('holder', { by: 'value', gt: 5, lt: -5 })).toBe(0);
  });

  test('a page is whole although it is more than one answer holds, in rows or in bytes', async () => {
    const large = holder({ indexes: { value: ({ value }) => value.length } });
    const { client } = await start([large]);
    const lengths = Array.from({ length: 2500 }, (_, at) => (at < 6 ? 900_000 + at : at % 7));
    await putAll(client, { ...lengths.map((length) => 'x'.repeat(length)) });
    const { rows, cursor } = await client.select(large, { by: 'value', order: 'desc', limit: 2499 });
    expect(rows.map(({ state }) => state.value.length)).toEqual(lengths.sort((a, b) => b - a).slice(0, 2499));
    expect((await client.select(large, { by: 'value', order: 'desc', after: cursor })).rows).toHaveLength(1);
    expect((await client.select(large, { by: 'value' })).rows).toHaveLength(100);
  });

  test('a state that cannot be shown fails only the page that it is on, by name', async () => {
    const view = ({ value }) => (value === 2 ? value.no.such : value);
    const { client } = await start([{ ...holder(), view }]);
    await putAll(client, { a: 1, b: 2, c: 3 });
    expect((await client.select('holder', { by: 'value', limit: 1 })).rows).toEqual([{ key: 'a', state: 1 }]);
    expect((await failure(keysOf(client))).message).toContain('unit "holder" cannot read key "b"');
    expect(await keysOf(client, { gt: 2 })).toBe('c');
  });

  test('bad options, bounds, cursors and names are refused, with the cause', async () => {
    const { client } = await start([holder(), holder({}, 'twin'), holder({ indexes: undefined }, 'plain')]);
    await putAll(client, { a: 1, b: 2 });
    const { cursor } = await client.select('holder', { by: 'value', limit: 1 });
    const refusals = [
      ['holder', { by: 'valu' }, 'UNKNOWN_INDEX', 'unknown index "valu": unit "holder" has value'],
      ['holder', { by: 'constructor' }, 'UNKNOWN_INDEX', 'has value'],
      ['plain', {}, 'UNKNOWN_INDEX', 'unit "plain" has none'],
      ['nobody', {}, 'UNKNOWN_UNIT', 'the app has holder'],
      ['holder', { by: undefined }, 'BAD_INPUT', 'by must name an index'],
      ['holder', { ge: 1 }, 'BAD_INPUT', 'unknown option "ge"'],
      ['holder', { gt: Number.NaN }, 'BAD_INPUT', 'gt is NaN, where a number, string, boolean or Date belongs'],
      ['holder', { eq: null }, 'BAD_INPUT', 'eq is null'],
      ['holder', { lt: [1, [2]] }, 'BAD_INPUT', 'lt is an array with an array'],
      ['holder', { lt: new Date('never') }, 'BAD_INPUT', 'Invalid Date'],
      ['holder', { lte: 'x'.repeat(1e5) }, 'BAD_INPUT', 'over 2048 bytes'],
      ['holder', { limit: 10_001 }, 'BAD_INPUT', 'from 1 to 10000'],
      ['holder', { limit: 0 }, 'BAD_INPUT', 'from 1 to 10000'],
      ['holder', { order: 'down' }, 'BAD_INPUT', 'order must be'],
      ['holder', { after: '' }, 'BAD_INPUT', 'not a cursor'],
      ['holder', { after: null }, 'BAD_INPUT', 'not a cursor'],
      ['holder', { after: cursor.slice(1) }, 'BAD_INPUT', 'not a cursor'],
      ['holder', { after: cursor, order: 'desc' }, 'BAD_INPUT', 'not a cursor'],
      ['twin', { after: cursor }, 'BAD_INPUT', 'not a cursor'],
    ];
    for (const [name, options, code, message] of refusals) {
      const error = await failure(client.select(name, { by: 'value', ...options }));
      expect(error).toMatchObject({ code, message: expect.stringContaining(message), outcome: 'not-applied' });
    }
    expect((await failure(client.count('holder', { by: 'value', limit: 1 }))).code).toBe('BAD_INPUT');
    expect((await failure(client.count('holder', { by: 'other' }))).code).toBe('UNKNOWN_INDEX');
    expect(() => holder({ indexes: { value: 'value' } })).toThrow('index "value" must be a function');
    expect(() => holder({ indexes: { value: async () => 1 } })).toThrow('index "value" must not be async');
    expect(() => holder({ indexes: [() => 1] })).toThrow('indexes must be an object');
    expect(() => holder({ state: undefined })).toThrow('needs a state');
  });
});

describe('an index follows the state', () => {
  test('through a failed handler, a clear, a set and a delete', async () => {
    const held = holder();
    const { client } = await start([held]);
    await putAll(client, { a: 1, b: 2, c: 3, d: 4 });
    await failure(client.request(Put, { key: 'a', value: 9, fails: true }));
    await client.send(Put, { key: 'b', clears: true });
    await client.admin.set(held, 'd', { value: 0 });
    await client.admin.delete(held, 'c');
    expect(await keysOf(client)).toBe('d a');
    expect(await client.count(held, { by: 'value' })).toBe(2);
  });

  test('into its collections, and rows show them as get does', async () => {
    const cart = unit('cart', {
      state: () => ({ items: map(), log: list() }),
      indexes: { apples: ({ items }) => items.get('apple')?.count, last: ({ log }) => log.at(-1) },
    }).on(Put, ({ value }, { state }) => {
      if (!state.items.has('apple')) state.items.set('apple', { count: 0 });
      state.items.get('apple').count += value;
      if (value > 1) state.log.push(value);
    });
    const { client } = await start([cart]);
    await putAll(client, { a: 2, b: 3 });
    await putAll(client, { a: 2 });
    // This changes one entry in place, and nothing else of the state.
    await putAll(client, { a: 1 });
    const { rows } = await client.select(cart, { by: 'apples', gte: 5 });
    expect(rows).toEqual([{ key: 'a', state: { items: new Map([['apple', { count: 5 }]]), log: [2, 2] } }]);
    expect(await client.count(cart, { by: 'last', eq: 2 })).toBe(1);
  });

  test('until its key is idle, which a timer puts off, and before any sweep', async () => {
    const Wake = event('wake', { key: 'key' });
    const held = holder({ idleMs: minute }).on(Wake, ({ key, inMs }, ctx) => {
      if (inMs) ctx.timer('wake', inMs, Wake, { key });
    });
    const { client, advance } = await start([held]);
    await putAll(client, { idle: 1, renewed: 2, timed: 3 });
    await client.send(Wake, { key: 'timed', inMs: 5 * minute });
    await advance(minute - 1);
    await client.send(Wake, { key: 'renewed' });
    expect(await keysOf(client)).toBe('idle renewed timed');
    await advance(1);
    expect(await keysOf(client, { limit: 1 })).toBe('renewed timed');
    expect(await client.count(held, { by: 'value' })).toBe(2);
    await putAll(client, { idle: 4 });
    expect(await keysOf(client)).toBe('renewed timed idle');
  });

  test('and its function cannot change the state', async () => {
    const held = holder({ indexes: { value: ({ value }) => value.sort()[0] } });
    const { client } = await start([held]);
    await putAll(client, { a: [2, 1] });
    expect((await client.select(held, { by: 'value', eq: 1 })).rows).toEqual([{ key: 'a', state: { value: [2, 1] } }]);
  });
});

describe('a function that fails', () => {
  const notesOf = async (client) => (await client.status()).notes.filter((note) => note.startsWith('index'));

  test('fails no event, leaves its key out of that index alone, and is logged and noted until it is mended', async () => {
    const lines = [];
    const held = holder({ indexes: { value: ({ value }) => value.n, all: () => 1 } });
    const { client, deadLetters } = await start([held], { log: { ...silentLog, warn: (_, line) => lines.push(line) } });
    await putAll(client, { a: { n: 1 }, b: { n: 2 } });
    await putAll(client, { b: null });
    expect(await keysOf(client)).toBe('a');
    expect(await client.count(held, { by: 'all' })).toBe(2);
    expect(await deadLetters()).toEqual([]);
    expect(lines).toEqual([
      expect.stringMatching(/^index "value" of unit "holder" leaves out key "b": its function threw/),
    ]);
    expect(await notesOf(client)).toEqual(lines);

    await putAll(client, { b: { n: Number.NaN } });
    expect(await notesOf(client)).toEqual([expect.stringContaining('key "b": its function gave NaN')]);
    await putAll(client, { b: { n: 0 } });
    expect(await keysOf(client)).toBe('b a');
    expect(await notesOf(client)).toEqual([]);
  });

  test('for many keys logs a few, and is noted until the last is mended', async () => {
    const lines = [];
    const { client } = await start([holder()], { log: { ...silentLog, warn: (_, line) => lines.push(line) } });
    const values = (count, value) => ({ ...Array(count).fill(value) });
    await putAll(client, values(600, null));
    expect(await notesOf(client)).toEqual([expect.stringMatching(/leaves out at least \d+ keys, such as "\d+"/)]);
    expect(lines).toHaveLength(5);
    await putAll(client, values(599, 1));
    expect(await client.count('holder', { by: 'value' })).toBe(599);
    expect(await notesOf(client)).toEqual([expect.stringContaining('leaves out key "599": its function gave null')]);
  });
});

describe('after a deploy', () => {
  const appOf = (options) => defineApp({ units: [holder(options)] });

  test('an added index has the old keys, a dropped one is unknown, and one that returns has missed no write', async () => {
    const { client, deploy } = await start(appOf({ indexes: undefined }));
    await putAll(client, { a: 2, b: 1 });
    await deploy(appOf());
    expect(await keysOf(client)).toBe('b a');
    expect((await client.outline()).units[0].indexes).toEqual(['value']);
    await deploy(appOf({ indexes: undefined }));
    expect((await failure(keysOf(client))).code).toBe('UNKNOWN_INDEX');
    await putAll(client, { b: 3 });
    await deploy(appOf());
    expect(await keysOf(client)).toBe('a b');
  });

  test('the same source gives the values of its new closure, migrate and defaults', async () => {
    const version = (sign, bonus, options) =>
      appOf({
        state: () => (bonus ? { value: 0, bonus } : { value: 0 }),
        indexes: { value: (state) => sign * state.value + (state.bonus ?? 0) },
        ...options,
      });
    const { client, deploy } = await start(version(1));
    await putAll(client, { a: 1, b: 2 });
    await deploy(version(-1));
    expect(await keysOf(client)).toBe('b a');
    await deploy(version(-1, 10));
    expect(await keysOf(client, { eq: 9 })).toBe('a');
    await deploy(version(1, 0, { version: 2, migrate: ({ value }) => ({ value: 100 * value }) }));
    expect(await keysOf(client, { eq: 200 })).toBe('b');

    await putAll(client, { a: 5 });
    await deploy(version(1), { acceptLoss: true });
    expect(await keysOf(client)).toBe('b');
    expect((await client.status()).notes).toContainEqual(expect.stringContaining('key "a": it cannot be read'));
  });

  test('what a handler of the old code writes is indexed by the new', async () => {
    const { open, opened } = gate();
    const slow = (sign) =>
      unit('holder', { state: () => ({ value: 0 }), indexes: { value: ({ value }) => sign * value } }).on(
        Put,
        async ({ value }, ctx) => {
          ctx.state.value = value;
          await opened;
        },
      );
    const { client, deploy } = await start([slow(1)], { graceMs: 0 });
    await client.send(Put, { key: 'a', value: 7 });
    await deploy(defineApp({ units: [slow(-1)] }));
    expect(await keysOf(client)).toBe('');
    open();
    await client.settled();
    expect(await keysOf(client, { eq: -7 })).toBe('a');
  });
});
