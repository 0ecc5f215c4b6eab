import { event, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { all, day, failure, gate, second, start } from './rig.ts';

/** Counts itself at its key, then does as its payload says. */
const Step = event('step', { key: 'key' }).returns();
const gates = new Map();
const steps = unit('steps', { state: () => 0, timeoutMs: day }).on(Step, ({ reply, next = [], fails, waits }, ctx) => {
  ctx.state++;
  if (fails) throw new Error(fails);
  if (reply !== undefined) ctx.reply(`${reply}${ctx.state}`);
  for (const step of next) ctx.emit(Step, step);
  return gates.get(waits)?.opened;
});

function newGate() {
  const made = { ...gate(), waits: gates.size };
  gates.set(made.waits, made);
  return made;
}

const counts = async (client) => Object.fromEntries((await all(client.scan(steps))).map((it) => [it.key, it.state]));

describe('request and replies', () => {
  test('request gives the first reply from any hop, and the flow goes on', async () => {
    const { client } = await start([steps]);
    const flow = { key: 'a', next: [{ key: 'b', reply: 'b', next: [{ key: 'c', reply: 'c' }] }] };
    expect(await client.request(Step, flow)).toBe('b1');
    await client.settled();
    expect(await counts(client)).toEqual({ a: 1, b: 1, c: 1 });
    expect(await all(client.replies(Step, flow))).toEqual(['b2', 'c2']);
  });

  test('a flow that ends without a reply is NO_REPLY, and was applied', async () => {
    const { client } = await start([steps]);
    for (const next of [[], [{ key: 'b' }, { key: 'c', next: [{ key: 'd' }] }]]) {
      const error = await failure(client.request(Step, { key: 'a', next }));
      expect(error).toMatchObject({ code: 'NO_REPLY', outcome: 'applied' });
      expect(await all(client.replies(Step, { key: 'a', next }))).toEqual([]);
    }
  });

  test('replies gives every reply of a wide flow', async () => {
    const { client } = await start([steps]);
    const next = Array.from({ length: 3000 }, (_, key) => ({ key, reply: `${key}-` }));
    expect(new Set(await all(client.replies(Step, { key: 'a', next }))).size).toBe(3000);
  });

  test("a failure tells the first hop's outcome, and earlier hops stay committed", async () => {
    const { client } = await start([steps]);
    expect(await failure(client.request(Step, { key: 'a', fails: 'boom' }))).toMatchObject({
      code: 'HANDLER_FAILED',
      outcome: 'not-applied',
      message: 'unit "steps" failed on "step" for key "a": boom',
    });
    const flow = { key: 'a', next: [{ key: 'b', fails: 'boom' }] };
    expect(await failure(client.request(Step, flow))).toMatchObject({ code: 'HANDLER_FAILED', outcome: 'applied' });
    const replies = client.replies(Step, { ...flow, reply: 'a' });
    expect((await replies.next()).value).toBe('a2');
    expect((await failure(replies.next())).code).toBe('HANDLER_FAILED');
    expect(await counts(client)).toEqual({ a: 2 });
    await client.settled();
  });
});

describe('timeoutMs and signal', () => {
  test('a call waits 30 s, and then says what it knows of the outcome', async () => {
    const { client, advance } = await start([steps], { graceMs: 0 });
    const { waits, open } = newGate();
    const errors = [];
    client.request(Step, { key: 'a', waits }).catch((error) => errors.push(error));
    client.request(Step, { key: 'b', next: [{ key: 'c', waits }] }, { timeoutMs: 60_000 }).catch((e) => errors.push(e));
    await advance(25 * second);
    expect(errors).toEqual([]);
    await advance(6 * second);
    expect(errors).toMatchObject([{ code: 'TIMEOUT', outcome: 'unknown' }]);
    await advance(30 * second);
    expect(errors[1]).toMatchObject({ code: 'TIMEOUT', outcome: 'applied' });
    open();
    await client.settled();
    expect(await counts(client)).toEqual({ a: 1, b: 1, c: 1 });
  });

  test('a call that is aborted before it leaves is not applied, and later ones are', async () => {
    const { client } = await start([steps]);
    const controller = new AbortController();
    const { signal } = controller;
    const early = client.send(Step, { key: 'a' }, { signal });
    controller.abort();
    const calls = [
      ...[early, client.request(Step, { key: 'a' }, { signal }), client.sendAll(Step, [{ key: 'a' }], { signal })],
      ...[client.get(steps, 'a', { signal }), client.settled({ signal }), all(client.watch(steps, 'a', { signal }))],
    ];
    for (const error of await Promise.all(calls.map(failure))) {
      expect(error).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
    }
    expect(await client.request(Step, { key: 'a', reply: 'a' })).toBe('a1');
  });
});

describe('an idempotency key', () => {
  const flow = { key: 'a', next: [{ key: 'b', next: [{ key: 'c', reply: 'c' }] }] };

  test('gives every client the same reply from a later hop, and runs the flow once in 24 h', async () => {
    const { client, connect, advance } = await start([steps]);
    const other = await connect();
    const id = 'order-1';
    expect(await Promise.all([client, other].map((it) => it.request(Step, flow, { id })))).toEqual(['c1', 'c1']);
    await advance(day - 1);
    expect(await (await connect()).request(Step, flow, { id })).toBe('c1');
    await advance(1);
    expect(await other.request(Step, flow, { id })).toBe('c2');
  });

  test('is scoped to event and key', async () => {
    const [Other, Loose] = [event('other', { key: 'key' }), event('loose')];
    const relay = (payload, ctx) => ctx.emit(Step, payload);
    const { client } = await start([steps, unit('relay').on(Other, relay).on(Loose, relay)]);
    for (const type of [Step, Other, Step, Other])
      for (const key of 'ab') await client.send(type, { key }, { id: 'x' });
    for (const _ of [1, 2]) await client.send(Loose, { key: 'c' }, { id: 'x' });
    await client.settled();
    expect(await counts(client)).toEqual({ a: 2, b: 2, c: 1 });
  });

  test.each(['send', 'request'])('gives replies all of them, after a %s that asked for fewer', async (call) => {
    const { client } = await start([steps]);
    const replying = { key: 'a', next: [{ key: 'b', reply: 'b', next: [{ key: 'c', reply: 'c' }] }] };
    await client[call](Step, replying, { id: 'x' });
    expect(await client.request(Step, replying, { id: 'x' })).toBe('b1');
    expect(await all(client.replies(Step, replying, { id: 'x' }))).toEqual(['b1', 'c1']);
  });

  test('repeats a failure, and NO_REPLY', async () => {
    const { client, deadLetters } = await start([steps]);
    for (const _ of [1, 2]) {
      expect((await failure(client.request(Step, { key: 'a', fails: 'x' }, { id: '1' }))).code).toBe('HANDLER_FAILED');
      expect((await failure(client.request(Step, { key: 'a' }, { id: '2' }))).code).toBe('NO_REPLY');
    }
    expect([await counts(client), (await deadLetters()).length]).toEqual([{ a: 1 }, 1]);
  });

  test('joins a flow that is still under way', async () => {
    const { client, connect } = await start([steps]);
    const { waits, open } = newGate();
    const slow = { key: 'a', reply: 'a', waits };
    await failure(client.request(Step, slow, { id: 'x', timeoutMs: 20 }));
    const again = (await connect()).request(Step, slow, { id: 'x' });
    open();
    expect(await again).toBe('a1');
  });

  test('makes a whole sendAll safe to repeat', async () => {
    const { client } = await start([steps]);
    for (const length of [2, 3]) await client.sendAll(Step, Array(length).fill({ key: 'a' }), { id: 'file' });
    expect(await counts(client)).toEqual({ a: 3 });
  });
});

describe('settled', () => {
  test("waits for every hop of this client's events, and for no other's", async () => {
    const { client, connect, advance } = await start([steps], { graceMs: 0 });
    const { waits, open } = newGate();
    await client.send(Step, { key: 'a', next: [{ key: 'b', waits, next: [{ key: 'c' }] }] });
    const settling = client.settled().then(() => counts(client));
    await (await connect()).settled();
    await advance(10 * second);
    open();
    expect(await settling).toEqual({ a: 1, b: 1, c: 1 });
  });

  test('covers sends that were not awaited, and rejects once for their dead letters', async () => {
    const { client } = await start([steps]);
    void client.send(Step, { key: 'a', fails: 'first' });
    void client.send(Step, { key: 'b', next: [{ key: 'c', fails: 'second' }] });
    const error = await failure(client.settled());
    expect(error).toMatchObject({ code: 'HANDLER_FAILED', message: expect.stringContaining('and 1 more') });
    await client.settled();
  });
});

describe('sendAll', () => {
  test('reads a source no faster than the cluster takes it', async () => {
    let handled = 0;
    const { client } = await start([steps, unit('spy').on(Step, () => void handled++)]);
    let aheadMax = 0;
    async function* source() {
      for (let read = 0; read < 100_000; read++) {
        aheadMax = Math.max(aheadMax, read - handled);
        yield { key: 'a' };
      }
    }
    expect(await client.sendAll(Step, source())).toBe(100_000);
    expect(await counts(client)).toEqual({ a: 100_000 });
    // The client's read-ahead, and what a busy node may have committed to the key's mailbox.
    expect(aheadMax).toBeLessThanOrEqual(32_768 + 10_000);
  });

  test('reads only a little of a new kind of event before the first are acknowledged', async () => {
    let read = 0;
    const readByThen: number[] = [];
    const { client } = await start([unit('spy').on(Step, () => void readByThen.push(read))]);
    function* source() {
      for (; read < 2000; read++) yield { key: 'a' };
    }
    expect(await client.sendAll(Step, source())).toBe(2000);
    expect(readByThen[0]).toBeLessThanOrEqual(512);
  });

  test('stops at a refused item, unless it can tell onReject', async () => {
    const { client } = await start([steps]);
    const payloads = [{ key: 'a' }, {}, { key: 'a', fails: 'x' }, { key: 'a' }];
    expect((await failure(client.sendAll(Step, payloads))).message).toMatch(/^item 1: /);
    const rejected = [];
    await client.sendAll(Step, payloads, { onReject: ({ code }, index) => rejected.push(`${index} ${code}`) });
    expect([rejected, await counts(client)]).toEqual([['1 INVALID_EVENT', '2 HANDLER_FAILED'], { a: 3 }]);
  });

  test("passes on the source's own error, after what came before it", async () => {
    const { client } = await start([steps]);
    function* source() {
      yield { key: 'a' };
      throw new RangeError('torn');
    }
    await expect(client.sendAll(Step, source())).rejects.toThrow(RangeError);
    expect(await counts(client)).toEqual({ a: 1 });
  });
});

test("scan gives every key of its unit once, and no other unit's", async () => {
  const alike = (name) => unit(name, { state: () => name.repeat(200) }).on(Step, (_, ctx) => void ctx.state);
  const units = ['step', 'step!', 'step 2'].map(alike);
  const { client } = await start(units);
  await client.sendAll(
    Step,
    Array.from({ length: 4000 }, (_, key) => ({ key })),
  );
  for (const one of units) {
    const found = await all(client.scan(one));
    expect([found.length, new Set(found.map(({ key }) => key)).size]).toEqual([4000, 4000]);
    expect(new Set(found.map(({ state }) => state))).toEqual(new Set([one.state()]));
  }
});

test('watch gives the state now, then its changes, skipping those that a slow watcher missed', async () => {
  const { client } = await start([steps]);
  const watching = client.watch(steps, 'a');
  expect(await watching.next()).toEqual({ done: false, value: undefined });
  const changed = watching.next();
  await client.send(Step, { key: 'a' });
  expect((await changed).value).toBe(1);
  for (const _ of [2, 3, 4]) await client.send(Step, { key: 'a' });
  expect((await watching.next()).value).toBe(4);
  const last = watching.next();
  await client.close();
  expect((await last).done).toBe(true);
});

test('close lets events that are on their way commit', async () => {
  const { client, connect } = await start([steps]);
  const other = await connect();
  const sending = other.send(Step, { key: 'a' });
  await other.close();
  await sending;
  expect((await failure(other.get(steps, 'a'))).code).toBe('CLOSED');
  expect(await client.get(steps, 'a')).toBe(1);
});
