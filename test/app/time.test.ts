import { event, topic, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { all, day, failure, gate, hour, minute, second, start } from './rig.ts';

const Do = event('do', { key: 'key' });
const Ring = event('ring', { key: 'key' });
const Ask = event('ask', { key: 'key' });
const Rings = topic('rings');
const key = 'k';

const alarms = (name = 'alarms', options = {}) =>
  unit(name, { state: () => 0, ...options }).on(Do, ({ set, inMs, to = key, cancel }, ctx) => {
    ctx.state++;
    if (set) ctx.timer(set, inMs, Ring, { key: to, label: `${name}.${set}` });
    if (cancel) ctx.cancel(cancel);
  });
const bell = unit('bell').on(Ring, ({ label }, ctx) => ctx.publish(Rings, `${label}@${ctx.now}`));

async function rig(units, options = {}) {
  const running = await start(units, { topics: [Rings], now: 0, ...options });
  return { ...running, rings: async () => (await running.published(Rings)).map(({ value }) => value) };
}

describe('a timer', () => {
  test('fires once; setting its name again replaces it, sooner or later; a cancelled one stays cancelled', async () => {
    const { client, advance, rings } = await rig([alarms(), bell]);
    for (const set of ['later', 'sooner', 'cancelled']) await client.send(Do, { key, set, inMs: 100 });
    await advance(10);
    await client.send(Do, { key, set: 'later', inMs: 40 * day });
    await client.send(Do, { key, set: 'sooner', inMs: 5, cancel: 'cancelled' });
    await advance(100 * day);
    expect(await rings()).toEqual(['alarms.sooner@15', `alarms.later@${40 * day + 10}`]);
    expect((await client.status()).timers).toBe(0);
  });

  test("has a name that is its unit's and key's own, and routes by its event's key", async () => {
    const { client, advance, published } = await rig([alarms('a'), alarms('b'), bell]);
    for (const from of ['x', 'y']) await client.send(Do, { key: from, set: 't', inMs: 1, to: `${from}2` });
    await advance(1);
    const rung = (await published(Rings)).map(({ key, value }) => `${key} ${value}`);
    expect(rung.sort()).toEqual(['x2 a.t@1', 'x2 b.t@1', 'y2 a.t@1', 'y2 b.t@1']);
  });

  test('starts a new flow, which neither request nor settled waits for', async () => {
    const { client, advance, deadLetters } = await rig([alarms(), unit('broken').on(Ring, () => JSON.parse('{'))]);
    expect((await failure(client.request(Do, { key, set: 't', inMs: hour }))).code).toBe('NO_REPLY');
    await client.settled();
    await advance(hour);
    await client.settled();
    expect(await deadLetters()).toMatchObject([{ event: 'ring', time: hour }]);
  });

  test('that comes due behind a slow event which cancels it does not fire', async () => {
    const { open, opened } = gate();
    const slow = alarms().on(Ask, async (_, ctx) => ctx.cancel(await opened));
    const { client, advance, rings } = await rig([slow, bell], { graceMs: 0 });
    for (const set of ['gone', 'kept']) await client.send(Do, { key, set, inMs: 10 });
    await client.send(Ask, { key });
    await advance(20);
    open('gone');
    await advance(20);
    expect(await rings()).toEqual(['alarms.kept@20']);
  });

  test('fires with thousands of others, each once', async () => {
    const { client, advance, rings } = await rig([alarms(), bell]);
    const payloads = Array.from({ length: 5000 }, (_, key) => ({ key, to: key, set: `t${key}`, inMs: 10 }));
    await client.sendAll(Do, payloads);
    await advance(10);
    expect((await rings()).sort()).toEqual(payloads.map(({ set }) => `alarms.${set}@10`).sort());
  });
});

describe('idleMs', () => {
  test('clears a key after that long without an event; reads and queries do not count', async () => {
    const idle = alarms('idle', { idleMs: minute }).query(Ask, (_, ctx) => ctx.state);
    const { client, advance } = await rig([idle, bell]);
    for (const _ of [1, 2]) {
      await client.send(Do, { key });
      await advance(minute - 1);
    }
    expect([await client.request(Ask, { key }), await client.get(idle, key)]).toEqual([2, 2]);
    await advance(1);
    expect([await client.request(Ask, { key }), await client.get(idle, key)]).toEqual([0, undefined]);
    expect(await all(client.scan(idle))).toEqual([]);
    await client.send(Do, { key });
    expect(await client.get(idle, key)).toBe(1);
  });

  test('is postponed by a pending timer, whose event still finds the state', async () => {
    const idle = alarms('idle', { idleMs: minute }).on(Ring, (_, ctx) => ctx.publish(Rings, ctx.state));
    const { client, advance, rings } = await rig([idle]);
    await client.send(Do, { key, set: 't', inMs: hour });
    await advance(hour + minute - 1);
    expect([await rings(), await client.get(idle, key)]).toEqual([[1], 1]);
    await advance(1);
    expect(await client.get(idle, key)).toBeUndefined();
  });

  test('is seen by a watcher', async () => {
    const idle = alarms('idle', { idleMs: minute });
    const { client, advance } = await rig([idle, bell]);
    await client.send(Do, { key });
    const watching = client.watch(idle, key);
    await watching.next();
    const cleared = watching.next();
    await advance(hour);
    expect(await cleared).toEqual({ done: false, value: undefined });
  });
});

describe('a topic', () => {
  const Kept = topic('kept', { retain: minute });
  const publisher = unit('publisher').on(Do, ({ n }, ctx) => {
    ctx.publish(Rings, n);
    ctx.publish(Kept, n);
  });
  const open = () => start([publisher], { topics: [Rings, Kept] });
  const publish = async (client, count, from = 0) => {
    await client.sendAll(
      Do,
      Array.from({ length: count }, (_, index) => ({ key: (from + index) % 5, n: from + index })),
    );
    await client.settled();
  };
  const read = (client, from, options = {}, which = Rings) =>
    all(client.subscribe(which, { from, follow: false, ...options }));
  const values = (publications) => publications.map(({ value }) => value);

  test('is read from now by default, which is the moment of the call', async () => {
    const { client, advance } = await open();
    await publish(client, 3);
    const subscription = client.subscribe(Rings);
    await client.send(Do, { key, n: 'new' });
    expect((await subscription.next()).value).toEqual({ key, value: 'new', cursor: expect.any(String) });
    const next = subscription.next();
    await advance(3 * day);
    await client.send(Do, { key, n: 'days later' });
    expect((await next).value.value).toBe('days later');
    const pending = subscription.next();
    await subscription.return();
    expect((await pending).done).toBe(true);
  });

  test('is ordered per publishing key, and can be read for one', async () => {
    const { client } = await open();
    await publish(client, 2000);
    const expected = Array.from({ length: 400 }, (_, index) => 5 * index + 3);
    expect(values((await read(client, 'start')).filter(({ key }) => key === '3'))).toEqual(expected);
    expect(values(await read(client, 'start', { key: 3 }))).toEqual(expected);
  });

  test('resumes from any cursor with exactly the rest', async () => {
    const { client } = await open();
    for (const from of [0, 12]) await publish(client, 12, from);
    const whole = await read(client, 'start');
    expect(whole).toHaveLength(24);
    for (const [index, { cursor }] of whole.entries()) {
      expect(values(await read(client, cursor)).sort()).toEqual(values(whole.slice(index + 1)).sort());
    }
  });

  test('keeps publications for its retention, a day by default, and then expires cursors', async () => {
    const { client, advance } = await open();
    await publish(client, 10);
    const whole = await read(client, 'start', {}, Kept);
    await advance(minute + 2 * second);
    await publish(client, 1, 10);
    expect((await failure(read(client, whole[0].cursor, {}, Kept))).code).toBe('CURSOR_EXPIRED');
    expect(values(await read(client, whole.at(-1).cursor, {}, Kept))).toEqual([10]);
    expect(values(await read(client, 'start', {}, Kept))).toEqual([10]);
    await advance(day - 2 * minute);
    expect(await read(client, 'start')).toHaveLength(11);
    await advance(minute);
    expect(values(await read(client, 'start'))).toEqual([10]);
  });

  test('refuses what is not one of its cursors', async () => {
    const { client } = await open();
    await publish(client, 1);
    const [{ cursor }] = await read(client, 'start', {}, Kept);
    for (const from of ['yesterday', '', 5, cursor]) expect((await failure(read(client, from))).code).toBe('BAD_INPUT');
  });
});
