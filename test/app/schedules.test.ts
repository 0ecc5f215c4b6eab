import fc from 'fast-check';
import { defineApp, event, schedule, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { recurrenceOf } from '../../src/app/cron.ts';
import { day, failure, gate, hour, minute, second, start } from './rig.ts';

const Open = event('open', { key: 'key' });
const Close = event('close', { key: 'key' });
const Tick = event('tick', { key: 'key' });
const Chore = event('chore');
const iso = (ms) => new Date(ms).toISOString().slice(0, 16);

function ticksOf(options, from, to) {
  const recurrence = recurrenceOf(options);
  const ticks = [];
  for (let ms = recurrence.next(Date.parse(from)); ms <= Date.parse(to); ms = recurrence.next(ms)) ticks.push(ms);
  return ticks;
}

function ticking(onTick, options = {}) {
  return unit('ticking', options)
    .on(Open, ({ key, to = key, ...times }, ctx) => ctx.schedule('tick', times, Tick, { key: to }))
    .on(Close, (_, ctx) => ctx.cancel('tick'))
    .on(Tick, (_, ctx) => onTick(ctx));
}

test.each([
  ['30 2 * * *', 'America/New_York', '2030-03-09T12:00Z', ['03-10T07:30', '03-11T06:30']],
  ['30 1 * * *', 'America/New_York', '2030-11-02T12:00Z', ['11-03T05:30', '11-04T06:30']],
  ['30 2 * * *', 'Europe/Berlin', '2030-10-26T12:00Z', ['10-27T00:30', '10-28T01:30']],
  ['45,15 2,3 * * *', 'Europe/Berlin', '2030-03-31T00:00Z', ['03-31T01:15', '03-31T01:45', '04-01T00:15']],
  ['0 0 * * *', 'America/Santiago', '2030-09-07T12:00Z', ['09-08T04:00', '09-09T03:00']],
  ['0 * * * *', 'America/New_York', '2030-11-03T04:30Z', ['11-03T05:00', '11-03T06:00', '11-03T07:00']],
  ['0 * * * *', 'America/New_York', '2030-03-10T05:30Z', ['03-10T06:00', '03-10T07:00', '03-10T08:00']],
  ['0 0 1 * *', 'Asia/Kathmandu', '2030-01-15T00:00Z', ['01-31T18:15', '02-28T18:15']],
])('%s in %s fires once for each tick from %s', (cron, timeZone, from, expected) => {
  const ticks = ticksOf(
    { cron, timeZone },
    from,
    new Date(Date.parse(from) + (expected.length > 2 ? 2 : 60) * day).toISOString(),
  );
  expect(ticks.slice(0, expected.length).map((ms) => iso(ms).slice(5))).toEqual(expected);
});

test('the count of missed ticks equals a walk through them', () => {
  const cron = fc.constantFrom('*/20 * * * *', '5,50 1-3 * * *', '0 */2 * * 0', '*/30 59 * * * *');
  const timeZone = fc.constantFrom('UTC', 'Europe/Berlin', 'Australia/Lord_Howe');
  const near = fc.constantFrom('2030-03-29', '2030-04-05', '2030-10-04', '2030-10-25');
  const property = fc.property(
    cron,
    timeZone,
    near,
    fc.nat(day),
    fc.nat(4 * day),
    (cron, timeZone, near, early, late) => {
      const recurrence = recurrenceOf({ cron, timeZone });
      const firstMs = recurrence.next(Date.parse(near) + early);
      const later = ticksOf(
        { cron, timeZone },
        new Date(firstMs).toISOString(),
        new Date(firstMs + late).toISOString(),
      );
      expect(recurrence.latest(firstMs, firstMs + late)).toEqual({
        dueMs: later.at(-1) ?? firstMs,
        missed: later.length,
      });
    },
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a schedule fires all year at its local time, through failed ticks, until it is cancelled', async () => {
  const ticks = [];
  const ids = new Set();
  const months = ticking(({ time, id }) => {
    ids.add(id);
    if (ticks.push(iso(time)) === 2) throw new Error('the provider is down');
  });
  const { client, advance, deadLetters } = await start([months]);
  await client.send(Open, { key: 'a', cron: '0 0 1 * *', timeZone: 'Europe/Berlin' });
  await advance(365 * day);
  expect(ticks.slice(0, 3)).toEqual(['2030-01-31T23:00', '2030-02-28T23:00', '2030-03-31T22:00']);
  expect([ticks.length, ids.size]).toEqual([12, 12]);
  expect(await client.admin.timers('a')).toMatchObject([{ name: 'tick', cron: '0 0 1 * *' }]);

  const [letter] = await deadLetters();
  await client.send(Close, { key: 'a' });
  await client.admin.retryDeadLetter(letter.id);
  await advance(365 * day);
  expect([ticks.slice(12), ids.size]).toEqual([['2030-02-28T23:00'], 12]);
});

test('setting a schedule again loses no tick that is due', async () => {
  const Slow = event('slow', { key: 'key' });
  const held = gate();
  const ticks = [];
  const minutes = ticking(({ time }) => void ticks.push(iso(time)), { timeoutMs: hour }).on(Slow, () => held.opened);
  const { client, advance } = await start([minutes], { graceMs: 0 });
  await client.send(Open, { key: 'a', cron: '* * * * *' });
  await client.send(Slow, { key: 'a' });
  await client.send(Open, { key: 'a', cron: '* * * * *' });
  await advance(minute + second);
  held.open();
  await advance(minute);
  expect(ticks).toEqual(['2030-01-01T00:01', '2030-01-01T00:02']);
});

test.each(['its own key', 'another key', 'the cluster', 'the cluster, keyless'])(
  'after a slow tick only the latest fires, and counts the others: %s',
  async (whose) => {
    const held = gate();
    const ticks = [];
    const onTick = async ({ time, missed }) => {
      ticks.push([iso(time).slice(-2), missed]);
      await held.opened;
    };
    const units = [ticking(onTick, { timeoutMs: hour }).on(Chore, (_, ctx) => onTick(ctx))];
    const cron = '* * * * *';
    const shared = schedule('chores', { cron }, whose.endsWith('keyless') ? Chore : Tick, { key: 'a' });
    const isShared = whose.startsWith('the');
    const { client, advance } = await start(defineApp({ units, schedules: isShared ? [shared] : [] }), { graceMs: 0 });
    if (!isShared) await client.send(Open, { key: 'a', to: whose === 'another key' ? 'b' : 'a', cron });
    await advance(5 * minute + second);
    held.open();
    await advance(minute);
    expect(ticks).toEqual([
      ['01', 0],
      ['05', 3],
      ['06', 0],
    ]);
  },
);

test("a deploy adds, changes and drops the app's schedules", async () => {
  const ticks = [];
  const units = [unit('chores').on(Chore, ({ kind }, ctx) => void ticks.push(`${iso(ctx.time).slice(-5)} ${kind}`))];
  const appOf = (cron, kind) =>
    defineApp({ units, schedules: cron ? [schedule('chore', { cron }, Chore, { kind })] : [] });
  const { advance, deploy } = await start(appOf());
  for (const app of [appOf('0 * * * *', 'a'), appOf('0 * * * *', 'b'), appOf('30 * * * *', 'b'), appOf()]) {
    await deploy(app);
    await advance(hour);
  }
  expect(ticks).toEqual(['01:00 a', '02:00 b', '02:30 b']);
});

test.each([
  [{ cron: '61 * * * *' }, /cron expression "61 \* \* \* \*" is not valid: .*minute/],
  [{ cron: '* * *' }, /five fields, or six/],
  [{ cron: '0 0 30 2 *' }, /no day matches it/],
  [{ cron: '* * * * *', timeZone: 'Europe/Berlim' }, /time zone "Europe\/Berlim" is unknown/],
  [{ cron: '* * * * *', timezone: 'UTC' }, /no option "timezone"; did you mean "timeZone"/],
])('%o is refused with its cause, and the earlier schedule stays', async (options, cause) => {
  expect(() => schedule('bad', options, Chore, {})).toThrow(cause);
  const { client } = await start([ticking(() => {})]);
  await client.send(Open, { key: 'a', cron: '0 0 * * *' });
  const { message } = await failure(client.request(Open, { key: 'a', ...options }));
  expect(message).toMatch(cause);
  expect(message).toMatch(/for key "a": schedule "tick"/);
  expect(await client.admin.timers('a')).toMatchObject([{ cron: '0 0 * * *' }]);
});
