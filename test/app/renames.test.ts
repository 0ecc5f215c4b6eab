import {
  counter,
  dedupe,
  defineApp,
  event,
  join,
  list,
  rateLimiter,
  schedule,
  topic,
  topK,
  unit,
  window,
  workflow,
} from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { runSink } from '../../src/connectors/run-sink.ts';
import { all, failure, gate, hour, minute, second, start } from './rig.ts';

const key = 'k';

/** One shop, all of whose names end in `name`, and formerly ended in `formerly`. */
function shop(name: string, formerly?: string, outside = { isDown: false, ids: [] as string[], wait: async () => {} }) {
  const was = (stem: string) => ({ formerly: formerly && stem + formerly });
  const Buy = event(`buy${name}`, { key: 'key', ...was('buy') }).returns<number>();
  const Book = event(`book${name}`, { key: 'key', ...was('book') });
  const Sold = topic(`sold${name}`, was('sold'));
  const till = unit(`till${name}`, {
    state: () => ({ items: list() }),
    indexes: { size: ({ items }) => items.length },
    ...was('till'),
  })
    .on(Buy, async ({ item, bookInMs, cancels }, ctx) => {
      outside.ids.push(ctx.id);
      if (outside.isDown) throw new Error('the bank is down');
      await outside.wait();
      if (bookInMs) ctx.timer('book', bookInMs, Book, { key: ctx.key });
      if (cancels) ctx.cancel('book');
      ctx.publish(Sold, item);
      ctx.reply(ctx.state.items.push(item));
    })
    .on(Book, (_, ctx) => void ctx.state.items.push('booked'));
  return { Buy, Sold, till, outside, app: defineApp({ units: [till], topics: [Sold] }) };
}

describe.each([
  ['a rename', [['2', '1']]],
  ['a rename and a rollback', [['2', '1'], ['1']]],
  [
    'a second rename',
    [
      ['2', '1'],
      ['3', '2'],
    ],
  ],
  ['a second rename, and a rollback to code without formerly', [['2', '1'], ['2'], ['3', '2'], ['2']]],
  [
    'a rename back',
    [
      ['2', '1'],
      ['1', '2'],
    ],
  ],
])('through %s', (_, editions) => {
  /** Deploys each edition in turn, calling `between` under each but the last, and gives that one. */
  async function rename({ deploy }, first, between = async (_edition) => {}) {
    let edition = first;
    for (const [name, formerly] of editions) {
      await between(edition);
      edition = shop(name, formerly, first.outside);
      await deploy(edition.app);
    }
    return edition;
  }

  test('states, collections, publications, cursors and idempotency keys are carried over', async () => {
    const first = shop('1');
    const kit = await start(first.app);
    const { client } = kit;
    const [items, cursors] = [[], []];
    const last = await rename(kit, first, async ({ Buy, Sold }) => {
      items.push(`item ${items.length}`);
      await client.request(Buy, { key, item: items.at(-1) }, { id: items.at(-1) });
      await client.settled();
      cursors.push((await all(client.subscribe(Sold, { from: 'start', follow: false }))).at(-1).cursor);
    });
    for (const [at, item] of items.entries()) {
      expect(await client.request(last.Buy, { key, item }, { id: item })).toBe(at + 1);
    }
    const watching = client.watch(last.till, key);
    expect((await watching.next()).value).toEqual({ items });
    await client.request(last.Buy, { key, item: 'last' });
    items.push('last');
    expect((await watching.next()).value).toEqual({ items });
    await watching.return();
    expect(await all(client.scan(last.till))).toEqual([{ key, state: { items } }]);
    expect(await client.count(last.till, { by: 'size', eq: items.length })).toBe(1);
    expect((await kit.published(last.Sold)).map(({ value }) => value)).toEqual(items);
    for (const [at, from] of cursors.entries()) {
      const rest = await all(client.subscribe(last.Sold, { from, follow: false }));
      expect(rest.map(({ value }) => value)).toEqual(items.slice(at + 1));
    }
  });

  test('timers fire once, and can be listed, put off and cancelled', async () => {
    const first = shop('1');
    const kit = await start(first.app);
    const { client, advance } = kit;
    const last = await rename(kit, first, async ({ Buy }) => {
      for (const key of ['fires', 'cancelled']) await client.send(Buy, { key, item: '', bookInMs: minute });
    });
    const name = editions.at(-1)[0];
    expect(await client.admin.timers('fires')).toMatchObject([{ unit: `till${name}`, event: `book${name}` }]);
    await client.send(last.Buy, { key: 'cancelled', item: '', cancels: true });
    await advance(hour);
    const booked = async (key) => (await client.get(last.till, key)).items.filter(Boolean);
    expect([await booked('fires'), await booked('cancelled'), await kit.deadLetters()]).toEqual([['booked'], [], []]);
  });

  test('a dead letter shows the names of now, and its retry keeps its ctx.id', async () => {
    const first = shop('1');
    const kit = await start(first.app);
    const { outside } = first;
    outside.isDown = true;
    await failure(kit.client.request(first.Buy, { key, item: 'late' }));
    const last = await rename(kit, first);
    outside.isDown = false;
    const names = { event: last.Buy.name, unit: last.till.name };
    const [letter] = await all(kit.client.deadLetters(names));
    expect(letter).toMatchObject(names);
    await kit.client.admin.retryDeadLetter(letter.id);
    await kit.client.settled();
    expect([await kit.client.get(last.till, key), outside.ids[1]]).toEqual([{ items: ['late'] }, outside.ids[0]]);
  });

  test('waiting events keep their order, also with a repair', async () => {
    const first = shop('1');
    const kit = await start(first.app, { graceMs: 0 });
    const { opened, open } = gate();
    first.outside.wait = () => opened;
    const items = [];
    const buy = ({ Buy }) => kit.client.send(Buy, { key, item: items[items.push(items.length) - 1] });
    const last = await rename(kit, first, buy);
    await buy(last);
    const deleting = kit.client.admin.delete(last.till, key);
    await buy(last);
    open();
    await Promise.all([deleting, kit.client.settled()]);
    expect((await kit.published(last.Sold)).map(({ value }) => value)).toEqual(items);
    expect(await kit.client.get(last.till, key)).toEqual({ items: items.slice(-1) });
  });
});

