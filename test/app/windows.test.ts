import fc from 'fast-check';
import { defineApp, event, limits, map, topic, unit, window } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { describe, expect, test } from 'vitest';
import { day, failure, hour, minute, second, start } from './rig.ts';

const At = event('at', { key: 'key', time: 'time' });
const Now = event('now', { key: 'key' });
const Closed = topic('closed');
const topics = [Closed];

const collecting = (options, type = At) =>
  window('times', { ...options, state: () => [] })
    .on(type, (_, ctx) => void ctx.state.push(ctx.time))
    .close((ctx) => ctx.publish(Closed, [ctx.start, ctx.end, ctx.state]));

async function rig(units, options = {}) {
  const running = await start([units].flat(), { topics, now: 0, ...options });
  return {
    ...running,
    send: (...times) =>
      running.client.sendAll(
        At,
        times.map((time) => ({ key: 'k', time })),
      ),
    closed: async () => (await running.published(Closed)).map(({ value }) => value),
  };
}

describe('on a live cluster', () => {
  test('a window is [start, end) from the epoch, and closes when its key sees end + lateness, 60 s by default', async () => {
    const { send, closed } = await rig(collecting({ size: hour }));
    await send(-1, 0, hour - 1, hour, hour + minute - 1, 5);
    expect(await closed()).toEqual([[-hour, 0, [-1]]]);
    await send(hour + minute);
    expect((await closed())[1]).toEqual([0, hour, [0, hour - 1, 5]]);
  });

  test("time is per key: one key's events close no other's windows", async () => {
    const { client, send, closed, deadLetters } = await rig(collecting({ size: 10, lateness: 0 }));
    await send(1);
    await client.send(At, { key: 'other', time: day });
    await send(2);
    expect([await closed(), await deadLetters()]).toEqual([[], []]);
  });

  test("a silent key's window closes by the clock, allowing for the longest delay that its events have shown", async () => {
    const { send, closed, advance, client } = await rig(collecting({ size: 1000, lateness: 500 }), { now: 1100 });
    await send(700, 1100);
    await advance(399);
    await send(800);
    await advance(699);
    expect(await closed()).toEqual([]);
    await advance(1);
    expect(await closed()).toEqual([[0, 1000, [700, 800]]]);
    await advance(1000);
    expect(await closed()).toHaveLength(2);
    expect((await client.status()).timers).toBe(0);
  });

  test('events without a time fall where they arrive, and their windows close on the clock', async () => {
    const { client, closed, advance } = await rig(collecting({ size: minute }, Now), { now: 10 * second });
    await client.send(Now, { key: 'k' });
    await advance(50 * second - 1);
    await client.send(Now, { key: 'k' });
    expect(await closed()).toEqual([]);
    await advance(1);
    expect(await closed()).toEqual([[0, minute, [10 * second, minute - 1]]]);
  });

  test('a late event is a dead letter that says the lateness needed, and that lateness admits it', async () => {
    for (const [lateness, letters] of [
      [0, 1],
      [4000, 1],
      [4001, 0],
    ]) {
      const { send, deadLetters } = await rig(collecting({ size: 1000, lateness }));
      await send(10, 5000);
      await send(20);
      const message = expect.stringContaining('needs a lateness of 4001 ms');
      expect(await deadLetters()).toMatchObject(Array(letters).fill({ payload: { time: 20 }, unit: 'times', message }));
    }
  });

  test('a window that closed by idleness does not open again', async () => {
    const { send, closed, advance, client } = await rig(collecting({ size: 1000, lateness: 0 }));
    await send(10);
    await advance(5000);
    await send(20);
    expect((await failure(client.settled())).message).toContain('needs a lateness of 4011 ms');
    await advance(day);
    expect(await closed()).toEqual([[0, 1000, [10]]]);
  });

  test('`get` and `scan` show the open windows, and nothing of a key that has none', async () => {
    const [times, gaps] = [collecting({ size: 1000 }), window('gaps', { gap: 100, state: () => 0 }).on(At, () => {})];
    const { send, advance, client } = await rig([times, gaps]);
    await send(1010, 10, 20);
    expect(await client.get(times, 'k')).toEqual([
      { start: 0, end: 1000, state: [10, 20] },
      { start: 1000, end: 2000, state: [1010] },
    ]);
    expect(await client.get(gaps, 'k')).toEqual([
      { start: 10, end: 120, events: 2 },
      { start: 1010, end: 1110, events: 1 },
    ]);
    await advance(hour);
    expect(await client.get(times, 'k')).toBeUndefined();
    expect(await client.scan(times).next()).toMatchObject({ done: true });
  });

  test('a gap window applies its events in time order, and an event between two windows joins them', async () => {
    const { send, closed, advance } = await rig(collecting({ gap: 10, lateness: 100 }));
    await send(18, 0, 28, 9, 3);
    await advance(hour);
    expect(await closed()).toEqual([
      [0, 28, [0, 3, 9, 18]],
      [28, 38, [28]],
    ]);
  });

  test('an old event is in time while its gap window is open, and late once that has closed', async () => {
    const { send, closed, deadLetters } = await rig(collecting({ gap: 10, lateness: 0 }));
    for (const time of [5, 12, 20, 29, 1, 100, 30, -8, 60, 101]) await send(time);
    expect(await closed()).toEqual([
      [1, 39, [1, 5, 12, 20, 29]],
      [60, 70, [60]],
    ]);
    expect((await deadLetters()).map(({ payload }) => payload.time).sort()).toEqual([-8, 30]);
  });

  test('a close that throws is a dead letter that holds up no other window, and can be retried', async () => {
    let isBroken = true;
    const times = window('times', { size: 10, lateness: 0, state: () => 0 })
      .on(At, async (_, ctx) => void ctx.state++)
      .close(async (ctx) => {
        if (isBroken && ctx.start === 0) throw new Error('broken');
        ctx.publish(Closed, [ctx.start, ctx.state]);
      });
    const { send, closed, deadLetters, client } = await rig(times);
    await send(1, 2, 11, 21);
    expect(await closed()).toEqual([[10, 1]]);
    isBroken = false;
    await client.admin.retryDeadLetter((await deadLetters())[0].id);
    expect((await closed())[1]).toEqual([0, 2]);
  });

  test('an unreadable time is rejected', async () => {
    const { client } = await rig(collecting({ size: 10 }));
    for (const time of ['noon', Number.NaN, new Date('x'), undefined, 1e300]) {
      expect((await failure(client.send(At, { key: 'k', time }))).code).toBe('INVALID_EVENT');
    }
  });

  test("a window's own events are not listed among the app's", async () => {
    const { client } = await rig(collecting({ size: 10 }));
    expect(await client.outline()).toMatchObject({ events: [{ name: 'at' }], units: [{ events: ['at'] }] });
  });
});

