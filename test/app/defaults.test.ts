import { defineApp, event, list, map, topic, unit, window } from 'slotmesh';
import { expect, test } from 'vitest';
import { all, second, start } from './rig.ts';

const key = 'k';
const Do = event<{ key: string }>('do', { key: 'key' });
const appOf = (state, handler, options = {}) =>
  defineApp({ units: [unit('u', { state, ...options }).on(Do, handler)] });
const counting = appOf(
  () => ({ n: 0 }),
  (_, { state }) => void state.n++,
);

/** Runs each app in turn on one event, and gives the state after each. */
async function statesUnder(...apps) {
  const { client, deploy } = await start(apps[0]);
  const states = [];
  for (const app of apps) {
    await deploy(app);
    await client.send(Do, { key });
    await client.settled();
    states.push(await client.get('u', key));
  }
  return states;
}

test('added fields and collections get their defaults, and outlast a rollback', async () => {
  const wider = appOf(
    () => ({ n: 0, cents: 0, log: list(), toString: 1 }),
    (_, { state }) => {
      state.cents += 5;
      state.log.push(state.cents);
    },
  );
  expect((await statesUnder(counting, wider, counting, wider)).at(-1)).toEqual({
    n: 2,
    cents: 10,
    log: [5, 10],
    toString: 1,
  });
});

test('reads show a default before any handler has stored it', async () => {
  const { client, deploy } = await start(counting);
  await client.send(Do, { key });
  await deploy(
    appOf(
      () => ({ n: 0, tags: map() }),
      () => {},
    ),
  );
  const state = { n: 1, tags: new Map() };
  expect([await client.get('u', key), await all(client.scan('u'))]).toEqual([state, [{ key, state }]]);
});

test('migrate sees the state as it was stored, and its result gets the defaults', async () => {
  const migrate = (old) => ({ was: Object.keys(old) });
  const next = appOf(
    () => ({ was: [], cents: 1 }),
    (_, { state }) => void state.cents++,
    { version: 2, migrate },
  );
  expect((await statesUnder(counting, next))[1]).toEqual({ was: ['n'], cents: 2 });
});

test.each([
  ['deletes', ({ state }) => delete state.coupon, {}],
  ['assigns a state without', (ctx) => Object.assign(ctx, { state: {} }), {}],
  ['sets to undefined', ({ state }) => Object.assign(state, { coupon: undefined }), { coupon: undefined }],
])('a field that a handler %s does not come back, while an added one comes', async (_, spend, left) => {
  const spending = appOf(
    () => ({ coupon: 'welcome' }),
    (_, ctx) => {
      ctx.timer('inline', second, Do, { key });
      spend(ctx);
    },
  );
  const wider = appOf(
    () => ({ coupon: 'welcome', cents: 0 }),
    (_, { state }) => void state.cents++,
  );
  expect(await statesUnder(spending, wider, wider)).toStrictEqual([left, { ...left, cents: 1 }, { ...left, cents: 2 }]);
});

test.each([
  [[7], [1, 2]],
  [new Map([['a', 1]]), { size: 0, n: 0 }],
  [null, { n: 0 }],
  [5, { n: 0 }],
  [{ a: 1 }, [1, 2]],
  [{ a: 1 }, {}],
  [{ inner: {} }, { inner: { n: 0 } }],
])('the state %o stays as it is under the default %o', async (stored, fresh) => {
  const writing = appOf(
    () => null,
    (_, ctx) => {
      ctx.state = stored;
    },
  );
  const reading = appOf(
    () => fresh,
    (_, ctx) => void ctx.state,
  );
  expect((await statesUnder(writing, reading))[1]).toEqual(stored);
});

test('state() runs once to learn its fields and once for a state that lacks some, whose draw then lasts', async () => {
  let draws = 0;
  const drawing = appOf(
    () => ({ n: 0, id: ++draws }),
    (_, { state }) => void state.n++,
  );
  const states = await statesUnder(counting, drawing, drawing, drawing);
  expect([states.map(({ id }) => id), draws]).toEqual([[undefined, 2, 2, 2], 2]);
});

test("an open window's state gets added fields too, and not deleted ones", async () => {
  const Closed = topic('closed');
  const windowed = (state, handler) => {
    const sums = window('u', { size: second, state }).on(Do, handler);
    return defineApp({ units: [sums.close((ctx) => ctx.publish(Closed, ctx.state))], topics: [Closed] });
  };
  const { client, deploy, advance, published } = await start(
    windowed(
      () => ({ coupon: 1 }),
      async (_, { state }) => void delete state.coupon,
    ),
  );
  for (const key of ['touched', 'untouched']) await client.send(Do, { key });
  await deploy(
    windowed(
      () => ({ coupon: 1, cents: 0 }),
      (_, { state }) => {
        state.cents += 5;
      },
    ),
  );
  expect(await client.get('u', 'untouched')).toEqual([
    { start: expect.any(Number), end: expect.any(Number), state: { cents: 0 } },
  ]);
  await client.send(Do, { key: 'touched' });
  await advance(2 * second);
  expect(Object.fromEntries((await published(Closed)).map(({ key, value }) => [key, value]))).toEqual({
    touched: { cents: 5 },
    untouched: { cents: 0 },
  });
});
