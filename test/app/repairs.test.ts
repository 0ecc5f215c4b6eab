import { defineApp, event, list, map, unit, window, workflow } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { toJson } from '../../src/base/json.ts';
import { readSnapshotFile } from '../../src/connectors/snapshot-file.ts';
import { Table } from '../../src/engine/tables/rows.ts';
import { diary, oddValues } from '../fixtures/app.ts';
import { fixturesOf } from '../fixtures/setup.ts';
import { replay } from '../promises/snapshots.ts';
import { all, day, failure, gate, minute, start } from './rig.ts';

const Do = event('do', { key: 'key' });
const key = 'k';

/** A unit whose handler is whatever the test has put under the payload's `step`. */
const scripted = (options, steps = {}) => unit('it', options).on(Do, ({ step }, ctx) => steps[step](ctx));

describe('set and delete', () => {
  test('take their turn behind an async handler and a back-off, and before later events', async () => {
    const held = gate();
    let tries = 0;
    const it = scripted(
      { state: () => ({ log: [] }), attempts: 2 },
      {
        slow: (ctx) => held.opened.then(() => void ctx.state.log.push('slow')),
        flaky: (ctx) => (tries++ === 0 ? Promise.reject(new Error('not yet')) : void ctx.state.log.push('flaky')),
        later: (ctx) => void ctx.state.log.push('later'),
      },
    );
    const { client, advance } = await start([it], { graceMs: 0 });
    await client.send(Do, { key, step: 'slow' });
    const set = client.admin.set(it, key, { log: ['set'] });
    await client.send(Do, { key, step: 'later' });
    expect(await client.get(it, key)).toBeUndefined();
    held.open();
    expect(await set).toEqual({ existed: true, notes: [] });
    expect(await client.get(it, key)).toEqual({ log: ['set', 'later'] });

    await client.send(Do, { key, step: 'flaky' });
    const deleted = client.admin.delete(it, key);
    await client.send(Do, { key, step: 'later' });
    await advance(minute / 2);
    await deleted;
    expect([tries, await client.get(it, key)]).toEqual([2, { log: ['later'] }]);
  });

  test('are seen by a watcher, and with an id are applied once', async () => {
    const it = scripted({ state: () => ({ n: 0 }) }, { add: (ctx) => void ctx.state.n++ });
    const { client } = await start([it]);
    const watcher = client.watch(it, key);
    const next = async () => (await watcher.next()).value;
    expect(await next()).toBeUndefined();
    expect(await client.admin.set(it, key, { n: 5 }, { id: 'fix' })).toMatchObject({ existed: false });
    expect(await next()).toEqual({ n: 5 });
    await client.send(Do, { key, step: 'add' });
    await client.admin.set(it, key, { n: 5 }, { id: 'fix' });
    expect(await next()).toEqual({ n: 6 });
    await client.admin.delete(it, key);
    expect(await next()).toBeUndefined();
    await watcher.return();
  });

  test('a set that expects a state is refused if an earlier event has changed it, also within a collection', async () => {
    const held = gate();
    const add = (ctx) => held.opened.then(() => void ctx.state.seen.set('a', 2));
    const it = scripted({ state: () => ({ seen: map() }) }, { add });
    const { client } = await start([it], { graceMs: 0 });
    const [expected, changed, edited] = [1, 2, 3].map((n) => ({ seen: new Map([['a', n]]) }));
    const refusal = { code: 'STATE_CHANGED', outcome: 'not-applied' };
    expect(await failure(client.admin.set(it, key, edited, { expected }))).toMatchObject(refusal);
    await client.admin.set(it, key, expected);
    await client.send(Do, { key, step: 'add' });
    const late = failure(client.admin.set(it, key, edited, { expected }));
    held.open();
    expect([await late, await client.get(it, key)]).toMatchObject([refusal, changed]);
    await client.admin.set(it, key, edited, { expected: changed });
    expect(await client.get(it, key)).toEqual(edited);
  });

  const rich = () =>
    scripted(
      {
        state: () => ({
          seen: map(),
          moves: list(),
          total: 0n,
          least: Infinity,
          paidAt: null,
          tags: new Set(),
          text: '',
        }),
        idleMs: minute,
      },
      {
        fill({ state }) {
          state.seen.set('2030-01-01T00:00:00.000Z', { at: new Date(5), cents: 2n ** 70n });
          state.moves.push(new Map([[1, Buffer.from('hi')]]));
          Object.assign(state, { total: 7n, paidAt: new Date(9), text: new Date(9).toISOString() });
          state.tags.add('12');
        },
        use(ctx) {
          ctx.state.moves.shift();
          ctx.reply([ctx.state.seen.size, ctx.state.moves.length]);
        },
      },
    );

  test('take what get gives or prints, and give new items the kinds of their neighbours', async () => {
    const it = rich();
    const { client } = await start([it]);
    await client.send(Do, { key, step: 'fill' });
    const state = await client.get(it, key);
    await client.admin.set(it, 'copy', state);
    expect(await client.get(it, 'copy')).toEqual(state);

    const printed = JSON.parse(toJson(state));
    printed.seen.push(['new', { at: '2030-01-02', cents: 5 }]);
    printed.moves.push([[2, 'aG8=']]);
    const { notes } = await client.admin.set('it', key, printed, { json: true });
    expect(notes).toEqual([expect.stringContaining('state.least was read as Infinity')]);
    state.seen.set('new', { at: new Date('2030-01-02'), cents: 5n });
    state.moves.push(new Map([[2, Buffer.from('ho')]]));
    expect(await client.get(it, key)).toEqual(state);
    expect(await client.request(Do, { key, step: 'use' })).toEqual([2, 1]);
  });

  test('read JSON by its tags where nothing shows a kind, and say what they guess', async () => {
    const it = rich();
    const { client } = await start([it]);
    const [iso, json] = [new Date(0).toISOString(), { json: true }];
    const seen = { a: { $bigint: '5' }, b: { $set: [{ $date: iso }] }, c: { $json: iso }, d: { $map: [[1, 2]] } };
    const { notes } = await client.admin.set('it', key, { seen, paidAt: iso, least: '1', due: '2030-01-01' }, json);
    expect(notes).toEqual([
      expect.stringContaining('state.paidAt was read as a Date'),
      expect.stringContaining('state.least was a number, and is text now'),
      expect.stringContaining('state.due was read as text'),
      expect.stringContaining('their defaults: moves, total, tags, text'),
      expect.stringContaining('may be misspelt: due'),
    ]);
    expect(await client.get(it, key)).toMatchObject({
      seen: new Map(Object.entries({ a: 5n, b: new Set([new Date(0)]), c: iso, d: new Map([[1, 2]]) })),
      paidAt: new Date(0),
      total: 0n,
    });
    for (const [state, cause] of [
      [{ paidAt: '2030-02-30' }, 'state.paidAt must be a date'],
      [{ paidAt: '2030-02-03T10:00' }, 'state.paidAt must be a date'],
      [{ total: 1.5 }, 'state.total must be a whole number'],
      [{ seen: [1] }, 'state.seen must be a list of [key, value] pairs'],
    ]) {
      expect((await failure(client.admin.set('it', key, state, json))).message).toContain(cause);
    }
  });

  test('refuse what cannot be a state, change nothing and leave no dead letter', async () => {
    const it = rich();
    const Tick = event('tick', { key: 'key' });
    const sums = window('sums', { size: minute, state: () => ({ n: 0 }) }).on(Tick, (_, ctx) => void ctx.state.n++);
    const { client, deadLetters, advance } = await start([it, sums, unit('none')]);
    await client.send(Do, { key, step: 'fill' });
    const before = await client.get(it, key);
    for (const [name, state, code, cause] of [
      ['it', { at: new URL('http://a') }, 'INVALID_VALUE', 'state.at must be plain data'],
      ['it', undefined, 'INVALID_VALUE', 'use delete'],
      ['it', '{"total":1}', 'INVALID_VALUE', 'is an object, found'],
      ['it', { moves: 5 }, 'INVALID_VALUE', 'state.moves is a list()'],
      ['it', { moves: [1], text: 'x'.repeat(9 << 20) }, 'TOO_LARGE', 'state is larger'],
      ['sums', { n: 1 }, 'BAD_INPUT', 'only a view'],
      ['none', 1, 'BAD_INPUT', 'keeps no state'],
      ['ti', 1, 'UNKNOWN_UNIT', 'the app has it'],
    ]) {
      const refusal = { code, outcome: 'not-applied', message: expect.stringContaining(cause) };
      expect(await failure(client.admin.set(name, key, state))).toMatchObject(refusal);
    }
    expect(await client.get(it, key)).toEqual(before);
    await client.send(Tick, { key });
    await client.admin.delete(sums, key);
    await advance(2 * minute);
    expect(await deadLetters()).toEqual([]);
  });

  test("cannot replace a workflow's run, or delete one that is under way", async () => {
    const nap = workflow('nap', Do, (_, work) => work.sleep(minute));
    const { client, advance } = await start([nap]);
    await client.send(Do, { key });
    expect((await failure(client.admin.set(nap, key, await client.get(nap, key)))).message).toContain('only a view');
    expect((await failure(client.admin.delete(nap, key))).message).toContain('cancel it first');
    await advance(minute);
    expect(await client.admin.delete(nap, key)).toMatchObject({ existed: true });
  });

  test('mend a state that the code cannot read', async () => {
    const at = (version) => scripted({ state: () => ({ items: list() }), version, idleMs: minute });
    const { client, deploy } = await start([at(2)]);
    for (const key of ['a', 'b']) await client.admin.set('it', key, { items: [1, 2] });
    await deploy(defineApp({ units: [at(1)] }), { acceptLoss: true });
    expect((await failure(client.get('it', 'a'))).message).toContain('version 2');
    expect(await client.admin.set('it', 'a', { items: [3] })).toMatchObject({ existed: true });
    expect(await client.admin.delete('it', 'b')).toMatchObject({ existed: true });
    expect(await all(client.scan('it'))).toEqual([{ key: 'a', state: { items: [3] } }]);
  });
});

