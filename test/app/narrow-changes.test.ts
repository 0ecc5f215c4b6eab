// A repair, a deploy or an erasure changes what it was asked to, and nothing beside it.
import { defineApp, event, join, topic, unit, workflow } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';
import { all, day, failure, gate, hour, second } from './rig.ts';

const [Do, Hold, Click, Buy] = ['do', 'hold', 'click', 'buy'].map((name) => event(name, { key: 'key' }));
const appOf = (...units) => defineApp({ units });
const counter = (name, options = {}) =>
  unit(name, { state: () => ({ n: 0 }), ...options }).on(Do, (_, { state }) => void state.n++);
const refuse = () => {
  throw new Error('refused');
};

async function snapshotOf({ client }) {
  await client.settled();
  const parts = await all(client.admin.snapshot());
  return async function* () {
    yield* parts;
  };
}

test('a choice that is undefined or empty is refused, and does not choose all', async () => {
  const t = await testApp(appOf(counter('it')));
  const { admin } = t.client;
  await t.client.send(Do, { key: 'a' });
  const read = await snapshotOf(t);
  const calls = [
    admin.dropDeadLetters({ key: undefined }),
    admin.retryDeadLetters({ unit: undefined }),
    admin.restoreStates(read, { unit: 'it', key: undefined }),
    admin.erase('a', { units: undefined }),
    admin.erase(''),
    t.client.select('it', { by: 'n', eq: undefined }),
  ];
  for (const { code } of await Promise.all(calls.map(failure))) expect(code).toBe('BAD_INPUT');
});

test('a set that expects no state leaves one that has come since', async () => {
  const { client } = await testApp(appOf(counter('it')));
  await client.send(Do, { key: 'a' });
  await expect(client.admin.set('it', 'a', { n: 7 }, { expected: undefined })).rejects.toThrow('has changed');
  await client.admin.set('it', 'b', { n: 7 }, { expected: undefined });
  expect([await client.get('it', 'a'), await client.get('it', 'b')]).toEqual([{ n: 1 }, { n: 7 }]);
});

test.each([
  { saved: ['till', 'checkout'], live: ['checkout', 'shop'] },
  { saved: ['checkout'], live: ['till', 'checkout'] },
])('states saved as $saved are restored as $live', async ({ saved, live }) => {
  async function renamed([first, then]) {
    const t = await testApp(appOf(counter(first)));
    if (then) await t.deploy(appOf(counter(then, { formerly: first })));
    return t;
  }
  const [from, to] = [await renamed(saved), await renamed(live)];
  await from.client.send(Do, { key: 'a' });
  await to.client.admin.restoreStates(await snapshotOf(from), { unit: live[1] });
  expect(await to.client.get(live[1], 'a')).toEqual({ n: 1 });
});

test('a filter of dead letters takes a former name', async () => {
  const t = await testApp(appOf(unit('till').on(Do, refuse)));
  await t.client.send(Do, { key: 'a' });
  await t.deploy(appOf(unit('checkout', { formerly: 'till' }).on(Do, () => {})));
  expect(await t.client.admin.retryDeadLetters({ unit: 'till' })).toBe(1);
});

test("an index's function cannot change what the next sees", async () => {
  const indexes = { least: ({ prices }) => prices.sort()[0], last: ({ prices }) => prices.at(-1) };
  const { client } = await testApp(appOf(counter('it', { state: () => ({ n: 0, prices: [9, 1] }), indexes })));
  await client.send(Do, { key: 'a' });
  expect(await client.count('it', { by: 'last', eq: 1 })).toBe(1);
});

test('a deleted field stays deleted through a rollback', async () => {
  const spend = (_, { state }) => {
    state.credit += state.voucher ?? 0;
    delete state.voucher;
  };
  const before = () => appOf(counter('it', { state: () => ({ n: 0, credit: 0 }) }));
  const after = () => appOf(unit('it', { state: () => ({ n: 0, credit: 0, voucher: 10 }) }).on(Do, spend));
  const t = await testApp(before());
  for (const app of [after(), before(), after()]) {
    await t.deploy(app);
    await t.client.send(Do, { key: 'a' });
  }
  expect(await t.client.get('it', 'a')).toEqual({ n: 1, credit: 10 });
});

test.each(['early event', 'undo'])("a deploy that drops a run's %s is refused", async (what) => {
  const appWith = (Kept) => {
    const run = (order, work) => {
      if (what === 'undo') work.undo(Kept, order);
      return work.sleep(hour);
    };
    return appOf(workflow('flow', Do, run, { waitsFor: [Kept] }));
  };
  const t = await testApp(appWith(Click));
  await t.client.send(Do, { key: 'a' });
  if (what !== 'undo') await t.client.send(Click, { key: 'a' });
  await expect(t.deploy(appWith(Buy))).rejects.toThrow('events or undos in runs, as for key "a"');
  await t.advance(hour);
  await t.deploy(appWith(Buy));
});

test("a deploy that swaps a join's sides is refused while events wait", async () => {
  const Out = topic('out');
  const pair = (left, right) =>
    join('pair', { left, right, withinMs: hour }).match((_a, _b, ctx) => ctx.publish(Out, 1));
  const t = await testApp(defineApp({ units: [pair(Click, Buy)], topics: [Out] }));
  await t.client.send(Click, { key: 'a' });
  await expect(t.deploy(defineApp({ units: [pair(Buy, Click)], topics: [Out] }))).rejects.toThrow('left or right');
});

test("a call keeps its id between attempts when its run's key is erased", async () => {
  const ids = [];
  const bank = unit('bank', { attempts: 2 }).on(Buy, (_, ctx) => ids.push(ctx.id) === 1 && refuse());
  const t = await testApp(
    appOf(
      bank,
      workflow('pay', Do, (_, work) => work.call(Buy, { key: 'bank' })),
    ),
  );
  await t.client.send(Do, { key: 'a' });
  await t.advance(0);
  await t.client.admin.erase('a');
  await t.advance(hour);
  expect(ids).toEqual([ids[0], ids[0]]);
});

test('erasing one unit does not make a start that it shares run a failed workflow again', async () => {
  let charges = 0;
  const profile = unit('profile', { timeoutMs: day })
    .on(Hold, () => gate().opened)
    .on(Do, () => {});
  const checkout = workflow('checkout', Do, (_, work) => work.step('charge', () => ++charges).then(refuse));
  const t = await testApp(appOf(profile, checkout), { graceMs: 0 });
  for (const each of [Do, Hold, Do]) {
    await t.client.send(each, { key: 'a' });
    await t.advance(second);
  }
  await t.client.admin.erase('a', { units: [profile] });
  await t.advance(second);
  expect(charges).toBe(1);
});
