import { event, topic, unit, window, workflow } from 'slotmesh';
import { expect, test } from 'vitest';
import { hashText } from '../../src/base/hash.ts';
import { partitionOf } from '../../src/wire/partitions.ts';
import people, { leaveTraces, Order, person, SignedUp, SignUp, Wander } from '../erasing/units.ts';
import { all, day, failure, gate, hour, minute, second, start } from './rig.ts';

const [ada, bob] = ['ada@example.com', 'bob@example.com'];
const noFollow = { from: 'start', follow: false };
const snapshotText = async (client) =>
  (await all(client.admin.snapshot()))
    .flatMap(({ rows = [], undelivered = [] }) => [...rows, ...undelivered].flat())
    .map((field) => (typeof field === 'object' ? Buffer.from(field).toString() : field))
    .join('\n');

test("erase leaves nothing of a key in any slot, and all of another's", async () => {
  const { client, deadLetters } = await start(people);
  await leaveTraces(client, ada, 'order 1');
  await leaveTraces(client, bob, 'order 2');
  expect(await snapshotText(client)).toContain(ada);

  const counts = { states: 1, timers: 1, events: 0, deadLetters: 1, replies: 2, publications: 2 };
  expect(await client.admin.erase(ada)).toEqual({ ...counts, away: [] });
  expect(await snapshotText(client)).not.toContain('ada@');
  expect(await client.get(person, bob)).toEqual({ signUps: 2, addresses: [bob] });
  expect(await client.admin.timers(bob)).toHaveLength(1);
  expect((await deadLetters()).map(({ key }) => key)).toEqual([bob]);
  expect(await client.request(Order, { key: 'order 2', buyer: bob }, { id: 'first' })).toBe(bob);
  expect(Object.values(await client.admin.erase(ada))).toEqual([0, 0, 0, 0, 0, 0, []]);
});

test('a used id still runs nothing, until its day is over, and a new one starts the key anew', async () => {
  const { client, advance } = await start(people);
  await leaveTraces(client, ada, 'order 1');
  await client.admin.erase(ada);
  const erased = { code: 'ERASED', outcome: 'unknown' };
  expect(await failure(client.request(SignUp, { key: ada }, { id: 'first' }))).toMatchObject(erased);
  expect(await failure(client.request(Order, { key: 'order 1', buyer: ada }, { id: 'first' }))).toMatchObject(erased);
  await client.send(SignUp, { key: ada }, { id: 'first' });
  expect(await client.get(person, ada)).toBeUndefined();

  await client.send(SignUp, { key: ada }, { id: 'second' });
  await advance(day + hour);
  await client.send(SignUp, { key: ada }, { id: 'first' });
  expect((await client.get(person, ada)).signUps).toBe(2);
});

test("every cursor goes on with the next publication that is left, also one that was given with the key's own", async () => {
  const { client } = await start(people);
  const neighbours = Array.from({ length: 200 }, (_, at) => `key ${at}`).filter(
    (key) => partitionOf(key) === partitionOf(ada),
  );
  const keys = Array.from({ length: 36 }, (_, at) => (at % 3 === 0 ? ada : neighbours[at % 2]));
  await client.sendAll(
    SignUp,
    keys.map((key) => ({ key })),
  );
  await client.settled();
  const before = await all(client.subscribe(SignedUp, noFollow));
  const restOf = async ({ cursor }) =>
    (await all(client.subscribe(SignedUp, { from: cursor, follow: false }))).map(({ key }) => key).sort();
  const rests = await Promise.all(before.map(restOf));
  expect((await client.admin.erase(ada)).publications).toBe(12);
  expect(await Promise.all(before.map(restOf))).toEqual(rests.map((rest) => rest.filter((key) => key !== ada)));
});

const Work = event('work', { key: 'key' }).returns();
const Ask = event('ask', { key: 'key' }).returns();

