import fc from 'fast-check';
import { defineApp, event, join, topic } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';
import { plainJoin } from '../promises/event-time/plain.ts';
import { hour, minute, start } from './rig.ts';

const Click = event('click', { key: 'key', time: 'time' });
const Buy = event('buy', { key: 'key', time: 'time' });
const Results = topic('results');

const joining = (options) =>
  join('attribution', { left: Click, right: Buy, ...options })
    .match((click, buy, ctx) => ctx.publish(Results, `${click.id}+${buy.id}`))
    .unmatched(Click, ({ id }, ctx) => ctx.publish(Results, `${id}+`))
    .unmatched(Buy, ({ id }, ctx) => ctx.publish(Results, `+${id}`));

async function rig(unit) {
  const running = await start([unit], { topics: [Results], now: 0 });
  return {
    ...running,
    send: (type, id, time) => running.client.send(type, { key: 'k', id, time }),
    results: async () => (await running.published(Results)).map(({ value }) => value),
  };
}

test('a pair matches at once, whichever comes first, and one without a partner is told of once none can come', async () => {
  const attribution = joining({ withinMs: 30 * minute });
  const { send, results, advance, client } = await rig(attribution);
  await send(Buy, 'b1', 0);
  await advance(30 * minute);
  await send(Click, 'c1', 30 * minute);
  await advance(1);
  await send(Click, 'c2', 30 * minute + 1);
  expect(await results()).toEqual(['c1+b1']);
  expect(await client.get(attribution, 'k')).toMatchObject({
    left: [{ id: 'c1' }, { id: 'c2' }],
    right: [{ id: 'b1' }],
  });
  await advance(31 * minute);
  expect(await results()).toEqual(['c1+b1']);
  await advance(1);
  expect([await results(), await client.get(attribution, 'k')]).toEqual([['c1+b1', 'c2+'], undefined]);
});

test('an event whose partner may be gone is late, and one from another time is not', async () => {
  const { send, results, advance } = await rig(
    joining({ withinMs: minute }).late(Buy, ({ id }, ctx) => ctx.publish(Results, `late ${id}`)),
  );
  await send(Click, 'c1', 0);
  await advance(hour);
  await send(Buy, 'b1', minute);
  await send(Buy, 'b2', minute + 1);
  await advance(2 * hour);
  expect(await results()).toEqual(['c1+', 'late b1', '+b2']);
});

test('each pair has an id of its own, and a copy of the events', async () => {
  const seen = [];
  const { send } = await rig(
    join('ids', { left: Click, right: Buy, withinMs: 10 }).match((click, buy, ctx) => {
      seen.push([ctx.id, click.isSpoiled ?? buy.isSpoiled]);
      click.isSpoiled = buy.isSpoiled = true;
    }),
  );
  for (const type of [Click, Click, Buy, Buy]) await send(type, '', 1);
  expect(new Set(seen.map(([id]) => id)).size).toBe(4);
  expect(seen.map(([, isSpoiled]) => isSpoiled)).toEqual(Array(4).fill(undefined));
});

const events = fc.array(fc.array(fc.tuple(fc.boolean(), fc.integer({ min: -50, max: 150 })), { maxLength: 12 }), {
  maxLength: 6,
});

test.each([true, false])(
  'a join equals a plain calculation on the events that were not late (held: %s)',
  (holdWindows) =>
    fc.assert(
      fc.asyncProperty(fc.nat(40), fc.nat(100), events, async (withinMs, lateness, batches) => {
        const app = defineApp({ units: [joining({ withinMs, lateness })], topics: [Results] });
        const { client, advance, closeWindows, published, deadLetters, close } = await testApp(app, {
          holdWindows,
          now: 0,
        });
        const sent = [];
        for (const batch of batches) {
          const payloads = batch.map(([isLeft, time], index) => ({ key: 'k', id: sent.length + index, time, isLeft }));
          sent.push(...payloads);
          await Promise.all(payloads.map((payload) => client.send(payload.isLeft ? Click : Buy, payload)));
          await advance(17);
        }
        await (holdWindows ? closeWindows() : advance(hour));
        const late = (await deadLetters()).map(({ payload }) => payload.id);
        const results = (await published(Results)).map(({ value }) => value);
        expect(results.sort()).toEqual(
          plainJoin(
            sent.filter(({ id }) => !late.includes(id)),
            withinMs,
          ).sort(),
        );
        if (holdWindows) expect(late).toEqual([]);
        await close();
      }),
      { seed: 3, numRuns: 40 },
    ),
);

test.each([
  [{ left: Click, right: Click, withinMs: 1 }, 'two different events'],
  [{ left: Click, right: Buy }, 'withinMs must be'],
])('a join of %j is refused', (options, message) => {
  expect(() => join('j', options)).toThrow(message);
});
