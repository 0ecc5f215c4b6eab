import { counter, defineApp, event, topic, unit, window } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { runSource } from '../../src/connectors/run-source.ts';
import { day, failure, hour, minute, second, start } from './rig.ts';

const now = Date.UTC(2030, 0, 1);
const At = event('at', { key: 'key', time: 'time' });
const Line = event('line');
const Closed = topic('closed');
const Stragglers = topic('stragglers');

const parse = unit('parse').on(Line, (payload, ctx) => ctx.emit(At, payload));
const all = counter('all', At);
const counting = (options, name = 'counts') =>
  window(name, { ...options, state: () => 0 })
    .on(At, (_, ctx) => void ctx.state++)
    .close((ctx) => ctx.publish(Closed, { start: ctx.start, n: ctx.state, revision: ctx.revision }));

const at = (time, key = 'k') => ({ key, time });
const each = (stepMs, fromMs, toMs, key = 'k') =>
  Array.from({ length: (toMs - fromMs) / stepMs }, (_, index) => at(fromMs + index * stepMs, key));

async function rig(units, options = {}) {
  const running = await start([units].flat(), { topics: [Closed, Stragglers], now, ...options });
  const closed = async () => (await running.published(Closed)).map(({ value }) => value);
  return { ...running, closed, counts: async () => (await closed()).map(({ n }) => n) };
}

/** An input that the test hands out bit by bit. */
function tap() {
  const waiting = [];
  let wake = () => {};
  const give = (item) => {
    waiting.push(item);
    wake();
  };
  async function* read() {
    for (;;) {
      if (waiting.length === 0) await new Promise((resolve) => (wake = resolve));
      const items = waiting.shift();
      if (!items) return;
      yield* items;
    }
  }
  return { give, items: read() };
}

