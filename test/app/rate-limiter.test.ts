import fc from 'fast-check';
import { counter, defineApp, event, rateLimiter, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { all, day, hour, second, start } from './rig.ts';

const Call = event('call', { key: 'key' });
const [Mail, Push] = ['mail', 'push'].map((name) => event(name, { key: 'key' }));
const [mails, pushes] = [counter('mails', Mail), counter('pushes', Push)];
const appOf = (...units) => defineApp({ units: [...units, mails, pushes] });

/** A call fits a limit if, since every earlier call, no more was spent than one burst and the refill of that time. */
function plainAllowance(limits, spent, now, cost) {
  const fits = (at, tokens) =>
    limits.every(({ limit, perMs }) =>
      [...spent, { at }].every(({ at: since }, index) => {
        const sum = spent.slice(index).reduce((total, call) => total + call.cost, tokens);
        return sum * perMs <= limit * (perMs + at - since);
      }),
    );
  const allowed = fits(now, cost);
  if (allowed) spent.push({ at: now, cost });
  let [remaining, retryAfterMs] = [0, limits.some(({ limit }) => cost > limit) ? Number.POSITIVE_INFINITY : 0];
  while (fits(now, remaining + 1)) remaining++;
  while (!allowed && Number.isFinite(retryAfterMs) && !fits(now + retryAfterMs, cost)) retryAfterMs++;
  return { allowed, remaining, retryAfterMs };
}

const anyLimits = fc.array(
  fc.record({ limit: fc.integer({ min: 1, max: 6 }), perMs: fc.integer({ min: 1, max: 90 }) }),
  {
    minLength: 1,
    maxLength: 3,
  },
);
const anyCalls = fc.array(fc.record({ cost: fc.nat(4), thenMs: fc.constantFrom(0, 0, 0, 1, 7, 40) }), {
  minLength: 8,
  maxLength: 16,
});

test.each([
  ['a list of limits', (limits) => [rateLimiter('quota', Call, { limits, cost: 'cost', to: Mail })]],
  [
    'limiters on one event, with an async unit between them,',
    (limits) =>
      limits.flatMap((limit, index) => [
        rateLimiter(`quota-${index}`, Call, { ...limit, cost: 'cost', to: index === 1 ? undefined : Mail }),
        unit(`between-${index}`).on(Call, async () => {}),
      ]),
  ],
])('%s will allow just what a sum over all earlier calls does', async (_, unitsOf) => {
  const { client, advance, deploy, now } = await start([]);
  let run = 0;
  const holds = async (limits, calls) => {
    await deploy(appOf(...unitsOf(limits)), { acceptLoss: true });
    const keys = [`a-${++run}`, `b-${run}`];
    const spent = keys.map(() => []);
    for (const { cost, thenMs } of calls) {
      const replies = await Promise.all(keys.map((key, more) => client.request(Call, { key, cost: cost + more })));
      expect(replies).toEqual(spent.map((own, more) => plainAllowance(limits, own, now(), cost + more)));
      if (thenMs > 0) await advance(thenMs);
    }
    await client.settled();
    expect((await client.get(mails, keys[0]))?.count ?? 0).toBe(spent[0].length);
  };
  await fc.assert(fc.asyncProperty(anyLimits, anyCalls, holds), { seed: 1, numRuns: 40 });
});

test('limiters that feed different events each gate their own, and reply once for all', async () => {
  const { client } = await start(
    appOf(
      rateLimiter('pushing', Call, { limit: 3, perMs: second, to: Push }),
      rateLimiter('mailing', Call, { limit: 1, perMs: day, to: Mail }),
    ),
  );
  const replies = [];
  for (let call = 0; call < 4; call++) replies.push(...(await all(client.replies(Call, { key: 'a' }))));
  expect(replies.map(({ allowed }) => allowed)).toEqual([true, false, false, false]);
  expect([await client.get(pushes, 'a'), await client.get(mails, 'a')]).toEqual([{ count: 3 }, { count: 1 }]);
});

const quotaOf = (...pairs) =>
  appOf(rateLimiter('quota', Call, { limits: pairs.map(([limit, perMs]) => ({ limit, perMs })), cost: 'cost' }));

test.each([
  ['a shorter period', [[2000, day]], 50, 0, [[100, hour]], { allowed: true, remaining: 49 }],
  ['a longer period', [[100, hour]], 50, 0, [[2000, day]], { allowed: true, remaining: 1949 }],
  ['a limit below what was used', [[2000, day]], 1500, 0, [[100, hour]], { allowed: false, retryAfterMs: 36_000 }],
  ['a slower refill', [[10, second]], 10, 500, [[10, day]], { allowed: true, remaining: 4 }],
  ['a faster refill', [[10, day]], 10, 500, [[10, second]], { allowed: true, remaining: 4 }],
  [
    'an added limit',
    [[10, day]],
    8,
    2000,
    [
      [5, second],
      [10, day],
    ],
    { allowed: true, remaining: 1 },
  ],
  [
    'a dropped limit',
    [
      [8, second],
      [10, day],
    ],
    8,
    2000,
    [[20, 2 * day]],
    { allowed: true, remaining: 11 },
  ],
])('the tokens that were used carry over to %s', async (_, before, used, thenMs, after, reply) => {
  const { client, advance, deploy } = await start(quotaOf(...before));
  await client.request(Call, { key: 'a', cost: used });
  await advance(thenMs);
  await deploy(quotaOf(...after));
  expect(await client.request(Call, { key: 'a', cost: 1 })).toMatchObject(reply);
});

test.each([
  ['keeps its meaning', [[2000, day]], { allowed: true, remaining: 1949 }],
  [
    'keeps its meaning beside an added limit',
    [
      [5000, second],
      [2000, day],
    ],
    { allowed: true, remaining: 1949 },
  ],
  ['at worst empties a changed limit', [[100, hour]], { allowed: false, retryAfterMs: 35_000 }],
])('a state of 0.1.0 %s', async (_, limits, reply) => {
  const old = unit('quota', { state: () => ({ debt: 0, atMs: 0 }), idleMs: day }).on(Call, (_, ctx) => {
    ctx.state = { debt: 50 * day, atMs: ctx.now };
  });
  const { client, advance, deploy } = await start([old]);
  await client.send(Call, { key: 'a' });
  await deploy(quotaOf(...limits));
  await advance(second);
  expect(await client.request(Call, { key: 'a', cost: 1 })).toMatchObject(reply);
});

test.each([
  [{ limits: [] }, 'one or more'],
  [{ limits: { limit: 1, perMs: 1 } }, 'must be a list'],
  [{ limits: [{ limit: 1, perMs: 1 }, { limit: 1 }] }, 'limits[1].perMs must be'],
  [{ limits: [null] }, 'limits[0].limit must be'],
  [{ limits: [{ limit: Number.POSITIVE_INFINITY, perMs: 1 }] }, 'must be finite'],
  [{ limits: [{ limit: 1, perMs: 1 }], limit: 2 }, 'move those into limits'],
])('the options %j are refused', (options, message) => {
  expect(() => rateLimiter('quota', Call, options)).toThrow(message);
});
