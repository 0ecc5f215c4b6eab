import { event, limits, list, map, topic, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { all, day, failure, gate, second, start } from './rig.ts';

const Do = event('do', { key: 'key' });
const Next = event('next', { key: 'key' });
const Ask = event('ask', { key: 'key' });
const News = topic('news');
const topics = [News];
const key = 'k';

describe.each([
  ['a plain handler', (handler) => handler],
  ['an async handler', (handler) => async (payload, ctx) => handler(payload, await ctx)],
])('a throw in %s', (_, wrap) => {
  test("leaves no trace in any unit, also in the middle of a batch of one key's events", async () => {
    const state = () => ({ plain: [], moves: list(), byName: map() });
    const record = ({ n }, ctx) => {
      ctx.state.plain.push(n);
      ctx.state.moves.push(n);
      ctx.state.byName.set(n, n);
      ctx.state.byName.delete(n - 1);
      ctx.emit(Next, { key: 'other', n });
      ctx.publish(News, n);
      ctx.timer(`t${n}`, second, Next, { key: 'timed', n });
    };
    const first = unit('first', { state }).on(Do, wrap(record));
    const throwing = ({ n }, ctx) => {
      ctx.state.push(n);
      if (n % 3 === 2) throw new Error(`no ${n}`);
    };
    const last = unit('last', { state: () => [] }).on(Do, wrap(throwing));
    const sink = unit('sink', { state: () => [] }).on(Next, ({ n }, ctx) => void ctx.state.push(n));
    const { client, advance, published, deadLetters } = await start([first, last, sink], { topics });
    await client.send(Do, { key, n: 0 });
    await Promise.all([1, 2, 3, 4, 5, 6].map((n) => client.send(Do, { key, n })));
    await advance(second);

    const kept = [0, 1, 3, 4, 6];
    const byName = new Map([1, 4, 6].map((n) => [String(n), n]));
    expect(await client.get(first, key)).toEqual({ plain: kept, moves: kept, byName });
    expect([await client.get(last, key), await client.get(sink, 'other')]).toEqual([kept, kept]);
    expect((await client.get(sink, 'timed')).sort()).toEqual(kept);
    expect((await published(News)).map(({ value }) => value)).toEqual(kept);
    expect((await deadLetters()).map(({ payload }) => payload.n).sort()).toEqual([2, 5]);
  });

  test('undoes a clear and a cancel, and makes no state for a new key', async () => {
    const act = ({ fails }, ctx) => {
      ctx.state.n++;
      if (!fails) return ctx.timer('t', second, Next, { key });
      ctx.cancel('t');
      ctx.clear();
      throw 'not even an Error';
    };
    const counter = unit('counter', { state: () => ({ n: 0 }) })
      .on(Do, wrap(act))
      .on(Next, (_, ctx) => void ctx.state.n++);
    const { client, advance, deadLetters } = await start([counter]);
    await client.sendAll(Do, [{ key }, { key, fails: true }, { key: 'new', fails: true }]);
    await advance(second);
    expect(await deadLetters()).toHaveLength(2);
    expect(await all(client.scan(counter))).toEqual([{ key, state: { n: 2 } }]);
  });

  const cycle = {};
  cycle.self = cycle;
  test.each([
    ['a function', () => {}],
    ['a class instance', new URL('http://localhost')],
    ['a cycle', cycle],
    ['a collection below the top', { deep: map() }],
    ['too much', 'x'.repeat(limits.stateBytes)],
  ])('is what a state that holds %s amounts to', async (_, unfit) => {
    const put = ({ n }, ctx) => void ctx.state.push(n === 2 ? unfit : n);
    const keeper = unit('keeper', { state: () => [] }).on(Do, wrap(put));
    const { client, deadLetters } = await start([keeper]);
    await client.send(Do, { key, n: 0 });
    await Promise.all([1, 2, 3].map((n) => client.send(Do, { key, n })));
    expect(await deadLetters()).toMatchObject([{ payload: { n: 2 }, message: expect.stringContaining('state') }]);
    expect(await client.get(keeper, key)).toEqual([0, 1, 3]);
  });

  test('is tried again with back-off and the same id, while later events of its key wait', async () => {
    const runs = [];
    const attempt = ({ n }, ctx) => {
      runs.push({ n, now: ctx.now, id: ctx.id });
      if (n === 1) throw new Error('down');
    };
    const { client, advance, deadLetters } = await start([unit('u', { attempts: 4 }).on(Do, wrap(attempt))], {
      now: 0,
    });
    await Promise.all([1, 2].map((n) => client.send(Do, { key, n })));
    await advance(day);
    expect(runs.map(({ n, now }) => `${n}@${now}`)).toEqual(['1@0', '1@100', '1@300', '1@700', '2@700']);
    expect(new Set(runs.map(({ id }) => id)).size).toBe(2);
    expect(await deadLetters()).toMatchObject([{ event: 'do', key, unit: 'u', attempts: 4, time: 700 }]);
    expect(await failure(client.settled())).toMatchObject({ code: 'HANDLER_FAILED', outcome: 'not-applied' });
  });
});

test("units that take the same event run in the app's order, each on a state of its own", async () => {
  const replying = (name) => unit(name, { state: () => 0 }).on(Do, (_, ctx) => ctx.reply(`${name}${++ctx.state}`));
  const { client } = await start([replying('b'), replying('a')]);
  expect(await all(client.replies(Do, { key }))).toEqual(['b1', 'a1']);
  expect(await client.request(Do, { key })).toBe('b2');
});

test('a dead letter can be retried once the cause is gone, or dropped', async () => {
  let isBroken = true;
  const counter = unit('counter', { state: () => 0 }).on(Do, (_, ctx) => {
    if (isBroken) throw new Error('broken');
    ctx.state++;
  });
  const { client, deadLetters } = await start([counter]);
  for (const _ of [1, 2]) await failure(client.request(Do, { key }));
  const [first, second] = await deadLetters();
  isBroken = false;
  await client.admin.retryDeadLetter(first.id);
  await client.admin.dropDeadLetter(second.id);
  await client.settled();
  expect([await client.get(counter, key), await deadLetters()]).toEqual([1, []]);
  expect((await failure(client.admin.retryDeadLetter(first.id))).code).toBe('NOT_FOUND');
});

describe('a query', () => {
  test('sees earlier events, keeps nothing that it changes, and makes no state', async () => {
    const counter = unit('counter', { state: () => ({ n: 0, moves: list() }) })
      .on(Do, (_, ctx) => void ctx.state.n++)
      .query(Ask, async (_, ctx) => [ctx.state.n++, ctx.state.moves.push(1)]);
    const { client } = await start([counter]);
    const calls = [Do, Ask, Do, Ask].map((type) => client[type === Do ? 'send' : 'request'](type, { key }));
    expect(await Promise.all(calls)).toEqual([undefined, [1, 1], undefined, [2, 1]]);
    expect(await client.request(Ask, { key: 'new' })).toEqual([0, 1]);
    expect(await all(client.scan(counter))).toEqual([{ key, state: { n: 2, moves: [] } }]);
  });

  test.each(['emit', 'publish', 'timer', 'cancel', 'clear', 'reply'])('cannot use ctx.%s', async (call) => {
    const { client, deadLetters } = await start([unit('u', { state: () => 0 }).query(Ask, (_, ctx) => ctx[call]())]);
    expect((await failure(client.request(Ask, { key }))).message).toContain(`a query cannot use ctx.${call}`);
    expect(await deadLetters()).toEqual([]);
  });

  test('may answer undefined', async () => {
    const { client } = await start([unit('u').query(Ask, () => undefined)]);
    expect(await client.request(Ask, { key })).toBeUndefined();
  });
});

describe('an async handler', () => {
  test('holds up its own key only, and its changes show only once it has ended', async () => {
    const { open, opened } = gate();
    const journal = unit('journal', { state: () => [] }).on(Do, async ({ n }, ctx) => {
      ctx.state.push(n);
      if (n === 1) await opened;
      ctx.reply([...ctx.state]);
    });
    const { client } = await start([journal]);
    await client.request(Do, { key, n: 0 });
    const waiting = [1, 2].map((n) => client.request(Do, { key, n }));
    expect(await client.request(Do, { key: 'other', n: 3 })).toEqual([3]);
    expect(await client.get(journal, key)).toEqual([0]);
    open();
    expect((await Promise.all(waiting)).map(String)).toEqual(['0,1', '0,1,2']);
  });

  test('that never returns times out after 30 s, its late writes count for nothing, and the key moves on', async () => {
    let stuck = {};
    const journal = unit('journal', { state: () => [] }).on(Do, ({ n }, ctx) => {
      ctx.state.push(n);
      if (n !== 1) return;
      stuck = ctx;
      return new Promise(() => {});
    });
    const { client, advance, deadLetters, published } = await start([journal], { topics, graceMs: 0 });
    await Promise.all([1, 2].map((n) => client.send(Do, { key, n })));
    await advance(30 * second - 1);
    expect(stuck.signal.aborted).toBe(false);
    await advance(1);
    expect(stuck.signal.aborted).toBe(true);
    stuck.state.push('late');
    stuck.publish(News, 'late');
    await client.send(Do, { key, n: 3 });
    expect(await deadLetters()).toMatchObject([{ message: expect.stringContaining('timed out after 30000 ms') }]);
    expect([await client.get(journal, key), await published(News)]).toEqual([[2, 3], []]);
  });

  test('takes effect once and in order however many promises it awaits, with or without an idempotency key', async () => {
    const runs = [];
    const journal = unit('journal', { state: () => [] }).on(Do, async ({ n }, ctx) => {
      runs.push(n);
      for (let left = (n * 7) % 50; left > 0; left--) await null;
      ctx.reply(ctx.state.push(n));
    });
    const { client } = await start([journal]);
    const numbers = [...Array(400).keys()];
    const calls = numbers.map((n) => {
      const call = () => client.request(Do, { key: n % 80, n }, { id: n % 3 === 0 ? `call ${n}` : undefined });
      return n % 3 === 0 ? Promise.all([call(), call()]) : call().then((length) => [length, length]);
    });
    expect(await Promise.all(calls)).toEqual(numbers.map((n) => Array(2).fill(1 + Math.floor(n / 80))));
    expect(runs.sort((a, b) => a - b)).toEqual(numbers);
    for (const first of numbers.slice(0, 80))
      expect(await client.get(journal, first)).toEqual(numbers.filter((n) => n % 80 === first));
  });

  test('that waits for nothing outside has ended by the time its event is acknowledged', async () => {
    const picky = unit('picky').on(Do, async ({ n }) => {
      if ((await n) === 1) throw new Error('no');
    });
    const { client } = await start([picky]);
    const rejected = [];
    const payloads = [0, 1, 2].map((n) => ({ key, n }));
    await client.sendAll(Do, payloads, { onReject: ({ code }, index) => rejected.push([index, code]) });
    expect(rejected).toEqual([[1, 'HANDLER_FAILED']]);
  });

  test('lets nothing but promises run within its batch, such as the closing of a link', async () => {
    const order = [];
    const ticking = unit('ticking').on(Do, async ({ n }) => {
      process.nextTick(() => order.push('tick'));
      order.push(await n);
    });
    const { client } = await start([ticking]);
    await Promise.all([1, 2].map((n) => client.send(Do, { key, n })));
    expect(order).toEqual([1, 2, 'tick', 'tick']);
  });

  test('runs once for two keyless events with one idempotency key', async () => {
    const Loose = event('loose');
    let runs = 0;
    const { client } = await start([unit('loose').on(Loose, async (_, ctx) => ctx.reply(await ++runs))]);
    expect(await Promise.all([1, 2].map(() => client.request(Loose, {}, { id: 'x' })))).toEqual([1, 1]);
    expect(runs).toBe(1);
  });

  test('that is async only now and then takes effect once and in order', async () => {
    const journal = unit('journal', { state: () => [] }).on(Do, ({ n }, ctx) => {
      ctx.state.push(n);
      return n === 3 ? Promise.resolve() : undefined;
    });
    const { client } = await start([journal]);
    await Promise.all([0, 1, 2, 3, 4].map((n) => client.send(Do, { key, n })));
    await client.settled();
    expect(await client.get(journal, key)).toEqual([0, 1, 2, 3, 4]);
  });
});

describe('ctx', () => {
  test('has an id that differs per hop and firing, the clock, and a log that names the unit and key', async () => {
    const [ids, lines] = [[], []];
    const walker = unit('walker').on(Do, ({ step }, { id, now, emit, timer, log }) => {
      ids.push(id);
      log.info({ now }, 'here');
      if (step === 0) emit(Do, { key, step: 1 });
      else if (step < 3) timer('again', 5, Do, { key, step: step + 1 });
    });
    const log = { debug() {}, warn() {}, error() {}, info: (fields, text) => text === 'here' && lines.push(fields) };
    const { client, advance } = await start([walker], { log, now: 100 });
    await client.send(Do, { key, step: 0 });
    await advance(second);
    expect(new Set(ids).size).toBe(4);
    expect(lines).toEqual([100, 100, 105, 110].map((now) => ({ now, unit: 'walker', key })));
  });

  test('clear forgets the state, and a later use starts afresh', async () => {
    const counter = unit('counter', { state: () => ({ n: 0 }) }).on(Do, ({ clears, adds }, ctx) => {
      if (clears) ctx.clear();
      if (adds) ctx.state.n += adds;
    });
    const { client } = await start([counter]);
    await client.sendAll(Do, [
      { key, adds: 5 },
      { key, clears: true, adds: 1 },
    ]);
    expect(await client.get(counter, key)).toEqual({ n: 1 });
    await client.send(Do, { key, clears: true });
    expect(await client.get(counter, key)).toBeUndefined();
  });

  test.each([
    ['unknown event "next"', (ctx) => ctx.emit(Next, { key })],
    ['its key "key" must be', (ctx) => ctx.emit(Do, {})],
    ['unknown topic "news"', (ctx) => ctx.publish(News, 1)],
    ['reply must be plain data', (ctx) => ctx.reply(() => {})],
    ['ctx.timer: the delay', (ctx) => ctx.timer('t', Number.NaN, Do, { key })],
    ['100000 times', (ctx) => Array.from({ length: limits.emits + 1 }, () => ctx.reply(1))],
    ['what one event sends', (ctx) => Array.from({ length: 17 }, () => ctx.reply('x'.repeat(1_000_000)))],
  ])('fails the event with: %s', async (message, misuse) => {
    const { client } = await start([unit('u').on(Do, (_, ctx) => void misuse(ctx))]);
    const error = await failure(client.request(Do, { key }));
    expect(error).toMatchObject({ code: 'HANDLER_FAILED', message: expect.stringContaining(message) });
  });
});

test.each(['a client', 'a timer'])('a flow from %s may take 1,000 hops, and no more', async (origin) => {
  const hopper = unit('hopper', { state: () => 0 })
    .on(Next, (_, ctx) => ctx.timer('go', 1, Do, { key }))
    .on(Do, (_, ctx) => {
      ctx.state++;
      ctx.emit(Do, { key });
    });
  const { client, advance, deadLetters } = await start([hopper]);
  if (origin === 'a timer') await client.send(Next, { key });
  else expect(await failure(client.request(Do, { key }))).toMatchObject({ code: 'HOP_LIMIT', outcome: 'applied' });
  await advance(1);
  expect([await client.get(hopper, key), await deadLetters()]).toMatchObject([1000, [{ code: 'HOP_LIMIT' }]]);
});

test('a ctx that is kept past its handler has its own time, and reads the state as it is by then', async () => {
  const Keep = event('keep', { key: 'key' });
  const Write = event('write', { key: 'key' });
  const kept = [];
  const box = unit('box', { state: () => '' })
    .on(Keep, (_, ctx) => void kept.push([ctx, ctx.now]))
    .on(Write, ({ text }, ctx) => {
      ctx.state = ctx.now > 0 && text;
    });
  const { client, advance } = await start([box]);
  for (const text of ['a longer text', 'short']) await client.send(Write, { key: 'k', text });
  await client.send(Keep, { key: 'k' });
  await advance(5000);
  await client.send(Write, { key: 'k', text: 'a longer text' });
  const [[ctx, now]] = kept;
  expect([ctx.now, ctx.state]).toEqual([now, 'a longer text']);
});