describe('a feed', () => {
  test.each([At, Line])('of $name that is down from the middle of a window holds it open', async (type) => {
    const { feed, advance, counts, deadLetters, client } = await rig([parse, counting({ size: minute }), all]);
    const source = await feed('source', type);
    await advance(30 * second);
    await source.send(...each(second, now, now + 30 * second));
    await source.pause();
    await advance(10 * minute);
    await source.send(...each(second, now + 30 * second, now + 630 * second));
    expect(await counts()).toEqual([]);
    const { feeds, notes } = await client.status();
    expect(feeds).toMatchObject([{ name: 'source', state: 'behind', time: now + 30 * second, units: ['counts'] }]);
    expect(notes.join()).toContain('the feed "source" is behind, and holds "counts" at 2030-01-01T00:00:30.000Z');
    await source.resume();
    await advance(3 * minute);
    expect(await counts()).toEqual([...Array(10).fill(60), 30]);
    expect([await deadLetters(), await client.get(all, 'k')]).toEqual([[], { count: 630 }]);
  });

  test('that is down holds the windows of one that runs, but not those that it does not reach', async () => {
    const Other = event('other', { key: 'key', time: 'time' });
    const others = window('others', { size: minute, state: () => 0 })
      .on(Other, () => {})
      .close((ctx) => ctx.publish(Stragglers, ctx.start));
    const { feed, advance, counts, client, published } = await rig([counting({ size: minute }), others]);
    const [one, other] = [await feed('one', At), await feed('other', At)];
    await other.send(at(now));
    await other.pause();
    for (let time = now; time < now + 10 * minute; time += minute) {
      await Promise.all([one.send(at(time)), other.send(at(time + 1)), client.send(Other, at(time))]);
      await advance(minute);
    }
    expect([await counts(), (await published(Stragglers)).length]).toEqual([[], 9]);
    await other.resume();
    await advance(minute);
    expect(await counts()).toEqual([3, ...Array(9).fill(2)]);
  });

  test("that is caught up lets a silent key's window close at its end and lateness", async () => {
    const { feed, advance, counts } = await rig(counting({ size: minute, lateness: second }));
    await (await feed('source', At)).send(at(now));
    await advance(minute + second - 1);
    expect(await counts()).toEqual([]);
    await advance(1);
    expect(await counts()).toEqual([1]);
  });

  test.each([
    ['a fresh key', []],
    ['a key that has had a live event', [at(now)]],
  ])('replays old events in any order through a keyless hop, for %s', async (_, live) => {
    const { client, advance, counts, deadLetters } = await rig([parse, counting({ size: hour })]);
    await client.sendAll(At, live);
    await advance(2 * hour);
    const old = each(minute, now - 400 * day, now - 398 * day);
    await client.sendAll(
      Line,
      old.map((_, index) => old[(index * 1237) % old.length]),
    );
    await advance(minute);
    expect([(await counts()).slice(live.length), await deadLetters()]).toEqual([Array(48).fill(60), []]);
  });

  test('two backlogs that are read in turn are counted whole', async () => {
    const { client, advance, counts } = await rig(counting({ size: minute }));
    const taps = [tap(), tap()];
    const sent = taps.map(({ items }) => client.sendAll(At, items));
    for (let time = now - hour; time < now; time += 10 * minute) {
      for (const { give } of taps) {
        give(each(second, time, time + 10 * minute));
        await advance(0);
      }
    }
    expect((await counts()).length, 'they close as the slower one gets on').toBe(58);
    for (const { give } of taps) give(undefined);
    await Promise.all(sent);
    await advance(2 * hour);
    expect(await counts()).toEqual(Array(60).fill(120));
  });

  test('with a name holds time at its latest event between its runs, until it is forgotten', async () => {
    const { client, advance, counts } = await rig(counting({ size: hour }));
    await client.sendAll(At, each(minute, now - 3 * hour, now - 90 * minute), { feed: 'export' });
    await advance(day);
    expect(await counts()).toEqual([60]);
    expect((await client.status()).notes.join()).toContain('slotmesh feeds --forget export');
    await client.sendAll(At, each(minute, now - 90 * minute, now - 30 * minute), { feed: 'export' });
    expect(await counts()).toEqual([60, 60]);
    await client.admin.forgetFeed('export');
    expect([await counts(), (await client.status()).feeds]).toEqual([[60, 60, 30], []]);
    expect((await failure(client.admin.forgetFeed('export'))).code).toBe('NOT_FOUND');
  });

  test("with a name that has run with no events holds another's replay", async () => {
    const { client, advance, counts } = await rig(counting({ size: minute }));
    await client.sendAll(At, [], { feed: 'second' });
    await client.sendAll(At, [at(now - day), at(now - hour)], { feed: 'first' });
    await advance(hour);
    await client.sendAll(At, [at(now - day + 1), at(now - hour)], { feed: 'second' });
    expect(await counts()).toEqual([2]);
  });

  test('with a name is not moved on by one clock that is ahead', async () => {
    const { client, counts, deadLetters } = await rig(counting({ size: hour }));
    await client.sendAll(At, [at(now - 5 * hour), at(now + hour, 'wrong-clock')], { feed: 'export' });
    await client.sendAll(At, [at(now - 5 * hour + 1), at(now - 3 * hour)], { feed: 'export' });
    expect([await counts(), await deadLetters()]).toEqual([[2], []]);
  });

  test('with a name holds time for each of its kinds of event', async () => {
    const Other = event('other', { key: 'key', time: 'time' });
    const { client, counts, deadLetters } = await rig([counting({ size: hour }), counter('others', Other)]);
    for (const time of [now - 5 * hour, now - 5 * hour + 1, now - 3 * hour]) {
      for (const type of [At, Other]) await client.sendAll(type, [at(time)], { feed: 'export' });
    }
    expect([await counts(), await deadLetters()]).toEqual([[2], []]);
  });

  test('with a name waits for the slower of two runs that overlap, and then goes on from the later', async () => {
    const { client, advance, counts, deadLetters } = await rig(counting({ size: hour }));
    const { give, items } = tap();
    const slow = client.sendAll(At, items, { feed: 'export' });
    give([at(now - 5 * hour)]);
    await advance(0);
    await client.sendAll(At, [at(now - 2 * hour)], { feed: 'export' });
    give([at(now - 5 * hour + 1)]);
    give(undefined);
    await slow;
    expect([await counts(), await deadLetters()]).toEqual([[2], []]);
    expect((await client.status()).feeds).toMatchObject([{ name: 'export', time: now - 2 * hour }]);
  });

  test('that ran before the app had windows holds none that it does not reach', async () => {
    const imported = unit('imported').on(Line, () => {});
    const { client, advance, counts, deploy } = await rig(imported);
    await client.sendAll(Line, [{}], { feed: 'import' });
    await deploy(defineApp({ units: [imported, counting({ size: minute })], topics: [Closed] }));
    await client.send(At, at(now));
    await advance(hour);
    expect(await counts()).toEqual([1]);
  });

  test('holds a window by a path that is declared, and has not been taken yet', async () => {
    const picky = unit('picky', { emits: [At] }).on(
      Line,
      (payload, ctx) => void (payload.key && ctx.emit(At, payload)),
    );
    const { client, feed, advance, counts } = await rig([picky, counting({ size: minute })]);
    const source = await feed('source', Line);
    await source.send({});
    await source.pause();
    await Promise.all([client.send(At, at(now)), source.send(at(now + 1))]);
    await advance(hour);
    await source.resume();
    expect(await counts()).toEqual([2]);
  });

  test('that is running cannot be forgotten', async () => {
    const { client, feed } = await rig(counting({ size: hour }));
    await feed('source', At);
    expect((await failure(client.admin.forgetFeed('source'))).message).toContain('stop it first');
  });
});