test('callers may go on using former names, while lists and errors give the new ones', async () => {
  const [first, third] = [shop('1'), shop('3', '2')];
  const { client, deploy } = await start(first.app);
  const following = client.subscribe(first.Sold);
  for (const { app } of [shop('2', '1'), third]) await deploy(app);
  for (const name of ['1', '2', '3']) await client.request(await client.event(`buy${name}`), { key, item: name });
  for (const name of ['1', '2', '3']) {
    expect(await client.get(`till${name}`, key)).toEqual({ items: ['1', '2', '3'] });
    expect((await following.next()).value.value).toBe(name);
  }
  await following.return();
  expect(await client.outline()).toMatchObject({
    events: [{ name: 'buy3' }, { name: 'book3' }],
    units: [{ name: 'till3', events: ['buy3', 'book3'] }],
    topics: ['sold3'],
  });
  expect((await failure(client.get('nope', key))).message).toContain('the app has till3');
  third.outside.isDown = true;
  expect((await failure(client.request(first.Buy, { key }))).message).toContain('unit "till3" failed on "buy3"');
});

test('a former name cannot be given to something new, with or without formerly, and no option accepts that', async () => {
  const { client, deploy } = await start(shop('1').app);
  await client.request(shop('1').Buy, { key, item: 'mine' });
  expect(() => defineApp({ units: [shop('2', '1').till, unit('till1')] })).toThrow(/cannot be used again/);
  expect(() => defineApp({ units: [], topics: ['a', 'b'].map((it) => topic(it, { formerly: 'c' })) })).toThrow(/both/);
  for (const edition of [shop('2', '1'), shop('3', '2')]) await deploy(edition.app);
  const { till, Sold } = shop('3');
  for (const name of ['1', '2']) {
    for (const parts of [
      { units: [till, unit(`till${name}`)], topics: [Sold] },
      { units: [till, unit('other').on(event(`buy${name}`), () => {})], topics: [Sold] },
      { units: [till], topics: [Sold, topic(`sold${name}`)] },
    ]) {
      expect((await failure(deploy(defineApp(parts), { acceptLoss: true }))).message).toContain(
        'would share their data',
      );
    }
  }
  expect(await client.get(till, key)).toEqual({ items: ['mine'] });
});

test('a formerly that comes late is a loss of what the new name has stored, and then brings the old data back', async () => {
  const { client, deploy } = await start(shop('1').app);
  await client.request(shop('1').Buy, { key, item: 'old' });
  await deploy(shop('2').app, { acceptLoss: true });
  await client.request(shop('2').Buy, { key, item: 'new' });
  const { app, till } = shop('2', '1');
  expect((await failure(deploy(app))).message).toContain('"till2" would have the data of "till1" in place of its own');
  await deploy(app, { acceptLoss: true });
  expect(await client.get(till, key)).toEqual({ items: ['old'] });
});

