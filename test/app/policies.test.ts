import { defineApp, event, PermanentError, unit } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';
import { day, failure, gate, hour, second, start } from './rig.ts';

const Collect = event('collect', { key: 'key' }).returns();
const Use = event('use', { key: 'key' }).returns();

test("attempts follow the back-off, and a handler's options go before its unit's", async () => {
  const tries = [];
  const billing = unit('billing', { attempts: 12, backoff: { firstMs: second, maxMs: 5 * second } }).on(
    Collect,
    (_, ctx) => {
      tries.push([ctx.attempt, ctx.now - startMs]);
      throw new Error('declined');
    },
    { attempts: 5 },
  );
  const { client, advance, now, deadLetters } = await start([billing]);
  const startMs = now();
  await client.send(Collect, { key: 'a' });
  await advance(hour);
  expect(tries).toEqual([0, 1000, 3000, 7000, 12_000].map((ms, at) => [at + 1, ms]));
  expect(await deadLetters()).toMatchObject([{ attempts: 5 }]);
});

test('a PermanentError skips the remaining attempts', async () => {
  const billing = unit('billing', { attempts: 9 }).on(Collect, async () => {
    throw new PermanentError('no such plan');
  });
  const { client, deadLetters } = await start([billing]);
  expect((await failure(client.request(Collect, { key: 'a' }))).message).toMatch(/no such plan/);
  expect(await deadLetters()).toMatchObject([{ attempts: 1 }]);
});

class Declined extends Error {}
const soon = () => new Promise((resolve) => setImmediate(resolve));
const paces = { plain: (task) => task(), prompt: async (task) => task(), slow: (task) => soon().then(task) };
const pacePairs = Object.keys(paces).flatMap((on) => Object.keys(paces).map((failed) => [on, failed]));

test.each(pacePairs)(
  '.failed gets the error and the earlier state, alone, and may reply: %s, %s',
  async (on, failed) => {
    const audit = unit('audit', { state: () => ({ n: 0 }) }).on(Collect, (_, ctx) => void ctx.state.n++);
    const billing = unit('billing', { state: () => ({ cents: 5, status: '' }), attempts: 2 })
      .on(Collect, (_, ctx) =>
        paces[on](() => {
          ctx.state.cents = 0;
          throw new Declined('no funds');
        }),
      )
      .failed(Collect, ({ key }, error, ctx) =>
        paces[failed](() => {
          ctx.state.status = 'unpaid';
          ctx.reply([key, error instanceof Declined, ctx.attempt]);
        }),
      );
    const { client, advance, deadLetters } = await start([audit, billing]);
    const reply = client.request(Collect, { key: 'a' }, { id: 'once' });
    await advance(second);
    expect(await reply).toEqual(['a', true, 2]);
    expect(await client.request(Collect, { key: 'a' }, { id: 'once' })).toEqual(['a', true, 2]);
    expect(await client.get(billing, 'a')).toEqual({ cents: 5, status: 'unpaid' });
    expect(await client.get(audit, 'a')).toBeUndefined();
    expect(await deadLetters()).toEqual([]);
  },
);

test('if .failed throws, the event is a dead letter with both causes', async () => {
  const billing = unit('billing')
    .on(Collect, () => Promise.reject(new Error('declined')))
    .failed(Collect, () => Promise.reject(new Error('no mail')));
  const { client, deadLetters } = await start([billing]);
  await client.send(Collect, { key: 'a' });
  expect(await deadLetters()).toMatchObject([{ message: expect.stringMatching(/declined.*\.failed.*no mail/) }]);
});

test('concurrency bounds the handlers at work, and waiting uses no attempt or timeout', async () => {
  const gates = [];
  let [working, most] = [0, 0];
  const billing = unit('billing', { state: () => ({ paid: 0 }), concurrency: 3, timeoutMs: 10 * second })
    .on(Collect, async (_, ctx) => {
      most = Math.max(most, ++working);
      await gates[gates.push(gate()) - 1].opened;
      working--;
      ctx.state.paid += ctx.attempt;
    })
    .on(Use, (_, ctx) => ctx.reply('used'));
  const { client, advance, deadLetters } = await start([billing], { graceMs: 0 });
  await client.request(Use, { key: 'other' });
  await client.sendAll(
    Collect,
    Array.from({ length: 12 }, (_, key) => ({ key })),
  );
  for (let opened = 0; opened < 12; opened += 3) {
    await advance(6 * second);
    expect(gates).toHaveLength(opened + 3);
    expect(await client.request(Use, { key: 'other' })).toBe('used');
    for (const { open } of gates) open();
  }
  await client.settled();
  expect(most).toBe(3);
  expect(await client.get(billing, 11)).toEqual({ paid: 1 });
  expect(await deadLetters()).toEqual([]);
});