test.each(['send', 'sendAll'])('a device that uploads each half hour by %s has whole hourly windows', async (call) => {
  const { client, advance, counts, deadLetters } = await rig(counting({ size: hour }), { now: now + 15 * minute });
  for (let time = now - 15 * minute; time < now + 6 * hour; time += 30 * minute) {
    const readings = each(minute, time, time + 30 * minute);
    await (call === 'send' ? Promise.all(readings.map((it) => client.send(At, it))) : client.sendAll(At, readings));
    await advance(30 * minute);
  }
  await advance(hour);
  expect([await counts(), await deadLetters()]).toEqual([[15, ...Array(6).fill(60), 15], []]);
});

test.each([Line, At])(
  'an event that waits for another attempt holds its window, which $name has opened',
  async (first) => {
    let isBroken = false;
    const flaky = unit('flaky', { attempts: 100 }).on(Line, (payload, ctx) => {
      if (isBroken) throw new Error('not now');
      ctx.emit(At, payload);
    });
    const { client, advance, counts } = await rig([flaky, counting({ size: minute })]);
    await client.send(first, at(now));
    isBroken = true;
    await client.send(Line, at(now + 1));
    await advance(10 * minute);
    expect([await counts(), (await client.status()).holdups]).toMatchObject([
      [],
      [{ event: 'line', units: ['counts'] }],
    ]);
    isBroken = false;
    await advance(hour);
    expect(await counts()).toEqual([2]);
  },
);

test.each(['start', 'time'])(
  "a window that is fed with another's %s waits for all of that one's keys",
  async (stamp) => {
    const Sum = event('sum', { key: () => 'all', time: 'time' });
    const hourly = window('hourly', { size: hour, lateness: 10 * minute, state: () => 0 })
      .on(At, (_, ctx) => void ctx.state++)
      .close((ctx) => ctx.emit(Sum, { time: ctx[stamp], n: ctx.state }));
    const total = window('total', { size: hour, lateness: 0, state: () => 0 })
      .on(Sum, ({ n }, ctx) => {
        ctx.state += n;
      })
      .close((ctx) => ctx.publish(Closed, { n: ctx.state }));
    const { client, advance, counts, deadLetters } = await rig([total, hourly], { now: now + 50 * minute });
    await client.sendAll(At, [at(now + 50 * minute, 'prompt'), at(now + 10 * minute, 'slow')]);
    await advance(50 * minute);
    await client.send(At, at(now + 55 * minute, 'slow'));
    expect(await counts()).toEqual([]);
    await advance(16 * minute);
    expect([await counts(), await deadLetters()]).toEqual([[3], []]);
  },
);