test.each([false, true])(
  'built-in units, windows and joins are carried over (and rolled back: %s)',
  async (rollsBack) => {
    const Out = topic('out');
    function edition(name: string, formerly?: string) {
      const was = (stem: string) => ({ formerly: formerly && stem + formerly });
      const [Hit, Buy, Call, Passed] = ['hit', 'buy', 'call', 'passed'].map((stem) =>
        event(stem + name, { key: 'key', time: 'at', ...was(stem) }),
      );
      const summing = (stem: string, span: object) =>
        window(stem + name, { ...span, state: () => ({ n: 0 }), ...was(stem) })
          .on(Hit, (_, ctx) => void ctx.state.n++)
          .close((ctx) => ctx.publish(Out, `${stem} ${ctx.state.n}`));
      const units = [
        counter(`count${name}`, Hit, was('count')),
        topK(`top${name}`, Hit, { item: 'item', score: 'at', ...was('top') }),
        dedupe(`once${name}`, Hit, { to: Passed, ...was('once') }),
        unit('passed').on(Passed, (_, ctx) => ctx.publish(Out, 'passed')),
        rateLimiter(`limit${name}`, Call, { limit: 1, perMs: hour, ...was('limit') }),
        summing('tumbling', { size: minute }),
        summing('gap', { gap: minute }),
        join(`pairs${name}`, { left: Hit, right: Buy, withinMs: minute, ...was('pairs') }).match((hit, _, ctx) =>
          ctx.publish(Out, `pair ${hit.item}`),
        ),
      ];
      return { Hit, Buy, Call, name, app: defineApp({ units, topics: [Out] }) };
    }
    const editions = [edition('1'), edition('2', '1'), ...(rollsBack ? [edition('1')] : [])];
    const { client, deploy, advance, now, published, deadLetters } = await start(editions[0].app);
    const allowed = [];
    for (const [item, { app, Hit, Call }] of editions.entries()) {
      await deploy(app);
      await client.sendAll(Hit, [{ key, item, at: now() }], { feed: 'hits' });
      allowed.push((await client.request(Call, { key, at: now() })).allowed);
      await advance(second);
    }
    const { Buy, name } = editions.at(-1);
    const n = editions.length;
    await client.send(Buy, { key, at: now() });
    expect(allowed).toEqual(editions.map((_, at) => at === 0));
    expect(await client.get(`count${name}`, key)).toEqual({ count: n });
    expect((await client.get(`top${name}`, key)).top).toHaveLength(n);
    const { feeds } = await client.status();
    expect(feeds).toMatchObject([{ event: `hit${name}`, units: expect.arrayContaining([`gap${name}`]) }]);
    await client.admin.forgetFeed('hits');
    await advance(hour);
    const results = [`gap ${n}`, ...editions.map((_, item) => `pair ${item}`), 'passed', `tumbling ${n}`];
    expect([(await published(Out)).map(({ value }) => value).sort(), await deadLetters()]).toEqual([results, []]);
  },
);

test('runs of a workflow, and schedules, go on through renames and a rollback', async () => {
  const done = [];
  function edition(name: string, formerly?: string) {
    const was = (stem: string) => ({ formerly: formerly && stem + formerly });
    const [Place, Reserve, Release, Approve, Tick] = ['place', 'reserve', 'release', 'approve', 'tick'].map((stem) =>
      event(stem + name, { key: 'key', ...was(stem) }),
    );
    const stock = unit(`stock${name}`, was('stock'))
      .on(Reserve, (_, ctx) => void done.push(`reserve ${ctx.key}`))
      .on(Release, (_, ctx) => void done.push(`release ${ctx.key}`))
      .on(Tick, () => void done.push('tick'));
    const run = async (order, work) => {
      await work.call(Reserve, order);
      work.undo(Release, order);
      await work.sleep(minute);
      await work.wait(Approve);
      return work.step('charge', () => done.push(`charge ${order.key}`) && 'paid');
    };
    const checkout = workflow(`checkout${name}`, Place, run, { waitsFor: [Approve], ...was('checkout') });
    const schedules = [schedule('hourly', { cron: '0 * * * *' }, Tick, { key })];
    return { Place, Approve, checkout, app: defineApp({ units: [checkout, stock], schedules }) };
  }
  const [first, second, third] = [edition('1'), edition('2', '1'), edition('3', '2')];
  const { client, deploy, advance, deadLetters } = await start(first.app);
  await client.send(first.Place, { key: 'a' });
  await deploy(second.app);
  await client.send(second.Place, { key: 'b' });
  await client.send(second.Approve, { key: 'a' });
  await deploy(first.app);
  await advance(minute);
  await deploy(third.app);
  expect(await client.request(third.Place, { key: 'a' })).toBe('paid');
  expect(await client.cancel(third.checkout, 'b')).toBe(true);
  await advance(hour);
  expect([done, await deadLetters()]).toEqual([['reserve a', 'reserve b', 'charge a', 'release b', 'tick'], []]);
});

test('a sink goes on from its position, which stays under the first name', async () => {
  const [first, second] = [shop('1'), shop('2', '1')];
  const { client, deploy } = await start(first.app);
  const store = { topics: [], values: [], cursor: undefined };
  const write = async ({ to, publications }) => {
    store.values.push(...publications.map(({ value }) => value));
    store.cursor = to;
    return [];
  };
  const sink = { open: async ({ topic }) => store.topics.push(topic) && { cursor: store.cursor, write, close() {} } };
  for (const [item, { Buy, Sold }] of [first, second, first].entries()) {
    await client.send(Buy, { key, item });
    await client.settled();
    await runSink(client, sink, { name: 'sales', topic: Sold, follow: false });
    await deploy(second.app);
  }
  expect(store).toMatchObject({ topics: ['sold1', 'sold1', 'sold1'], values: [0, 1, 2] });
});