function plainWindows({ size, slide, gap }, times) {
  const windows = [];
  const sorted = times.toSorted((a, b) => a - b);
  if (gap) {
    for (const time of sorted) {
      if (!(time < windows.at(-1)?.[1])) windows.push([time, 0, []]);
      windows.at(-1)[1] = time + gap;
      windows.at(-1)[2].push(time);
    }
    return windows;
  }
  for (let from = -200 * slide; from <= 200; from += slide) {
    const held = times.filter((time) => time >= from && time < from + size);
    if (held.length > 0) windows.push([from, from + size, held]);
  }
  return windows;
}

const shapes = fc.oneof(
  fc.record({ gap: fc.integer({ min: 1, max: 20 }) }),
  fc.tuple(fc.integer({ min: 1, max: 20 }), fc.nat(20)).map(([slide, more]) => ({ size: slide + more, slide })),
);
const batches = fc.array(fc.array(fc.integer({ min: -50, max: 150 }), { maxLength: 12 }), { maxLength: 8 });

test.each([true, false])(
  'windows equal a plain calculation on the events that were not late (held: %s)',
  (holdWindows) =>
    fc.assert(
      fc.asyncProperty(shapes, fc.nat(150), batches, async (shape, lateness, sent) => {
        const app = defineApp({ units: [collecting({ ...shape, lateness })], topics });
        const { client, advance, closeWindows, published, deadLetters, close } = await testApp(app, { holdWindows });
        const events = [];
        for (const times of sent) {
          const payloads = times.map((time, index) => ({ key: 'k', time, number: events.length + index }));
          events.push(...payloads);
          await client.sendAll(At, payloads);
          await advance(7);
        }
        await (holdWindows ? closeWindows() : advance(hour));
        const late = (await deadLetters()).map(({ payload }) => payload.number);
        const kept = events.filter(({ number }) => !late.includes(number)).map(({ time }) => time);
        const closed = (await published(Closed)).map(({ value }) => value);
        expect(closed.sort(([a], [b]) => a - b)).toEqual(plainWindows(shape, kept));
        if (holdWindows) expect(late).toEqual([]);
        await close();
      }),
      { seed: 6, numRuns: 60 },
    ),
);

