import { expect, test } from 'vitest';
import { gather, rigOf } from './rig.ts';

test("a subject's rate holds over all its connections, fails no call, and slows nobody else", async () => {
  const { open, done, scheduler } = await rigOf(1, { rate: 100 });
  const [tabs, bob] = [[await open('ann'), await open('ann')], await open('bob')];
  const startMs = scheduler.nowMs;
  const flood = tabs.flatMap(({ web }) => Array.from({ length: 200 }, () => web.request('anywhere', 'hi')));
  await scheduler.run(500);
  await done(bob.web.request('anywhere', 'hi'), 30);
  await done(Promise.all(flood));
  expect(scheduler.nowMs - startMs).toBeGreaterThan(3000);
  expect(scheduler.nowMs - startMs).toBeLessThan(3500);
  expect(tabs.map(({ web }) => web.state)).toEqual(['connected', 'connected']);
});

test('a short message that stands for a large value is paid for by that value', async () => {
  const { open, done, scheduler } = await rigOf(1, { rate: 100 });
  const { web } = await open();
  const startMs = scheduler.nowMs;
  const text = Array(100).fill('x'.repeat(1024));
  await done(Promise.all([1, 2, 3, 4].map(() => web.send('say', { room: 'r1', text }))));
  expect(scheduler.nowMs - startMs).toBeGreaterThan(2000);
});

test('a page cannot pile events up behind a slow handler', async () => {
  const { cluster, open, scheduler } = await rigOf(1);
  const { web } = await open();
  void (async () => {
    for (;;) await web.send('slow', { room: 'r1', ms: 100 });
  })().catch(() => {});
  await scheduler.run(5000);
  expect(cluster.machines[0].host.incarnation.engine.stats.mailboxEvents).toBeLessThan(120);
});

test('a subject has so many connections and streams, and gets them back', async () => {
  const { open, done, scheduler } = await rigOf(1, { connections: 2, streams: 2 });
  const [first, second] = [await open(), await open()];
  await expect(open()).rejects.toThrow('a subject may have 2 connections on one node');
  await open('bob');
  const watchers = [first, first, second].map(({ web }) => gather(web.watch('room', 'r1')));
  await scheduler.run(100);
  expect(watchers.filter(({ end }) => end)).toMatchObject([{ end: { code: 'OVERLOADED' } }]);
  await done(first.web.close());
  await scheduler.run(10);
  expect(await done((await open()).web.watch('room', 'r1').next())).toEqual({ done: false, value: undefined });
});

test('a reader that does not read is sent no more, and then gets everything', async () => {
  const { cluster, client, open, done, scheduler } = await rigOf(1);
  const [idle, cut] = [await open('ann'), await open('bob')];
  const streams = [idle, cut].map(({ web }) => web.subscribe('lines', { key: 'r1', from: 'start' }));
  const received = { bytes: 0 };
  cluster.network.onTraffic = (address, way, frame) => {
    if (address === idle.endpoint.address && way === 'received') received.bytes += frame.length;
  };
  await scheduler.run(50);
  cluster.network.cut('n1:7400', cut.endpoint.address);
  const texts = Array.from({ length: 4000 }, (_, at) => `${at}`.padEnd(100));
  const lines = texts.map((text) => ({ room: 'r1', text }));
  await done(client.sendAll(await done(client.event('say')), lines));
  await scheduler.run(500);
  const backlog = [...cluster.machines[0].endpoint.links].reduce((sum, link) => sum + link.backlogBytes, 0);
  expect(backlog).toBeLessThan(40_000);
  const whilePaused = received.bytes;
  cluster.network.heal();
  const heard = streams.map(gather);
  await scheduler.until(() => heard.every(({ items }) => items.length === texts.length));
  for (const { items } of heard) expect(items.map(({ value }) => value)).toEqual(texts);
  expect(whilePaused).toBeLessThan(received.bytes / 2);
});
