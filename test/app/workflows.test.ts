import { defineApp, event, limits, PermanentError, unit, workflow } from 'slotmesh';
import { expect, test } from 'vitest';
import { day, failure, gate, hour, minute, second, start } from './rig.ts';

const Place = event('place', { key: 'id' }).returns();
const Approved = event('approved', { key: 'id' });
const Reserve = event('reserve', { key: 'sku' }).returns();
const Release = event('release', { key: 'sku' });
const patient = { timeoutMs: hour };

/** Runs one workflow beside a stock of five of everything, whose calls are noted in `log`. */
async function shop(fn, { units = [], kit = {}, ...options } = {}) {
  const log = [];
  const stock = unit('stock', { state: () => ({ left: 5 }) })
    .on(Reserve, ({ sku }, ctx) => {
      if (sku === 'none') throw new Error('out of stock');
      log.push(`reserve ${sku}`);
      ctx.reply(--ctx.state.left);
    })
    .on(Release, ({ sku }, ctx) => {
      if (sku === 'stuck') throw new Error('jammed');
      log.push(`release ${sku}`);
      ctx.state.left++;
    });
  const appOf = (fn, more) => {
    const checkout = workflow('checkout', Place, fn, { waitsFor: [Approved], ...options, ...more });
    return defineApp({ units: [checkout, stock, ...units] });
  };
  const running = await start(appOf(fn), kit);
  const { client } = running;
  return {
    ...running,
    log,
    redeploy: (fn, more) => running.deploy(appOf(fn, more)),
    place: (id = 'o1', rest = {}) => client.request(Place, { id, ...rest }, patient),
    begin: (id = 'o1', rest = {}) => client.send(Place, { id, ...rest }),
    run: (id = 'o1') => client.get('checkout', id),
  };
}

async function reserveAll(skus, work) {
  for (const sku of skus) {
    await work.call(Reserve, { sku });
    work.undo(Release, { sku });
  }
}

test('a run calls, waits, steps and answers its caller, and another start gets the same', async () => {
  let charges = 0;
  const { client, place, run, log, advance } = await shop(async (_, work) => {
    const left = await work.call(Reserve, { sku: 'a' });
    const { by } = await work.wait(Approved);
    return {
      left,
      by,
      receipt: await work.step('charge', () => ++charges),
      none: await work.call(Release, { sku: 'b' }),
    };
  });
  const [first, joined] = [place(), place()];
  await advance(second);
  expect(await run()).toMatchObject({
    status: 'running',
    steps: [{ status: 'done' }, { kind: 'wait', status: 'running' }],
  });
  expect(await client.count('checkout', { by: 'status', eq: 'running' })).toBe(1);
  await client.send(Approved, { id: 'o1', by: 'ada' });
  const result = { left: 4, by: 'ada', receipt: 1, none: undefined };
  expect([await first, await joined, await place()]).toEqual([result, result, result]);
  expect((await client.select('checkout', { by: 'status', eq: 'done' })).rows).toMatchObject([{ state: { result } }]);
  expect((await run()).steps.map(({ name }) => name)).toEqual(['reserve', 'approved', 'charge', 'release']);
  expect(log).toEqual(['reserve a', 'release b']);
});

test('a run is kept for retainMs from its end, however long it waited', async () => {
  let runs = 0;
  const fn = async (_, work) => {
    await work.wait(Approved);
    return work.step('count', () => ++runs);
  };
  const { client, begin, place, run, advance } = await shop(fn, { retainMs: hour });
  await begin();
  expect(await run()).toMatchObject({ status: 'running' });
  await advance(30 * day);
  await client.send(Approved, { id: 'o1' });
  await advance(59 * minute);
  expect(await place()).toBe(1);
  await advance(minute);
  expect(await run()).toBeUndefined();
  await begin();
  await client.send(Approved, { id: 'o1' });
  expect(await place()).toBe(2);
});

