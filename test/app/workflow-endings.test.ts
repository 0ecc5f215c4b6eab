// Every run can end, and none ends with a wrong result or in silence.
import { defineApp, event, schedule, unit, workflow } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';
import { framesOf } from '../../src/base/stack.ts';
import { day, gate, hour, minute, second } from './rig.ts';

const Place = event('place', { key: 'id' }).returns();
const Child = event('child', { key: 'id' }).returns();
const Approved = event('approved', { key: 'id' });
const Rejected = event('rejected', { key: 'id' });
const Reserve = event('reserve', { key: 'id' });
const Release = event('release', { key: 'id' });

const start = (units, more = {}, options = {}) => testApp(defineApp({ units, ...more }), options);
const letters = async (t) => (await t.deadLetters()).map(({ event, message }) => [event, message]);
const statusOf = async (t, key, name = 'wf') => (await t.client.get(name, key)).status;
const releases = (log) => unit('stock').on(Release, ({ id }) => void log.push(id));
const refuse = (message) => {
  throw new Error(message);
};

async function retryAll(t) {
  for (const { id } of await t.deadLetters()) await t.client.admin.retryDeadLetter(id);
  await t.advance(second);
}

test("a step's error has none of our frames, so a node does not take it for its own if it goes unhandled", async () => {
  const wf = workflow('wf', Place, (_, work) => work.step('mail', () => refuse('down')).catch(framesOf));
  const t = await start([wf]);
  expect(await t.client.request(Place, { id: 'a' })).toEqual([]);
});

test('each tick of a schedule starts a run, and one that finds the last under way is a dead letter', async () => {
  let runs = 0;
  const wf = workflow('wf', Place, async (_, work) => {
    const run = await work.step('report', () => ++runs);
    await work.sleep(run === 10 ? 30 * hour : second);
  });
  const audit = unit('audit', { state: () => ({ ticks: 0 }) }).on(Place, (_, ctx) => void ctx.state.ticks++);
  const schedules = [schedule('nightly', { cron: '0 3 * * *' }, Place, { id: 'sales' })];
  const t = await start([wf, audit], { schedules }, { now: Date.UTC(2030, 0, 1) });
  await t.advance(11 * day);
  expect([runs, await letters(t)]).toEqual([10, [['place', expect.stringContaining('still under way')]]]);
  await retryAll(t);
  expect([runs, await letters(t), await t.client.get(audit, 'sales')]).toEqual([11, [], { ticks: 11 }]);
});