test('a plain function that returns a promise is held to the limit too', async () => {
  let [working, most] = [0, 0];
  const billing = unit('billing', { concurrency: 2 }).on(Collect, () => {
    most = Math.max(most, ++working);
    return soon().then(() => void working--);
  });
  const { client } = await start([billing]);
  await client.sendAll(
    Collect,
    Array.from({ length: 40 }, (_, key) => ({ key })),
  );
  await client.settled();
  expect(most).toBe(2);
});

test('ctx.get reads committed state, also of keys that are reading this one', async () => {
  const Pair = event('pair', { key: 'key' }).returns();
  const plans = unit('plans', { state: () => ({ n: 0 }) })
    .on(Use, (_, ctx) => void ctx.state.n++)
    .on(Pair, async ({ other }, ctx) => {
      ctx.state.n += 10;
      await soon();
      const seen = await Promise.all([other, ctx.key, 'none'].map((key) => ctx.get(plans, key)));
      await (++arrived === 2 ? both.open() : both.opened);
      ctx.reply(seen);
    })
    .on(Collect, async (_, ctx) => ctx.reply(await ctx.get('plan', 'a')));
  let arrived = 0;
  const both = gate();
  const { client } = await start([plans]);
  await client.sendAll(Use, [{ key: 'a' }, { key: 'b' }, { key: 'b' }]);
  const asked = [client.request(Pair, { key: 'a', other: 'b' }), client.request(Pair, { key: 'b', other: 'a' })];
  expect(await Promise.all(asked)).toEqual([
    [{ n: 2 }, { n: 1 }, undefined],
    [{ n: 1 }, { n: 2 }, undefined],
  ]);
  expect((await failure(client.request(Collect, { key: 'a' }))).message).toMatch(/unknown unit "plan"/);
});

test('a later hop answers through events with no reply type, and an aside does not', async () => {
  const [Middle, Last] = [event('middle'), event('last').returns()];
  const hops = unit('hops')
    .on(Collect, (_, ctx) => {
      ctx.emit(Use, { key: 'a' }, { replies: false });
      ctx.emit(Middle, {});
    })
    .on(Use, (_, ctx) => ctx.reply('of another type'))
    .on(Middle, (_, ctx) => ctx.emit(Last, {}))
    .on(Last, (_, ctx) => ctx.reply(7));
  const { client } = await start([hops]);
  expect(await client.request(Collect, { key: 'a' })).toBe(7);
});

test('a timer takes a Date, and refuses an epoch time as its delay', async () => {
  const rung = [];
  const alarms = unit('alarms')
    .on(Collect, ({ when }, ctx) => ctx.timer('ring', when, Use, { key: 'a' }))
    .on(Use, (_, ctx) => void rung.push(ctx.now));
  const { client, advance, now } = await start([alarms]);
  const dueMs = now() + day;
  expect((await failure(client.request(Collect, { key: 'a', when: dueMs }))).message).toMatch(/new Date\(time\)/);
  await client.send(Collect, { key: 'a', when: new Date(dueMs) });
  await advance(2 * day);
  expect(rung).toEqual([dueMs]);
});

test.each([
  [{ concurrency: 0 }, /concurrency must be a number of 1 or more/],
  [{ backoff: 1000 }, /backoff takes { firstMs, maxMs }/],
  [{ backoff: { first: 5 } }, /did you mean "firstMs"/],
  [{ backoff: { firstMs: 500, maxMs: 100 } }, /backoff.maxMs must be a number of 500 or more/],
])('%o is refused', (options, cause) => {
  expect(() => unit('billing', options)).toThrow(cause);
  expect(() => unit('billing').on(Collect, () => {}, options)).toThrow(cause);
});

test('a test that ends with a dead letter fails, unless it has looked at it', async () => {
  const app = defineApp({ units: [unit('billing').on(Collect, () => Promise.reject(new Error('declined')))] });
  const ending = async (look) => {
    const running = await testApp(app);
    await running.client.send(Collect, { key: 'a' });
    await look(running);
    return running.close();
  };
  await expect(ending(() => {})).rejects.toThrow(/a dead letter that it never looked at.*\n.*declined/);
  await ending(({ deadLetters }) => deadLetters());
  await ending(({ client }) => failure(client.settled()));
});