test('a failed run is undone, last first, before its caller hears, and only a failed undo is a dead letter', async () => {
  const { client, place, run, log, deadLetters } = await shop((_, work) =>
    reserveAll(['a', 'stuck', 'b', 'none'], work),
  );
  const error = await failure(place());
  expect(log).toEqual(['reserve a', 'reserve stuck', 'reserve b', 'release b', 'release a']);
  expect(error).toMatchObject({
    code: 'HANDLER_FAILED',
    message: expect.stringMatching(/"checkout" for key "o1".*out of stock/),
  });
  expect((await failure(place())).message).toBe(error.message);
  expect(await run()).toMatchObject({ status: 'failed', error: error.message });
  await client.settled();
  expect(await deadLetters()).toMatchObject([{ event: 'release', key: 'stuck', payload: { sku: 'stuck' } }]);
});

test('a step keeps its id through its attempts, backs off, and gives the same error on a replay', async () => {
  const attempts = [];
  const { place, advance, now } = await shop(async (_, work) => {
    const decline = ({ id, attempt }) => {
      attempts.push({ id, attempt, atMs: now() - startMs });
      throw Object.assign(attempt < 3 ? new Error('busy') : new PermanentError('declined'), { code: 402 });
    };
    const error = await work.step('charge', decline, { attempts: 9, backoff: { firstMs: minute } }).catch((it) => it);
    return [error.message, error.code, error instanceof PermanentError, await work.step('mail', ({ id }) => id)];
  });
  const startMs = now();
  const placed = place();
  await advance(10 * minute);
  const [{ id }] = attempts;
  expect(attempts).toEqual([0, minute, 2 * minute].map((atMs, at) => ({ id, attempt: at + 1, atMs })));
  expect(await placed).toEqual(['declined', 402, true, expect.not.stringContaining(id)]);
});

test('a step that hangs times out, and a fake takes its place', async () => {
  const signals = [];
  const hang = ({ signal }) => new Promise(() => signals.push(signal));
  const { place, advance, fakeStep } = await shop((_, work) => work.step('charge', hang, { timeoutMs: second }), {
    kit: { graceMs: 0 },
  });
  const failed = failure(place());
  await advance(2 * second);
  expect((await failed).message).toMatch(/step "charge" of workflow "checkout" for key "o1" failed: timed out/);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  fakeStep('checkout', 'charge', ({ key }) => `paid ${key}`);
  expect(await place('o2')).toBe('paid o2');
});

test('steps run side by side, within their concurrency', async () => {
  let [working, most] = [0, 0];
  const slow = async () => {
    most = Math.max(most, ++working);
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    return working--;
  };
  const { place } = await shop((_, work) =>
    Promise.all([1, 2, 3].map(() => work.step('charge', slow, { concurrency: 4 }))),
  );
  await Promise.all(['a', 'b', 'c', 'd'].map((id) => place(id)));
  expect(most).toBe(4);
});

test('a race, the time and random numbers are the same on every replay', async () => {
  const seen = new Set();
  const { client, place, advance, now } = await shop(async (_, work) => {
    const winner = await Promise.race([work.sleep(minute).then(() => 'sleep'), work.wait(Approved).then(() => 'wait')]);
    const drawn = [winner, work.now(), work.random()];
    seen.add(String(drawn));
    await work.sleep(new Date(work.now() + 10 * minute));
    return drawn;
  });
  const placed = place();
  await advance(second);
  const approvedMs = now();
  await client.send(Approved, { id: 'o1' });
  await advance(20 * minute);
  expect(await placed).toEqual(['wait', approvedMs, expect.any(Number)]);
  expect(seen.size).toBe(1);
});

test('events wait for their turn in order, and a wait times out', async () => {
  const { client, begin, run, advance } = await shop(async (_, work) => {
    await work.sleep(minute);
    const next = () => work.wait(Approved, { timeoutMs: minute }).catch(({ code }) => ({ n: code }));
    return [(await next()).n, (await next()).n, (await next()).n];
  });
  await begin();
  for (const n of [1, 2]) await client.send(Approved, { id: 'o1', n });
  await advance(2 * minute);
  expect((await run()).result).toEqual([1, 2, 'TIMEOUT']);
});

