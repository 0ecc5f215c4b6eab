import fc from 'fast-check';
import { defineApp, event, list, map, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { Table } from '../../src/engine/tables/rows.ts';
import { all, day, failure, start } from './rig.ts';

const Do = event('do', { key: 'key' });
const key = 'k';

describe('collections', () => {
  const name = fc.constantFrom('a', 'b', 'c', 'd', '', 'a/b', '__proto__');
  const index = fc.integer({ min: -5, max: 5 });
  const item = fc.record({ n: fc.nat(9) });
  const call = (method, ...args) => fc.tuple(fc.constant(method), ...args);

  /** Runs batches of events, each a few calls and perhaps a throw, on a collection and on its model. */
  async function compare(collection, newModel, calls, perform) {
    const holder = unit('holder', { state: () => ({ it: collection() }) }).on(Do, ({ steps, fails }, ctx) => {
      const results = steps.map((step) => structuredClone(perform(ctx.state.it, ...step)));
      if (fails) throw new Error('undone');
      ctx.reply(results);
    });
    const { client } = await start([holder]);
    const events = fc.record({ steps: fc.array(calls, { minLength: 1 }), fails: fc.nat(5).map((n) => n === 0) });
    let key = 0;
    const property = fc.asyncProperty(fc.array(fc.array(events, { maxLength: 4 })), async (batches) => {
      const model = newModel();
      key++;
      for (const batch of batches) {
        const replies = batch.map((one) => client.request(Do, { key, ...one }).catch(({ message }) => message));
        const expected = structuredClone(batch).map(({ steps, fails }) =>
          fails ? expect.stringContaining('undone') : steps.map((step) => structuredClone(perform(model, ...step))),
        );
        expect(await Promise.all(replies)).toEqual(expected);
        expect([...((await client.get(holder, key))?.it ?? [])]).toEqual([...model]);
      }
    });
    await fc.assert(property, { seed: 3, numRuns: 80 });
  }

  test('map() behaves as a Map through commits and throws', () => {
    const calls = fc.oneof(
      ...[call('set', name, item), call('set', name, item), call('change', name), call('churn', name, name)],
      ...['get', 'has', 'delete'].map((method) => call(method, name)),
      fc.constantFrom(['keys'], ['values'], ['size'], ['clear']),
    );
    return compare(
      map,
      () => new Map(),
      calls,
      (it, method, first, second) => {
        if (method === 'size') return it.size;
        if (method === 'set') return it.set(first, second).size;
        if (method === 'change') return it.has(first) && it.get(first).n++;
        if (method === 'keys' || method === 'values') return [...it[method]()];
        if (method !== 'churn') return it[method](first);
        const visited = [];
        for (const [name] of it) {
          if (visited.push(name) > 2) continue;
          it.delete(first);
          it.set(second, { n: 0 });
        }
        return visited;
      },
    );
  });

  test('list() behaves as an array through commits and throws', () => {
    const calls = fc.oneof(
      ...[call('push', item, item), call('unshift', item, item), call('set', index, item), call('change', index)],
      ...[call('at', index), call('slice', index, index), fc.constantFrom(['pop'], ['shift'], ['slice'], ['clear'])],
    );
    return compare(
      list,
      () => [],
      calls,
      (it, method, ...args) => {
        if (method === 'change') return it.at(args[0]) && it.at(args[0]).n++;
        if (method === 'set' && !it.at(args[0])) return undefined;
        if (Array.isArray(it) && method === 'set') return void it.splice(args[0], 1, args[1]);
        if (Array.isArray(it) && method === 'clear') return void it.splice(0);
        return it[method](...args);
      },
    );
  });

  test('hold more than a plain state may, and a watcher sees a change to one entry', async () => {
    const big = unit('big', { state: () => ({ parts: map() }) }).on(Do, ({ name, bytes }, ctx) => {
      ctx.state.parts.set(name, 'x'.repeat(bytes));
    });
    const { client } = await start([big]);
    await client.sendAll(
      Do,
      [0, 1, 2].map((name) => ({ key, name, bytes: 4_000_000 })),
    );
    const watching = client.watch(big, key);
    expect((await watching.next()).value.parts.size).toBe(3);
    await client.send(Do, { key, name: 1, bytes: 1 });
    expect((await watching.next()).value.parts.get('1')).toBe('x');
  });
});

test('the sweeper frees idle states, cleared collections and old idempotency keys, and nothing else', async () => {
  const fill = ({ clears }, ctx) => (clears ? ctx.state.items.clear() : void ctx.state.items.push(1, 2, 3));
  const [idle, kept] = [day, undefined].map((idleMs) =>
    unit(`u${idleMs}`, { state: () => ({ items: list() }), idleMs }).on(Do, fill),
  );
  const { client, advance } = await start([idle, kept]);
  await client.sendAll(Do, [{ key }, { key: 'cleared' }, { key: 'cleared', clears: true }], { id: 'x' });
  await client.sendAll(Do, [{ key: 'cleared' }]);
  await client.sendAll(Do, [{ key: 'cleared', clears: true }]);
  const rows = async () => {
    const tables = (await all(client.admin.snapshot())).flatMap((part) => part.rows ?? []).map(([table]) => table);
    return ['state', 'entry', 'once', 'trash'].map((name) => tables.filter((table) => table === Table[name]).length);
  };
  expect(await rows()).toEqual([4, expect.any(Number), 3, expect.any(Number)]);
  await advance(day);
  for (let step = 0; step < 60; step++) await advance(250);
  expect(await rows()).toEqual([2, 3, 0, 0]);
  expect(await client.get(kept, key)).toEqual({ items: [1, 2, 3] });
});

describe('version and migrate', () => {
  const old = unit('user', { state: () => ({ n: 0, moves: list() }) }).on(Do, ({ does }, ctx) => {
    if (does === 'clear') ctx.clear();
    else if (does === 'replace') ctx.state = { n: 0 };
    else ctx.state.moves.push(++ctx.state.n);
  });
  const newer = (options) =>
    unit('user', { state: () => ({ total: 0, log: list() }), version: 3, ...options }).on(Do, (_, ctx) => {
      ctx.state.log.push(++ctx.state.total);
    });
  const appOf = (one) => defineApp({ units: [one] });

  test('a state is migrated when next used, once, and keeps its collections', async () => {
    const { client, deploy } = await start([old]);
    await client.send(Do, { key });
    const versions = [];
    const migrate = ({ n, moves }, version) => versions.push(version) && { total: 10 * n, log: moves };
    await deploy(appOf(newer({ migrate })));
    for (const _ of [1, 2]) await client.send(Do, { key });
    expect([await client.get('user', key), versions]).toEqual([{ total: 12, log: [1, 11, 12] }, [1]]);
  });

  test.each([
    ['no migrate function', undefined],
    ['returned nothing', () => {}],
    ['half way', (state) => state.moves.pop() && JSON.parse('half way')],
  ])('a failed migration (%s) leaves the old state untouched', async (message, migrate) => {
    const { client, deploy } = await start([old]);
    await client.send(Do, { key });
    await deploy(appOf(newer({ migrate })), { acceptLoss: true });
    expect((await failure(client.request(Do, { key }))).message).toContain(message);
    expect((await failure(client.get('user', key))).code).toBe('HANDLER_FAILED');
    await deploy(appOf(old));
    expect(await client.get('user', key)).toEqual({ n: 1, moves: [1] });
  });

  test('old code refuses state written by newer code, and overwrites nothing', async () => {
    const { client, deploy } = await start([newer()]);
    await client.send(Do, { key });
    await deploy(appOf(old), { acceptLoss: true });
    for (const does of ['add', 'clear', 'replace']) {
      expect((await failure(client.request(Do, { key, does }))).message).toContain('its state has version 3');
    }
    await deploy(appOf(newer()));
    expect(await client.get('user', key)).toEqual({ total: 1, log: [1] });
  });
});