describe('windows that feed a third', () => {
  const Sum = event('sum', { key: () => 'all', time: 'time' });
  const feeding = (name, options) =>
    window(name, { ...options, state: () => 0 })
      .on(At, () => {})
      .close((ctx) => ctx.emit(Sum, { time: ctx.time }));
  const total = () =>
    window('total', { size: hour, state: () => 0 })
      .on(Sum, (_, ctx) => void ctx.state++)
      .close((ctx) => ctx.publish(Closed, { n: ctx.state }));

  test('are both waited for from the first result on, though a longer one that is unrelated is not', async () => {
    const monthly = window('monthly', { size: 'month', state: () => 0 }).on(At, () => {});
    const [quick, slow] = [feeding('quick', { size: hour }), feeding('slow', { size: hour, lateness: 5 * minute })];
    const { client, advance, counts, deadLetters } = await rig([total(), monthly, quick, slow]);
    await client.send(At, at(now));
    await advance(2 * hour);
    expect([await counts(), await deadLetters()]).toEqual([[2], []]);
  });

  test('may have any lateness', async () => {
    const { client, advance, closeWindows, counts } = await rig([
      feeding('daily', { size: 'day', lateness: Number.MAX_SAFE_INTEGER, emits: [Sum] }),
      total(),
    ]);
    await client.send(At, at(now));
    await advance(2 * day);
    await closeWindows();
    expect(await counts()).toEqual([1]);
  });
});

describe('a late event', () => {
  test('is a dead letter of its window alone, and stays late for good', async () => {
    const { client, advance, counts, deadLetters } = await rig([all, counting({ size: minute })]);
    await client.send(At, at(now));
    await advance(hour);
    await client.send(At, at(now + 1));
    expect((await failure(client.settled())).message).toContain('is late');
    await advance(400 * day);
    await client.admin.retryDeadLetter((await deadLetters())[0].id);
    await advance(day);
    expect(await deadLetters()).toMatchObject([{ event: 'at', unit: 'counts', payload: at(now + 1), attempts: 1 }]);
    expect([await counts(), await client.get(all, 'k')]).toEqual([[1], { count: 2 }]);
  });

  test('is only one whose window has closed with a result, however many such there are', async () => {
    const { client, advance, counts, deadLetters } = await rig(counting({ size: minute }));
    const [even, odd] = [0, minute].map((offset) =>
      each(2 * minute, now - 2 * day + offset, now - 2 * day + 10 * hour + offset),
    );
    for (const events of [even, odd, even, odd]) {
      await client.sendAll(At, events);
      await advance(hour);
    }
    expect([await counts(), (await deadLetters()).length]).toEqual([Array(600).fill(1), 600]);
  });

  test('goes to `.late`', async () => {
    const counts = counting({ size: minute }).late(At, ({ time }, ctx) => ctx.publish(Stragglers, [time, ctx.time]));
    const { client, advance, published, deadLetters } = await rig(counts);
    await client.send(At, at(now));
    await advance(hour);
    await client.send(At, at(now + 1));
    expect([await published(Stragglers), await deadLetters()]).toEqual([[{ key: 'k', value: [now + 1, now + 1] }], []]);
  });

  test.each([{ size: minute }, { gap: minute }])(
    'revises its window of %j for `reviseMs`, and is late after that',
    async (shape) => {
      const { client, advance, closed, deadLetters } = await rig(counting({ ...shape, reviseMs: day }));
      for (const offset of [0, 1, 2, 3]) {
        await client.send(At, at(now + offset));
        await advance(10 * hour);
      }
      expect(await closed()).toEqual([0, 1, 2].map((revision) => ({ start: now, n: revision + 1, revision })));
      expect([(await deadLetters()).length, (await client.status()).timers]).toEqual([1, 0]);
    },
  );

  test('revises the sliding windows that have closed, and joins those that have not', async () => {
    const { client, advance, closed } = await rig(counting({ size: 2 * hour, slide: hour, reviseMs: day }));
    await client.send(At, at(now));
    await advance(90 * minute);
    await client.send(At, at(now + 1));
    await advance(hour);
    expect((await closed()).map(({ start, n, revision }) => [(start - now) / hour, n, revision])).toEqual([
      [-1, 1, 0],
      [-1, 2, 1],
      [0, 2, 0],
    ]);
  });
});