test("an event for a key with no run is that workflow's dead letter alone, and its retry reaches a later run", async () => {
  const audit = unit('audit', { state: () => ({ n: 0 }) }).on(Approved, (_, ctx) => void ctx.state.n++);
  const { client, begin, place, deadLetters } = await shop((_, work) => work.wait(Approved), { units: [audit] });
  await client.send(Approved, { id: 'o1' });
  const [letter] = await deadLetters();
  expect(letter).toMatchObject({ unit: 'checkout', message: expect.stringMatching(/has no run/) });
  await begin();
  await client.admin.retryDeadLetter(letter.id);
  expect(await place()).toEqual({ id: 'o1' });
  expect(await client.get(audit, 'o1')).toEqual({ n: 1 });
});

test('.late takes an event whose run has ended', async () => {
  const late = [];
  const checkout = workflow('checkout', Place, () => 'done', { waitsFor: [Approved] });
  const { client, deadLetters } = await start([checkout.late(Approved, (_, ctx) => late.push(ctx.key))]);
  await client.request(Place, { id: 'o1' });
  await client.send(Approved, { id: 'o1' });
  expect([await deadLetters(), late]).toEqual([[], ['o1']]);
});

test.each(['cancelled', 'timed out'])('a run that is %s lets its attempt end, and undoes that too', async (how) => {
  const charging = gate();
  const fn = async (_, work) => {
    await reserveAll(['a'], work);
    await work.step('charge', () => charging.opened, { timeoutMs: hour });
    work.undo(Release, { sku: 'money' });
    await work.call(Reserve, { sku: 'never' });
  };
  const { client, place, run, log, advance } = await shop(fn, { timeoutMs: minute, kit: { graceMs: 0 } });
  const failed = failure(place());
  await advance(how === 'cancelled' ? second : minute);
  if (how === 'cancelled') expect(await client.cancel('checkout', 'o1')).toBe(true);
  expect([(await run()).status, log]).toEqual(['running', ['reserve a']]);
  charging.open();
  expect((await failed).message).toContain(how);
  expect(log).toEqual(['reserve a', 'release money', 'release a']);
  expect([await client.cancel('checkout', 'o1'), await client.cancel('checkout', 'o2')]).toEqual([false, false]);
  expect((await failure(client.cancel('stock', 'o1'))).message).toMatch(
    /unknown workflow "stock": the app has checkout/,
  );
  expect(await client.admin.timers('o1')).toEqual([]);
});

test('a cancel waits for no back-off, and starts no attempt that waits for a permit', async () => {
  const [charged, charging] = [[], gate()];
  const { client, begin, run, advance } = await shop(
    ({ id }, work) => {
      const charge = () => (charged.push(id) === 1 ? Promise.reject(new Error('busy')) : charging.opened);
      return work.step('charge', charge, { attempts: 2, backoff: { firstMs: minute }, concurrency: 1 });
    },
    { kit: { graceMs: 0 } },
  );
  for (const id of ['backs off', 'works', 'queues']) await begin(id).then(() => advance(1));
  for (const id of ['backs off', 'queues']) await client.cancel('checkout', id);
  expect(await run('backs off')).toMatchObject({ status: 'failed' });
  charging.open();
  await advance(hour);
  expect([charged, (await run('queues')).status]).toEqual([['backs off', 'works'], 'failed']);
});

