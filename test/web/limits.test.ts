import { expect, test, vi } from 'vitest';
import { Pages } from '../../src/gateway/pages/pages.ts';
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

test("a subject's streams share a rate, lose nothing by it, and do not hold up its calls", async () => {
  const { client, open, done, scheduler } = await rigOf(1, { rate: 25 });
  const texts = Array.from({ length: 800 }, (_, at) => at);
  const lines = texts.map((text) => ({ room: 'r1', text }));
  await done(client.sendAll(await done(client.event('say')), lines));
  const tabs = [await open('ann'), await open('ann')];
  const startMs = scheduler.nowMs;
  const heard = tabs.map(({ web }) => gather(web.subscribe('lines', { key: 'r1', from: 'start' })));
  await scheduler.run(1000);
  await done(tabs[0].web.request('anywhere', 'hi'), 30);
  await scheduler.until(() => heard.every(({ items }) => items.length === texts.length));
  for (const { items } of heard) expect(items.map(({ value }) => value)).toEqual(texts);
  expect(scheduler.nowMs - startMs).toBeGreaterThan(2500);
  expect(scheduler.nowMs - startMs).toBeLessThan(3500);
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

test('answers that a slow link has no room for are given later, once each, on the same connection', async () => {
  const { cluster, client, open, done, scheduler } = await rigOf(1, { rate: 1e6 });
  const Say = await done(client.event('say'));
  await done(client.send(Say, { room: 'r1', text: 'x'.repeat(900_000) }));
  const { web, endpoint } = await open();
  const states: string[] = [];
  web.onState((state) => states.push(state));
  cluster.network.cut('n1:7400', endpoint.address);
  const gets = Array.from({ length: 12 }, () => web.get('room', 'r1'));
  const said = [1, 2, 3].map((text) => web.request('say', { room: 'r2', text }));
  const slow = web.request('slow', { room: 'r3', ms: 100 });
  await scheduler.run(300);
  const backlog = [...cluster.machines[0].endpoint.links].reduce((sum, link) => sum + link.backlogBytes, 0);
  expect(backlog).toBeLessThan(5_000_000);
  cluster.network.heal();
  expect((await done(Promise.all(gets))).map(({ lines }) => lines[0].length)).toEqual(Array(12).fill(900_000));
  expect([await done(Promise.all([...said, slow])), states]).toEqual([[1, 2, 3, 100], []]);
});

test('a BigInt counts by its size, however often a message names it', async () => {
  const { open, done } = await rigOf(1);
  const { web } = await open();
  const large = 10n ** 999n;
  expect(await done(web.request('anywhere', [large, -large]))).toEqual([large, -large]);
  for (const payload of [Array(1000).fill(large), large * 100n])
    await expect(done(web.request('anywhere', payload))).rejects.toMatchObject({ code: 'TOO_LARGE' });
});

test("the state that starts a watch is paid for as a get's is", async () => {
  const { client, open, done, scheduler } = await rigOf(1, { rate: 100 });
  await done(client.send(await done(client.event('say')), { room: 'r1', text: 'x'.repeat(50 * 16 * 1024) }));
  const { web } = await open();
  const startMs = scheduler.nowMs;
  for (let made = 0; made < 6; made++) {
    const watch = web.watch('room', 'r1');
    await done(watch.next());
    await watch.return!();
  }
  expect(scheduler.nowMs - startMs).toBeGreaterThan(1500);
});

test('a subject cannot get around its rate by connecting anew', async () => {
  const { open, done, scheduler } = await rigOf(1, { rate: 10 });
  const connectOften = async () => {
    for (let made = 0; made < 20; made++) await done((await open()).web.close());
  };
  await expect(connectOften()).rejects.toMatchObject({ code: 'OVERLOADED' });
  await scheduler.run(3000);
  await open();
});

test('a node keeps nothing of a connection that it has refused', async ({ onTestFinished }) => {
  const [enter, leave] = [vi.spyOn(Pages.prototype, 'enter'), vi.spyOn(Pages.prototype, 'leave')];
  onTestFinished(() => void vi.restoreAllMocks());
  const { open } = await rigOf(1, { connections: 0 });
  await expect(open()).rejects.toMatchObject({ code: 'OVERLOADED' });
  expect(leave.mock.calls.map(([, session]) => session)).toEqual(enter.mock.calls.map(([, session]) => session));
});

test('a key with a full backlog refuses calls, the same on the next connection, and takes them again later', async () => {
  const { cluster, open, done, scheduler, stateOf } = await rigOf(1, {}, { keyBacklog: 5 });
  const { web, endpoint } = await open();
  for (let made = 0; made < 20; made++)
    await done(web.request('slow', { room: 'r1', ms: 1000 }, { timeoutMs: 10 }).catch(() => {}));
  expect(cluster.machines[0].host.incarnation.engine.stats.mailboxEvents).toBe(5);
  cluster.network.cut('n1:7400', endpoint.address);
  const say = (kind: 'send' | 'request', id?: string) => web[kind]('say', { room: 'r1', text: id }, { id });
  const calls = [say('send'), say('request'), say('send', 'a'), say('request', 'b')];
  const ends = Promise.all(calls.map((call) => call.catch(({ code, outcome }) => `${code} ${outcome}`)));
  await scheduler.run(50);
  endpoint.resetLinks();
  cluster.network.heal();
  expect(await done(ends)).toEqual(Array(4).fill('OVERLOADED not-applied'));
  await scheduler.run(6000);
  await done(Promise.all([say('send', 'a'), say('request', 'b')]));
  expect((await stateOf('r1')).lines).toEqual(['a', 'b']);
});