test('timers gives the time to which a timer was put off, which set and delete leave as it is', async () => {
  const fired = [];
  const it = scripted(
    { state: () => ({ n: 0 }) },
    {
      arm(ctx) {
        ctx.timer('idle', ++ctx.state.n * minute, Do, { key: ctx.key, step: 'fire' });
        ctx.timer('far', 9 * minute, Do, { key: ctx.key, step: 'fire' });
      },
      fire: (ctx) => void (ctx.key === key && fired.push(ctx.now)),
    },
  );
  const { client, advance, now } = await start([it]);
  const [idle, far] = [now() + 3 * minute, now() + 9 * minute];
  for (const each of [key, key, key, `${key}\0other`]) await client.send(Do, { key: each, step: 'arm' });
  const timers = [
    { unit: 'it', name: 'idle', event: 'do', dueAt: idle },
    { unit: 'it', name: 'far', event: 'do', dueAt: far },
  ];
  expect(await client.admin.timers(key)).toEqual(timers);
  await client.admin.set(it, key, { n: 0 });
  expect(await client.admin.timers(key)).toEqual(timers);
  await client.admin.delete(it, key);
  expect(await client.admin.timers(key)).toEqual(timers);
  await advance(10 * minute);
  expect([fired, await client.admin.timers(key)]).toEqual([[idle, far], []]);
});