test('when one of several calls fails, the others end and are undone', async () => {
  const Slow = event('slow', { key: 'sku' });
  const held = gate();
  const slow = unit('slow').on(Slow, () => held.opened);
  const fn = (_, work) =>
    Promise.all([
      reserveAll(['none'], work),
      work.call(Slow, { sku: 'x' }).then(() => work.undo(Release, { sku: 'x' })),
    ]);
  const { place, run, log, advance } = await shop(fn, { units: [slow], kit: { graceMs: 0 } });
  const failed = failure(place());
  await advance(second);
  expect(await run()).toMatchObject({ status: 'running', error: expect.stringMatching(/out of stock/) });
  held.open();
  await failed;
  expect(log).toEqual(['release x']);
});

test('a call follows its flow through hops and another workflow, and a failure after its reply is a dead letter', async () => {
  const [Fan, Child] = [event('fan'), event('child', { key: 'id' })];
  const fan = unit('fan').on(Fan, ({ emits }, ctx) => {
    for (const [name, payload] of emits) ctx.emit({ Fan, Reserve, Release }[name], payload);
  });
  const child = workflow('child', Child, ({ fails }, work) =>
    work.sleep(second).then(() => (fails ? Promise.reject(new Error('no')) : 7)),
  );
  const fn = async (_, work) => [
    await work.call(Fan, {
      emits: [
        ['Fan', { emits: [['Release', { sku: 'a' }]] }],
        ['Release', { sku: 'b' }],
      ],
    }),
    await work.step('look', () => log.length),
    await work.call(Fan, {
      emits: [
        ['Reserve', { sku: 'c' }],
        ['Fan', { emits: [['Release', { sku: 'stuck' }]] }],
      ],
    }),
    await work.call(Child, { id: 'c1' }),
    await work.call(Child, { id: 'c2', fails: true }).catch(({ message }) => message),
    await work.call(event('unheard-of'), {}).catch(({ code }) => code),
  ];
  const { place, log, advance, deadLetters } = await shop(fn, { units: [fan, child] });
  const placed = place();
  await advance(minute);
  expect(await placed).toEqual([undefined, 2, 4, 7, 'workflow "child" for key "c2" failed: no', 'UNKNOWN_EVENT']);
  expect(await deadLetters()).toMatchObject([{ key: 'stuck' }]);
});

const waitAfter = (skus) => async (_, work) => {
  await reserveAll(skus, work);
  return (await work.wait(Approved)).n;
};

test.each([
  ['another payload', waitAfter(['b']), /step 1 is the call "reserve".*another payload/],
  ['another step', (_, work) => work.step('check', () => {}), /step 1 is the call "reserve".*the step "check"/],
  ['fewer steps', (_, work) => work.call(Reserve, { sku: 'a' }), /step 2 is the undo "release".*returns before it/],
])('code with %s pauses a run, which goes on after a rollback with the events that came', async (_, changed, cause) => {
  const { client, place, run, log, redeploy, deadLetters, advance } = await shop(waitAfter(['a']));
  const placed = place();
  await redeploy(changed);
  await client.send(Approved, { id: 'o1', n: 3 });
  await advance(second);
  const [letter, ...others] = await deadLetters();
  expect([letter.message, others]).toEqual([expect.stringMatching(cause), []]);
  expect(await run()).toMatchObject({ status: 'running', paused: expect.stringMatching(cause) });
  await redeploy(waitAfter(['a']));
  await client.admin.retryDeadLetter(letter.id);
  expect([await placed, log]).toEqual([3, ['reserve a']]);
});

test('a run that is paused between attempts goes on with the same id, and one that only waits can be cancelled', async () => {
  const ids = [];
  const charge = ({ id, attempt }) => (ids.push(id) && attempt === 1 ? Promise.reject(new Error('busy')) : 'paid');
  const fn = ({ id }, work) =>
    id === 'o1' ? work.step('charge', charge, { attempts: 2 }) : waitAfter(['a'])({}, work);
  const { client, begin, place, run, log, redeploy, deadLetters, advance } = await shop(fn);
  await Promise.all([begin('o1'), begin('o2')]);
  await redeploy(() => 'changed');
  await advance(second);
  await client.cancel('checkout', 'o2');
  expect(await deadLetters()).toHaveLength(1);
  expect([(await run('o2')).status, log]).toEqual(['failed', ['reserve a', 'release a']]);
  await redeploy(fn);
  expect([await place(), ids]).toEqual(['paid', [ids[0], ids[0]]]);
});