test('a run starts the next under its own key as it ends, and cannot wait for it', async () => {
  let runs = 0;
  const wf = workflow('wf', Place, async (order, work) => {
    if (order.id === 'waits') return work.call(Place, order);
    await work.step('count', () => ++runs);
    await work.sleep(hour);
    void work.call(Place, order);
  });
  const t = await start([wf]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(3.5 * hour);
  expect(runs).toBe(4);
  await expect(t.client.request(Place, { id: 'waits' })).rejects.toThrow('cannot wait for its own key');
});

test('a call that a .failed handler took throws, unless that handler replies', async () => {
  const stock = unit('stock')
    .on(Child, () => refuse('down'))
    .failed(Child, ({ id }, _, ctx) => void (id === 'replies' && ctx.reply('later')));
  const t = await start([workflow('wf', Place, (order, work) => work.call(Child, order)), stock]);
  await expect(t.client.request(Place, { id: 'silent' })).rejects.toThrow('down');
  expect(await t.client.request(Place, { id: 'replies' })).toBe('later');
});

test('an undo that is a workflow and fails is a dead letter, whose retry runs it anew with the same ids', async () => {
  const ids = [];
  const refund = workflow('refund', Child, (_, work) =>
    work.step('refund', ({ id }) => ids.push(id) < 3 && refuse('the bank is down')),
  );
  const audit = unit('audit', { state: () => ({ seen: 0 }) }).on(Child, (_, ctx) => void ctx.state.seen++);
  const wf = workflow('wf', Place, (order, work) => {
    work.undo(Child, order);
    refuse('declined');
  });
  const t = await start([wf, refund, audit]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(second);
  for (let retries = 0; retries < 2; retries++) {
    expect(await letters(t)).toEqual([['child', expect.stringContaining('the bank is down')]]);
    await retryAll(t);
  }
  expect([await statusOf(t, 'a', 'refund'), await letters(t), ids]).toEqual(['done', [], Array(3).fill(ids[0])]);
  expect(await t.client.get(audit, 'a')).toEqual({ seen: 1 });
});

test.each([
  [Rejected, Approved],
  [Approved, Rejected],
])('of events that came before a race, the first wins: $name', async (first, then) => {
  const race = async (_, work) => {
    await work.sleep(minute);
    return Promise.race([Approved, Rejected].map((it) => work.wait(it).then(() => it.name)));
  };
  const t = await start([workflow('wf', Place, race, { waitsFor: [Approved, Rejected] })]);
  for (const each of [Place, first, then]) await t.client.send(each, { id: 'a' });
  await t.advance(2 * minute);
  expect((await t.client.get('wf', 'a')).result).toBe(first.name);
});

test('a forced cancel ends runs that wait for each other, and undoes them', async () => {
  const log = [];
  const wf = workflow('wf', Place, async ({ id, other }, work) => {
    work.undo(Release, { id });
    await work.sleep(1);
    return work.call(Place, { id: other });
  });
  const t = await start([wf, releases(log)]);
  for (const [id, other] of ['ab', 'ba']) await t.client.send(Place, { id, other });
  await t.advance(second);
  await t.client.cancel(wf, 'a');
  await t.advance(hour);
  expect(log).toEqual([]);
  await t.client.cancel(wf, 'a', { force: true });
  await t.advance(second);
  expect([await statusOf(t, 'a'), await statusOf(t, 'b'), log]).toEqual(['failed', 'failed', ['a', 'b']]);
  expect((await t.client.get(wf, 'a')).steps[1].error).toContain('may have happened');
});

test('a forced cancel ends a paused run whose step is due', async () => {
  const log = [];
  const charge = (order, work) => {
    work.undo(Release, order);
    return work.step('charge', () => refuse('busy'), { attempts: 3 });
  };
  const t = await start([workflow('wf', Place, charge), releases(log)]);
  await t.client.send(Place, { id: 'a' });
  await t.deploy(defineApp({ units: [workflow('wf', Place, () => 1), releases(log)] }));
  await t.advance(second);
  expect(await letters(t)).toHaveLength(1);
  await expect(t.client.admin.delete('wf', 'a')).rejects.toThrow('cancel it first');
  await t.client.cancel('wf', 'a', { force: true });
  await t.advance(second);
  expect([await statusOf(t, 'a'), log]).toEqual(['failed', ['a']]);
});

test('calls that are too large to begin together fail the run, which is undone', async () => {
  const log = [];
  const wf = workflow('wf', Place, async (order, work) => {
    work.undo(Release, order);
    await work.sleep(1);
    await Promise.all(Array.from({ length: 20 }, (_, id) => work.call(Reserve, { id, data: Buffer.alloc(1e6) })));
  });
  const t = await start([wf, releases(log).on(Reserve, () => {})]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(second);
  expect([(await t.client.get(wf, 'a')).error, log]).toEqual([expect.stringContaining('begin together'), ['a']]);
});

test('many callers get a large result', async () => {
  const result = (_, work) => work.wait(Approved).then(() => Buffer.alloc(1e6));
  const t = await start([workflow('wf', Place, result, { waitsFor: [Approved] })]);
  const calls = Array.from({ length: 20 }, () => t.client.request(Place, { id: 'a' }));
  await t.client.send(Approved, { id: 'a' });
  expect((await Promise.all(calls)).map(({ length }) => length)).toEqual(Array(20).fill(1e6));
});

test('a call ends whose flow fails in one hop, and replies beside a workflow in another', async () => {
  const [Fan, Bad, Slow] = ['fan', 'bad', 'slow'].map((name) => event(name, { key: 'id' }).returns());
  const hops = unit('hops')
    .on(Fan, (order, ctx) => {
      ctx.emit(Bad, order);
      ctx.emit(Child, order);
      ctx.emit(Slow, { id: 'z' });
    })
    .on(Bad, () => refuse('bad'))
    .on(Child, (_, ctx) => ctx.reply('accepted'))
    .on(Slow, (_, ctx) => ctx.attempt < 2 && refuse('busy'), { attempts: 2 });
  const wf = workflow('wf', Place, (order, work) => work.call(Fan, order));
  const t = await start([wf, hops, workflow('child', Child, () => 1)]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(minute);
  expect(await statusOf(t, 'a')).toBe('failed');
});

test('a step sees nothing of an event that another unit failed', async () => {
  const shipped = [];
  const { opened, open } = gate();
  const ship = async ({ id }, work) => {
    let address = 'home';
    void work.wait(Approved).then((it) => {
      address = it.address;
    });
    // So many that the test kit keeps the function in memory, as a node does.
    for (let step = 0; step < 40; step++) await work.sleep(1);
    await work.step('ship', async () => (id === 'first' ? opened : shipped.push(address)), { concurrency: 1 });
    return address;
  };
  const check = unit('check').on(Approved, () => refuse('no such address'));
  const t = await start([workflow('wf', Place, ship, { waitsFor: [Approved] }), check], {}, { graceMs: 0 });
  for (const [each, id] of [
    [Place, 'first'],
    [Place, 'a'],
    [Approved, 'a'],
  ]) {
    await t.client.send(each, { id, address: 'nowhere' });
    await t.advance(second);
  }
  open();
  expect([await t.client.request(Place, { id: 'a' }), shipped]).toEqual(['home', ['home']]);
  expect(await letters(t)).toHaveLength(1);
});

test('a deploy that mends a throw begins nothing in the run that it failed', async () => {
  const log = [];
  const reserve = ({ id }, ctx) => (ctx.attempt < 2 ? refuse('busy') : log.push(id));
  const appOf = (isMended) => {
    const wf = workflow('wf', Place, async (_, work) => {
      const slow = work.call(Reserve, { id: 'slow' });
      await work.sleep(1);
      if (!isMended) refuse('a bug');
      await Promise.all([slow, work.call(Reserve, { id: 'after the failure' })]);
    });
    return defineApp({
      units: [wf, unit('stock').on(Reserve, reserve, { attempts: 2, backoff: { firstMs: minute } })],
    });
  };
  const t = await testApp(appOf(false));
  await t.client.send(Place, { id: 'a' });
  await t.advance(second);
  await t.deploy(appOf(true));
  await t.advance(hour);
  expect([await statusOf(t, 'a'), log]).toEqual(['failed', ['slow']]);
});

test('a misspelt fake fails the step, which does not run', async () => {
  const t = await start([workflow('wf', Place, (_, work) => work.step('charge', () => 'real'))]);
  t.fakeStep('wf', 'chrage', () => 'fake');
  await expect(t.client.request(Place, { id: 'a' })).rejects.toThrow('has faked "chrage"');
});

test.each([
  ['{"status":402}', (_, work) => work.step('charge', () => Promise.reject({ status: 402 }))],
  ['takes an event and { timeoutMs }', (_, work) => work.wait(Approved, 100)],
])('a run fails with its cause: %s', async (cause, fn) => {
  const t = await start([workflow('wf', Place, fn, { waitsFor: [Approved] })]);
  await expect(t.client.request(Place, { id: 'a' })).rejects.toThrow(cause);
});

const undoing = (Undo) =>
  workflow('wf', Place, (order, work) => {
    work.undo(Undo, order);
    refuse('declined');
  });

test('two workflows that fail on one undo leave a dead letter each', async () => {
  const t = await start([
    undoing(Child),
    ...['bill', 'ship'].map((name) => workflow(name, Child, () => refuse('down'))),
  ]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(second);
  expect((await t.deadLetters()).map(({ unit }) => unit).sort()).toEqual(['bill', 'ship']);
});

test('the retry of an undo runs the failed workflows that it calls anew, with the same ids', async () => {
  const ids = [];
  const wire = (_, work) => work.step('wire', ({ id }) => ids.push(id) < 2 && refuse('the answer was lost'));
  const refund = workflow('refund', Child, (order, work) => work.call(Release, order));
  const t = await start([undoing(Child), refund, workflow('transfer', Release, wire)]);
  await t.client.send(Place, { id: 'a' });
  await t.advance(second);
  await retryAll(t);
  expect([ids, await statusOf(t, 'a', 'refund'), await letters(t)]).toEqual([[ids[0], ids[0]], 'done', []]);
});