test.each([
  ['microseconds', now * 1000, 'divide it by 1000'],
  ['seconds', now / 1000, 'multiply it by 1000'],
  ['the far future', now + 400 * day, "check the sender's clock"],
])('a time in %s fails that event, and changes nothing else', async (_, time, remedy) => {
  const { client, advance, counts, deadLetters } = await rig([all, counting({ size: minute })]);
  for (const payload of [at(now), at(time), at(now + 1)]) await client.send(At, payload);
  await advance(hour);
  expect(await deadLetters()).toMatchObject([{ payload: { time }, message: expect.stringContaining(remedy) }]);
  expect([await counts(), await client.get(all, 'k')]).toEqual([[2], { count: 2 }]);
});

test("an event that is hours ahead makes none of its key's later windows late", async () => {
  const { client, advance, counts, deadLetters } = await rig(counting({ size: minute }));
  await client.send(At, at(now + 2 * hour));
  for (const payload of each(20 * second, now, now + 3 * minute)) {
    await client.send(At, payload);
    await advance(20 * second);
  }
  await advance(3 * hour);
  expect([await counts(), await deadLetters()]).toEqual([[3, 3, 3, 1], []]);
});

test('a deploy that changes a span is refused, and the windows go on', async () => {
  const { client, advance, counts, deploy } = await rig(counting({ size: second }));
  await client.send(At, at(now));
  const changed = defineApp({ units: [counting({ size: 2 * second })], topics: [Closed] });
  expect((await failure(deploy(changed))).message).toContain('has size 1000, and the new code gives it size 2000');
  await client.send(At, at(now + 1));
  await advance(hour);
  expect(await counts()).toEqual([2]);
});

test('a held window is kept however long it waits', async () => {
  const { client, advance, counts, closeWindows } = await rig(counting({ size: minute }), { holdWindows: true });
  await client.send(At, at(now));
  await advance(30 * day);
  await closeWindows();
  expect(await counts()).toEqual([1]);
});

test.each([
  ['day', 'Europe/Berlin', '2029-03-25T12:00Z', '2029-03-24T23:00Z', '2029-03-25T22:00Z'],
  ['day', 'Europe/Berlin', '2029-10-28T22:59Z', '2029-10-27T22:00Z', '2029-10-28T23:00Z'],
  // The clocks skipped midnight.
  ['day', 'America/Sao_Paulo', '2018-11-04T03:00Z', '2018-11-04T03:00Z', '2018-11-05T02:00Z'],
  // The next date, 30 December, never came.
  ['day', 'Pacific/Apia', '2011-12-30T10:00Z', '2011-12-30T10:00Z', '2011-12-31T10:00Z'],
  ['day', undefined, '1969-12-31T23:59Z', '1969-12-31T00:00Z', '1970-01-01T00:00Z'],
  ['week', 'Asia/Kolkata', '2029-07-01T18:29Z', '2029-06-24T18:30Z', '2029-07-01T18:30Z'],
  ['month', 'America/New_York', '2028-03-01T04:59Z', '2028-02-01T05:00Z', '2028-03-01T05:00Z'],
])('the %s in %s that holds %s is from %s to %s', async (size, timeZone, ...times) => {
  const [time, start, end] = times.map(Date.parse);
  const counts = counting({ size, timeZone });
  const { client, closed, closeWindows } = await rig(counts, { holdWindows: true });
  await client.sendAll(At, [at(time), at(start), at(end - 1)]);
  expect(await client.get(counts, 'k')).toEqual([{ start, end, state: 3 }]);
  await closeWindows();
  expect(await closed()).toEqual([{ start, n: 3, revision: 0 }]);
});

test("a source's backlog is no delay of its key, though the source reaches its end at once", async () => {
  const { client, advance, counts } = await rig(counting({ size: minute }));
  const { give, items } = tap();
  async function* read(_, { onCaughtUp }) {
    for await (const payload of items) {
      yield { position: payload.time, place: 'a reading', payload };
      onCaughtUp();
    }
  }
  const running = runSource(client, { origin: 'readings', tellsCaughtUp: true, read }, { name: 'source', event: At });
  give([at(now - hour)]);
  give(undefined);
  await running;
  await client.admin.forgetFeed('source');
  await client.send(At, at(now));
  await advance(2 * minute);
  expect(await counts()).toEqual([1, 1]);
});