test('it waits for no handler or back-off, and those who wait for their events are told', async () => {
  const [started, never] = [gate(), gate()];
  let signalOfAda: AbortSignal;
  const slow = unit('slow', { state: () => ({ n: 0 }) }).on(Work, async (_, ctx) => {
    if (ctx.key === ada) signalOfAda = ctx.signal;
    started.open();
    await never.opened;
    ctx.state.n++;
  });
  const Retry = event('retry', { key: 'key' }).returns();
  const failing = unit('failing', { attempts: 5 }).on(Retry, () => Promise.reject(new Error('not yet')));
  const front = unit('front').on(Ask, ({ to }, ctx) => ctx.emit(Work, { key: to }));
  const { client, advance, deadLetters } = await start([slow, failing, front]);
  const calls = [
    client.request(Work, { key: ada }),
    client.request(Work, { key: ada }, { id: 'queued' }),
    client.request(Retry, { key: ada }),
    client.request(Ask, { key: bob, to: ada }),
    client.request(Ask, { key: bob, to: ada }, { id: 'through bob' }),
    // Its flow is held up at another key, and its reports will find no row.
    client.request(Ask, { key: ada, to: bob }, { id: 'through ada' }),
  ].map(failure);
  await started.opened;
  await client.get(slow, ada);

  expect((await client.admin.erase(ada)).events).toBe(5);
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(calls.map(() => 'ERASED'));
  expect(signalOfAda.reason?.message).toMatch(/erased/);
  never.open();
  await advance(hour);
  expect(await client.get(slow, ada)).toBeUndefined();
  expect(await client.get(slow, bob)).toEqual({ n: 1 });
  expect(await deadLetters()).toEqual([]);
});

test("events on their way do not bring the key back, and a client's that come meanwhile are not lost", async () => {
  const { client, connect } = await start(people);
  const other = await connect();
  // All of them, since one that came after the fence would rightly start the key anew.
  await Promise.all(Array.from({ length: 20 }, () => other.send(Wander, { key: ada, left: 40 })));
  expect((await client.admin.erase(ada)).events).toBeGreaterThan(0);
  expect(await failure(other.settled())).toMatchObject({ code: 'ERASED' });
  expect(await snapshotText(client)).not.toContain('ada@');

  let isErasing = true;
  const erasing = client.admin.erase(ada).finally(() => (isErasing = false));
  while (isErasing) await other.request(SignUp, { key: ada });
  await erasing;
  const left = await all(client.subscribe(SignedUp, noFollow));
  expect(left).toHaveLength((await client.get(person, ada)).signUps);
});

test('with units, the others keep their states, publications, timers, and the events that they share', async () => {
  const [Own, Both, Fail] = ['own', 'both', 'fail'].map((name) => event(name, { key: 'key' }).returns());
  const Changes = topic('changes');
  const held = gate();
  let isBroken = true;
  const unitNamed = (name: string) =>
    unit(name, { state: () => ({ n: 0 }), indexes: { n: ({ n }) => n } })
      .on(Both, async ({ waits }, ctx) => {
        if (waits) await held.opened;
        ctx.state.n++;
        ctx.publish(Changes, name);
        ctx.timer('later', day, Both, { key: ctx.key });
      })
      .on(Fail, (_, ctx) => {
        if (isBroken) throw new Error('broken');
        ctx.state.n += 10;
      });
  const [customer, order, invoice] = [
    unitNamed('customer'),
    unitNamed('order').on(Own, (_, ctx) => ctx.reply('kept')),
    unitNamed('invoice'),
  ];
  const { client, deadLetters } = await start([customer, order, invoice], { topics: [Changes] });
  await client.request(Own, { key: 42 }, { id: 'x' });
  await client.send(Both, { key: 42 });
  await failure(client.request(Fail, { key: 42 }));
  void client.send(Both, { key: 42, waits: true });
  await client.get(order, 42);

  expect(await client.admin.erase(42, { units: [customer] })).toMatchObject({ states: 1, timers: 1, publications: 1 });
  isBroken = false;
  held.open();
  await client.admin.retryDeadLetter((await deadLetters())[0].id);
  await client.settled();
  expect(await Promise.all([customer, order, invoice].map((it) => client.get(it, 42)))).toEqual([
    undefined,
    { n: 12 },
    { n: 12 },
  ]);
  expect(await client.count(customer, { by: 'n' })).toBe(0);
  expect((await client.admin.timers(42)).map(({ unit }) => unit).sort()).toEqual(['invoice', 'order']);
  expect((await all(client.subscribe(Changes, noFollow))).map(({ value }) => value)).toEqual([
    'order',
    'invoice',
    'order',
    'invoice',
  ]);
  expect(await client.request(Own, { key: 42 }, { id: 'x' })).toBe('kept');
});