describe('held until the end of input', () => {
  const Sum = event('sum', { key: () => 'all', time: 'time' });
  const hourly = window('hourly', { size: hour, state: () => 0 })
    .on(At, (_, ctx) => void ctx.state++)
    .close((ctx) => ctx.emit(Sum, { time: ctx.time, count: ctx.state }));
  const daily = window('daily', { size: day, state: () => 0 })
    .on(Sum, ({ count }, ctx) => {
      ctx.state += count;
    })
    .close((ctx) => ctx.publish(Closed, [ctx.start, ctx.state]));

  test.each([
    ['after', [hourly, daily]],
    ['before', [daily, hourly]],
  ])('a window listed %s the one that feeds it sees everything', async (_, units) => {
    const { client, closed, closeWindows, advance } = await rig(units, { holdWindows: true });
    const times = Array.from({ length: 96 }, (_, index) => ((index * 37) % 96) * 30 * minute);
    await client.sendAll(
      At,
      times.map((time, index) => ({ key: index % 7, time })),
    );
    await advance(day);
    expect(await closed()).toEqual([]);
    await closeWindows();
    expect(await closed()).toEqual([
      [0, 48],
      [day, 48],
    ]);
  });

  test('one key closes more windows, which emit more in all, than one event could', async () => {
    const Drop = event('drop', { key: 'key' });
    const windows = 10_500;
    const each = Math.ceil(limits.emits / windows);
    const times = window('times', { size: 1, state: () => 0 })
      .on(At, () => {})
      .close((ctx) => {
        for (let left = each; left > 0; left--) ctx.emit(Drop, { key: 'k' });
      });
    const drops = unit('drops', { state: () => 0 }).on(Drop, (_, ctx) => void ctx.state++);
    const { client, closeWindows } = await rig([times, drops], { holdWindows: true });
    await client.sendAll(
      At,
      Array.from({ length: windows }, (_, time) => ({ key: 'k', time })),
    );
    await closeWindows();
    expect(await client.get(drops, 'k')).toBe(windows * each);
  });

  test('a dead letter is told of only after the windows have closed', async () => {
    const picky = unit('picky').on(At, ({ time }) => {
      if (time === 2) throw new Error('not two');
    });
    const { send, closed, closeWindows } = await rig([picky, collecting({ size: 10 })], { holdWindows: true });
    await send(1, 2, 3);
    expect((await failure(closeWindows())).message).toContain('not two');
    expect(await closed()).toEqual([[0, 10, [1, 3]]]);
  });

  test('a window that feeds itself for ever is an error', async () => {
    const endless = window('endless', { size: 10, state: () => 0 })
      .on(At, () => {})
      .close((ctx) => ctx.emit(At, { key: ctx.key, time: ctx.end }));
    const { send, closeWindows } = await rig(endless, { holdWindows: true });
    await send(1);
    expect((await failure(closeWindows())).message).toContain('feed itself');
  });
});

test.each([
  [{}, 'either size'],
  [{ size: 10, gap: 10 }, 'either size'],
  [{ size: 0 }, 'size must be'],
  [{ size: '1h' }, 'size must be'],
  [{ size: 10, slide: 11 }, 'slide must be'],
  [{ size: day, slide: 1 }, '10000 windows'],
  [{ size: 'day', timeZone: 'Europe/Atlantis' }, 'time zone "Europe/Atlantis" is unknown'],
  [{ size: 10, timeZone: 'UTC' }, 'timeZone goes with'],
  [{ size: 'day', slide: 10 }, 'slide goes with'],
  [{ gap: 10, lateness: -1 }, 'lateness must be'],
  [{ gap: 10, state: () => ({ big: map() }) }, 'use a Map'],
])('a window of %j is refused', (options, message) => {
  expect(() => window('w', { state: () => 0, ...options })).toThrow(message);
});

test('a window refuses a keyless event', () => {
  expect(() => defineApp({ units: [collecting({ size: 10 }, event('loose'))] })).toThrow('needs a key');
});