test('scan gives every key that can be read, and then names the others', async () => {
  const fill = ({ state }) => void state.items.push(Buffer.alloc(7.2 * 2 ** 20));
  const at = (version) => scripted({ state: () => ({ items: list() }), version }, { fill });
  const { client, deploy } = await start([at(2)]);
  const setAll = (keys) => Promise.all(keys.map((each) => client.admin.set('it', each, { items: [1] })));
  await setAll(['new1', 'new2']);
  await deploy(defineApp({ units: [at(1)] }), { acceptLoss: true });
  await setAll([...Array(40).keys()]);
  const [keys, failed] = [[], {}];
  const scan = async (options?) => {
    for await (const row of client.scan('it', options)) keys.push(row.key);
  };
  expect((await failure(scan())).message).toMatch(/key "new\d".*1 more: "new\d"/);
  await client.sendAll(Do, Array(9).fill({ key: 'large', step: 'fill' }));
  await scan({ onFailure: ({ code }, each) => Object.assign(failed, { [each]: code }) });
  expect([keys.length, failed]).toEqual([80, { new1: 'HANDLER_FAILED', new2: 'HANDLER_FAILED', large: 'TOO_LARGE' }]);
});

describe('restoreStates', () => {
  const readerOf = (parts, count?) => () => replay(parts, count);
  const steps = { add: ({ state }) => void state.seen.set(state.seen.size, state.lines.push('x'.repeat(2000))) };
  const state = () => ({ seen: map(), lines: list() });

  test('replaces the chosen states, collections and indexes too, and a snapshot that is cut short none', async () => {
    const it = scripted({ state, indexes: { size: ({ seen }) => seen.size } }, steps);
    const { client, advance } = await start([it]);
    const add = async (...keys) => {
      await client.sendAll(
        Do,
        keys.map((key) => ({ key, step: 'add' })),
      );
      // Events that still waited in a mailbox would be in the snapshot, and not in its states.
      await client.settled();
    };
    const sizes = async () =>
      (await client.select(it, { by: 'size' })).rows.map((row) => `${row.key}${row.state.lines.length}`);
    await add('a', 'b', 'b', ...Array(600).fill('c'));
    const [parts, saved] = [await all(client.admin.snapshot()), await client.get(it, 'c')];
    await add('a', 'a', 'a', 'b', 'd');
    await client.admin.delete(it, 'c');

    const cut = await failure(client.admin.restoreStates(readerOf(parts, parts.length), { unit: it }));
    const absent = await failure(client.admin.restoreStates(readerOf(parts), { unit: it, key: ['a', 'd'] }));
    expect([cut.outcome, absent.code, await sizes()]).toEqual(['not-applied', 'NOT_FOUND', ['d1', 'b3', 'a4']]);
    expect(await client.admin.restoreStates(readerOf(parts), { unit: it, key: 'a' })).toMatchObject({ restored: 1 });
    expect(await sizes()).toEqual(['a1', 'd1', 'b3']);
    expect(await client.admin.restoreStates(readerOf(parts), { unit: 'it' })).toMatchObject({ restored: 3 });
    expect(await sizes()).toEqual(['a1', 'd1', 'b2', 'c600']);

    // Neither the sweep of the replaced collections nor that of uploads takes what is in use.
    await advance(2 * day);
    for (let tries = 0; (await rowsIn(client, Table.trash)) > 0 && tries < 100; tries++) await advance(1000);
    expect([await rowsIn(client, Table.entry), await client.get(it, 'c')]).toEqual([2 * 604, saved]);
  });

  test('migrates, names the keys that it cannot, and leaves out those that had lapsed', async () => {
    const migrate = (old) => (old.seen.size > 1 ? undefined : { ...old, lines: list() });
    const at = (version) => scripted({ state, version, migrate, idleMs: minute }, steps);
    const { client, advance, deploy } = await start([at(1)]);
    await client.send(Do, { key: 'lapsed', step: 'add' });
    const early = await all(client.admin.snapshot());
    for (const key of ['good', 'bad', 'bad']) await client.send(Do, { key, step: 'add' });
    const parts = await all(client.admin.snapshot());
    await advance(2 * minute);
    await deploy(defineApp({ units: [at(2)] }));
    const late = [{ ...early[0], time: early[0].time + minute }, ...early.slice(1)];
    expect(await client.admin.restoreStates(readerOf(late), { unit: 'it' })).toMatchObject({ restored: 0 });
    const error = await failure(client.admin.restoreStates(readerOf(parts), { unit: 'it', key: ['good', 'bad'] }));
    expect(error.message).toMatch(/^key "bad" of unit "it" was not restored: migrate returned nothing/);
    expect(await all(client.scan('it'))).toEqual([{ key: 'good', state: { seen: new Map([['0', 1]]), lines: [] } }]);
  });

  test('reads a snapshot of format 1, whatever its number of slots, into a unit that has been renamed', async () => {
    const journal = unit('journal', { state: diary.state, formerly: 'diary' });
    const { client } = await start([journal]);
    await client.admin.restoreStates(() => readSnapshotFile(fixturesOf(1).snapshot), { unit: journal });
    const lengths = new Map(Object.entries({ first: 5, second: 6 }));
    expect(await client.get(journal, 'store')).toEqual({ oddValues, lines: ['first', 'second'], lengths });
  });

  async function rowsIn(client, table) {
    const parts = await all(client.admin.snapshot());
    return parts.flatMap(({ rows = [] }) => rows).filter((row) => row[0] === table).length;
  }
});