test('a run goes with its steps, its callers and its parent are told, and its key can start another', async () => {
  const [Place, Pay, Charge] = ['place', 'pay', 'charge'].map((name) => event(name, { key: 'key' }).returns());
  const started = gate();
  let signal: AbortSignal;
  const bank = unit('bank').on(Charge, (_, ctx) => ctx.reply('charged'));
  const payment = workflow('payment', Pay, async ({ key, stalls }, work) => {
    // Enough for the steps to become a collection.
    for (let step = 0; step < 10; step++) await work.step('note', () => key);
    await work.call(Charge, { key: 'bank' });
    if (!stalls) return key;
    const stall = (attempt) => {
      ({ signal } = attempt);
      started.open();
      return gate().opened;
    };
    await Promise.all([work.sleep(day), work.step('stall', stall)]);
  });
  const checkout = workflow('checkout', Place, (_, work) => work.call(Pay, { key: ada }).catch(({ code }) => code));
  const { client, deadLetters } = await start([bank, payment, checkout]);
  const calls = [{}, { id: 'once' }].map((options) =>
    failure(client.request(Pay, { key: ada, stalls: true }, options)),
  );
  await started.opened;
  const parent = client.request(Place, { key: 'order 1' });
  while (!(await client.get(checkout, 'order 1')));
  await client.get(payment, ada);

  expect(await client.admin.erase(ada, { units: [payment] })).toMatchObject({ states: 1, timers: 1, replies: 1 });
  expect([...(await Promise.all(calls)).map(({ code }) => code), await parent]).toEqual(['ERASED', 'ERASED', 'ERASED']);
  expect(signal.aborted).toBe(true);
  expect(await snapshotText(client)).not.toContain('ada@');
  expect([await client.count(payment, { by: 'status' }), await deadLetters()]).toEqual([0, []]);
  expect(await client.request(Pay, { key: ada }, { id: 'anew' })).toBe(ada);
  await client.admin.erase(ada);
  expect(await snapshotText(client)).not.toContain('ada@');
});

test("the events that a key's run, id or schedule has sent to another key run once, and no longer name it", async () => {
  const [Pay, Order, Charge, Plan] = ['pay', 'order', 'charge', 'plan'].map((name) =>
    event(name, { key: 'key' }).returns(),
  );
  const [started, held] = [gate(), gate()];
  const ids: string[] = [];
  const bank = unit('bank', { state: () => ({ n: 0 }), timeoutMs: day }).on(Charge, async ({ fails }, ctx) => {
    ids.push(ctx.id);
    started.open();
    await held.opened;
    if (fails) throw new Error('declined');
    ctx.reply(++ctx.state.n);
  });
  const payment = workflow('payment', Pay, ({ fails }, work) => work.call(Charge, { key: 'bank', fails }));
  const shop = unit('shop')
    .on(Order, (_, ctx) => ctx.emit(Charge, { key: 'bank' }))
    .on(Plan, (_, ctx) => ctx.schedule('fee', { cron: '* * * * * *' }, Charge, { key: 'bank' }));
  const { client, advance, deadLetters } = await start([bank, payment, shop]);
  const calls = [failure(client.request(Pay, { key: ada, fails: true }))];
  await started.opened;
  calls.push(failure(client.request(Order, { key: ada }, { id: 'once' })));
  const bobs = [client.request(Pay, { key: bob }), client.request(Order, { key: bob }, { id: 'once' })];
  await client.send(Plan, { key: ada });
  await advance(second);

  await client.admin.erase(ada);
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(['ERASED', 'ERASED']);
  expect(await snapshotText(client)).not.toContain('ada@');
  held.open();
  expect(await Promise.all(bobs)).toEqual([expect.any(Number), expect.any(Number)]);
  await client.settled().catch(() => {});
  expect([await client.get(bank, 'bank'), ids.length, new Set(ids).size]).toEqual([{ n: 4 }, 5, 5]);
  expect(await deadLetters()).toMatchObject([{ key: 'bank', message: expect.stringContaining('declined') }]);
  expect(await snapshotText(client)).not.toContain('ada@');
});

test("a key's schedules end, with their keyless ticks, and another key's go on", async () => {
  const [Plan, Own] = ['plan', 'own'].map((name) => event(name, { key: 'key' }));
  const Keyless = event('keyless');
  const held = gate();
  const ticks: string[] = [];
  const planner = unit('planner')
    .on(Plan, ({ key }, ctx) => {
      ctx.schedule('own', { cron: '* * * * *' }, Own, { key });
      ctx.schedule('keyless', { cron: '* * * * *' }, Keyless, { of: key });
    })
    .on(Own, ({ key }) => void ticks.push(`own ${key}`));
  const reporter = unit('reporter', { timeoutMs: day }).on(Keyless, async ({ of }, { signal }) => {
    await held.opened;
    if (!signal.aborted) ticks.push(`keyless ${of}`);
  });
  const { client, advance } = await start([planner, reporter]);
  await client.sendAll(Plan, [{ key: ada }, { key: bob }]);
  await advance(2 * minute);

  expect(await client.admin.erase(ada, { units: [planner] })).toMatchObject({ timers: 2, events: 2 });
  expect(await snapshotText(client)).not.toContain('ada@');
  ticks.length = 0;
  held.open();
  await advance(minute);
  expect([...new Set(ticks)].sort()).toEqual([`keyless ${bob}`, `own ${bob}`]);
});

