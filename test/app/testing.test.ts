import { readFile } from 'node:fs/promises';
import { setTimeout as realSleep } from 'node:timers/promises';
import { defineApp, event, topic, unit } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test, vi } from 'vitest';
import { day, failure, hour, start } from './rig.ts';

const Tick = event('tick', { key: 'id' });
const Ticks = topic('ticks');
const hourly = unit('hourly').on(Tick, (tick, ctx) => {
  ctx.publish(Ticks, ctx.now);
  ctx.timer('next', hour, Tick, tick);
});

test('the clock stands still until it is moved, and stops at each timer on the way through a month', async () => {
  const { client, advance, published, now } = await start([hourly], { topics: [Ticks], now: 0 });
  await client.send(Tick, { id: 'a' });
  expect(now()).toBe(0);
  await advance(30 * day);
  const times = (await published(Ticks)).map(({ value }) => value);
  expect(times).toEqual(Array.from({ length: 721 }, (_, index) => index * hour));
  await client.send(Tick, { id: 'b' });
  await client.settled();
  expect((await published(Ticks)).at(-1)).toEqual({ key: 'b', value: 30 * day });
});

test('a handler that does real I/O finishes before the clock moves past its timeout', async () => {
  const reader = unit('reader', { state: () => ({ bytes: 0 }), timeoutMs: 10 }).on(Tick, async (_, ctx) => {
    await realSleep(30);
    ctx.state.bytes = (await readFile(import.meta.filename)).length;
  });
  const { client, advance, deadLetters } = await start([reader]);
  await client.send(Tick, { id: 'a' });
  await advance(day);
  expect(await deadLetters()).toEqual([]);
  expect((await client.get(reader, 'a')).bytes).toBeGreaterThan(0);
});

test('a closed test app leaves no timer behind, also with a handler that hangs', async () => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const before = timers();
  const { client, close } = await testApp(defineApp({ units: [unit('hang').on(Tick, () => new Promise(() => {}))] }));
  await client.send(Tick, { id: 'a' });
  await close();
  expect(timers()).toBeLessThanOrEqual(before);
  expect((await failure(client.send(Tick, { id: 'a' }))).code).toBe('CLOSED');
});

test("it runs under a test framework's fake timers", async () => {
  vi.useFakeTimers();
  try {
    const { client, advance, published } = await start([hourly], { topics: [Ticks] });
    await client.send(Tick, { id: 'a' });
    await advance(hour);
    expect(await published(Ticks)).toHaveLength(2);
    expect(await client.status()).toMatchObject({ timers: 1 });
  } finally {
    vi.useRealTimers();
  }
});

test('the clock cannot go back', async () => {
  const { advance } = await start([]);
  expect((await failure(advance(-1))).code).toBe('BAD_SETTING');
});

test("a test can send as a subject, whose failure counts as looked at like any call's", async () => {
  const Ask = event<{ key: string }>('ask', { key: 'key' }).returns<string>();
  const doorman = unit('doorman').on(Ask, (_, ctx) => {
    if (ctx.subject === 'bob') throw new Error('not you');
    ctx.reply(ctx.subject ?? 'nobody');
  });
  const { as, client, close } = await testApp(defineApp({ units: [doorman] }));
  expect([await as('ann').request(Ask, { key: 'k' }), await client.request(Ask, { key: 'k' })]).toEqual([
    'ann',
    'nobody',
  ]);
  await expect(as('bob').request(Ask, { key: 'k' })).rejects.toThrow('not you');
  await close();
});