describe('dead letters', () => {
  const [Add, Other] = ['add', 'other'].map((name) => event(name, { key: 'key' }));
  async function failing(count) {
    const world = { isDown: true };
    const add = ({ n }, ctx) => {
      if (world.isDown) throw new Error(n % 2 ? 'odd' : 'even');
      ctx.state.push(n);
    };
    const log = unit('log', { state: () => [] }).on(Add, add);
    const running = await start([log.on(Other, add)]);
    const clients = [running.client, await running.connect()];
    for (let n = 0; n < count; n++) await clients[n % 2].send(n % 3 ? Add : Other, { key: n < 2 ? 'few' : key, n });
    for (const client of clients) await client.settled().catch(() => {});
    return { ...running, world, log };
  }

  test("are retried in their key's order, also after one has been tried and has failed again", async () => {
    const { client, world, log } = await failing(70);
    const [first] = (await all(client.deadLetters({ key }))).filter(({ payload }) => payload.n === 2);
    await client.admin.retryDeadLetter(first.id);
    await failure(client.settled());
    expect(await client.admin.retryDeadLetters({ match: 'odd' })).toBe(35);
    await failure(client.settled());
    world.isDown = false;
    expect(await client.admin.retryDeadLetters({})).toBe(70);
    await client.settled();
    expect(await client.get(log, key)).toEqual(Array.from({ length: 68 }, (_, n) => n + 2));
  });

  test('are chosen by all filters together, and a wrong id or filter changes nothing', async () => {
    const { client } = await failing(7);
    const chosen = async (filter) => (await all(client.deadLetters(filter))).map(({ payload }) => payload.n).sort();
    expect(await chosen({ event: 'other', match: 'even' })).toEqual([0, 6]);
    expect(await chosen({ key: ['few', 'none'], unit: 'log' })).toEqual([0, 1]);
    expect(await chosen({ unit: [] })).toEqual([]);
    const id = (await all(client.deadLetters({ key: 'few' }))).map((letter) => letter.id);
    expect((await failure(client.admin.dropDeadLetters({ id: [...id, '3-x'] }))).message).toContain('"3-x"');
    for (const filter of [{ units: 'a' }, id, id[0], undefined, { match: '' }]) {
      expect((await failure(client.admin.dropDeadLetters(filter))).code).toBe('BAD_INPUT');
    }
    expect(await client.admin.dropDeadLetters({ id })).toBe(2);
    expect(await client.admin.dropDeadLetters({ match: 'odd' })).toBe(2);
    expect(await chosen({})).toEqual([2, 4, 6]);
  });
});