test('events, steps and repairs that wait for a permit or a back-off go, and no permit is lost', async () => {
  const [Pay, Retry] = ['pay', 'retry'].map((name) => event(name, { key: 'key' }).returns());
  const [started, held] = [gate(), gate()];
  const ran: string[] = [];
  const hold = async (key: string) => {
    ran.push(key);
    if (ran.length === 2) started.open();
    await held.opened;
    return key;
  };
  const slow = unit('slow', { state: () => ({}), concurrency: 1 }).on(Work, async ({ key }, ctx) =>
    ctx.reply(await hold(key)),
  );
  const payment = workflow('payment', Pay, ({ key }, work) => work.step('charge', () => hold(key), { concurrency: 1 }));
  const refund = workflow('refund', Retry, ({ key }, work) =>
    work.step('refund', () => Promise.reject(new Error(key)), { attempts: 5 }),
  );
  const { client, advance, deadLetters } = await start([slow, payment, refund]);
  const ask = (key: string) => [Work, Pay].map((type) => client.request(type, { key }));
  const first = ask('first');
  await started.opened;
  const calls = [...ask(ada), client.request(Retry, { key: ada }), client.admin.set(slow, ada, { ada })].map(failure);
  const last = ask(bob);
  while ((await client.admin.timers(ada)).length === 0);

  await client.admin.erase(ada);
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(calls.map(() => 'ERASED'));
  expect(await snapshotText(client)).not.toContain('ada@');
  held.open();
  expect(await Promise.all([...first, ...last])).toEqual(['first', 'first', bob, bob]);
  await advance(hour);
  expect([ran, await deadLetters()]).toEqual([['first', 'first', bob, bob], []]);
});

test('open windows go, and never close', async () => {
  const Sale = event('sale', { key: 'key', time: 'time' });
  const Totals = topic('totals');
  const hourly = window('hourly', { size: hour, state: () => ({ n: 0 }) })
    .on(Sale, (_, ctx) => void ctx.state.n++)
    .close((ctx) => ctx.publish(Totals, ctx.state.n));
  const { client, feed, closeWindows } = await start([hourly], { topics: [Totals] });
  const sales = await feed('sales', Sale);
  await sales.send(...[ada, bob].map((key) => ({ key, time: 1000 })));
  expect(await client.admin.erase(ada)).toMatchObject({ states: 1 });
  expect(await snapshotText(client)).not.toContain('ada@');
  await closeWindows();
  expect((await all(client.subscribe(Totals, noFollow))).map(({ key }) => key)).toEqual([bob]);
});

test('a key that only starts like the erased one, or holds a zero, is left alone', async () => {
  const { client } = await start(people);
  const others = Array.from({ length: 60 }, (_, at) => `a\0${at}`);
  await Promise.all(['a', ...others].map((key) => client.request(SignUp, { key }, { id: 'first' })));
  expect(await client.admin.erase('a')).toMatchObject({ states: 1, timers: 1, replies: 1, publications: 1 });
  expect(await Promise.all(others.map((key) => client.request(SignUp, { key }, { id: 'first' })))).toEqual(others);
});

test('a key with the same 32-bit hash keeps its replies', async () => {
  const [erased, twin] = ['user39709@example.com', 'user123270@example.com'];
  expect(hashText(erased)).toBe(hashText(twin));
  const { client } = await start(people);
  const order = () => client.request(Order, { key: 'order 1', buyer: twin }, { id: 'first' });
  await order();
  await client.admin.erase(erased);
  expect(await order()).toBe(twin);
});

test('bad input is refused, and erases nothing', async () => {
  const { client } = await start(people);
  await client.send(SignUp, { key: ada });
  const codeOf = async (key, options?) => (await failure(client.admin.erase(key, options))).code;
  expect(await codeOf(ada, { units: ['person', 'persons'] })).toBe('UNKNOWN_UNIT');
  expect(await codeOf(ada, { units: [] })).toBe('BAD_INPUT');
  expect(await codeOf(ada, { units: 'person' })).toBe('BAD_INPUT');
  expect(await codeOf(ada, { unit: 'person' })).toBe('BAD_INPUT');
  expect(await codeOf([ada, undefined])).toBe('INVALID_EVENT');
  expect(await client.get(person, ada)).toBeDefined();
});