test('work.version lets old runs and new ones take their own ways, and old code leaves new runs alone', async () => {
  const { client, begin, run, log, redeploy, deadLetters } = await shop(waitAfter(['a']));
  await begin('old');
  await redeploy((order, work) => waitAfter(work.version >= 2 ? ['box', 'a'] : ['a'])(order, work), { version: 2 });
  for (const id of ['new', 'newer']) await begin(id).then(deadLetters);
  for (const id of ['old', 'new']) await client.send(Approved, { id, n: id });
  expect([(await run('old')).result, (await run('new')).result, log.length]).toEqual(['old', 'new', 5]);
  await redeploy(waitAfter(['a']));
  await client.send(Approved, { id: 'newer' });
  expect(await deadLetters()).toMatchObject([{ message: expect.stringMatching(/began under version 2/) }]);
});

test.each([
  [
    (_, work) => work.step('charge', () => () => {}),
    /step "charge" of workflow "checkout" for key "o1".*cannot be stored/,
  ],
  [() => () => {}, /for key "o1" failed: its result cannot be stored/],
  [() => new Promise(() => {}), /awaits something other than `work`/],
  [(_, work) => work.step('outer', () => work.sleep(1)), /work.sleep was used inside a step/],
  [(_, work) => work.step('charge', () => {}, { attemps: 2 }), /did you mean "attempts"/],
  [(_, work) => work.sleep(work.now() + day), /new Date\(time\)/],
  [(_, work) => work.wait(Release), /an event of the workflow's waitsFor, found "release"/],
])('a mistake is named to the caller: %s', async (fn, cause) => {
  const { place } = await shop(fn);
  expect((await failure(place())).message).toMatch(cause);
});

test('a long run calls its function a few times, not once a step, and one past the limit is undone', async () => {
  let calls = 0;
  const { place, log } = await shop(async ({ id }, work) => {
    calls++;
    await reserveAll(['a'], work);
    if (id === 'endless') for (let at = 0; at <= limits.runSteps; at++) void work.wait(Approved);
    let sum = 0;
    for (let at = 0; at < 300; at++) sum += await work.step('add', () => at);
    return sum;
  });
  expect(await place()).toBe((299 * 300) / 2);
  expect(calls).toBeLessThan(70);
  expect((await failure(place('endless'))).message).toMatch(/past the limit of 50000 steps/);
  expect(log).toEqual(['reserve a', 'reserve a', 'release a']);
});

test('a run goes on when its workflow and its events are renamed', async () => {
  const appOf = (suffix) => {
    const named = (name, options) => [name + suffix, { ...options, ...(suffix && { formerly: name }) }];
    const [Start, Go, Count] = ['start', 'go', 'count'].map((name) => event(...named(name, { key: 'id' })));
    const counter = unit('counter', { state: () => ({ n: 0 }) }).on(Count, (_, ctx) => ctx.reply(++ctx.state.n));
    const fn = async ({ id }, work) => [
      await work.call(Count, { id }),
      await work.sleep(minute),
      (await work.wait(Go)).n,
      await work.step('look', () => suffix),
      await work.call(Count, { id }),
    ];
    const [name, options] = named('flow', { waitsFor: [Go] });
    return defineApp({ units: [workflow(name, Start, fn, options), counter] });
  };
  const { client, deploy, advance } = await start(appOf(''));
  await client.send(await client.event('start'), { id: 'a' });
  await client.send(await client.event('go'), { id: 'a', n: 7 });
  await deploy(appOf('2'));
  await advance(minute);
  expect((await client.get('flow2', 'a')).result).toEqual([1, undefined, 7, '2', 2]);
});
