import { expect, test } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { Patience } from '../../src/web/patience.ts';
import { gather, rigOf, rules } from './rig.ts';

test('a token is renewed in place, and a narrower one ends only the streams that it leaves out', async () => {
  const { gateways, done, scheduler } = await rigOf(1);
  let granted = rules;
  const { web } = await done(gateways.open({ token: () => gateways.token('ann', granted, 3000) }));
  const states: string[] = [];
  web.onState((state) => states.push(state));
  const [watched, heard] = [gather(web.watch('room', 'r1')), gather(web.subscribe('lines', { key: 'r1' }))];
  await scheduler.run(7000);
  granted = { ...rules, read: [] };
  await scheduler.run(3000);
  await done(web.send('say', { room: 'r1', text: 'still here' }));
  await scheduler.run(100);
  expect(watched).toMatchObject({ items: [undefined], end: { code: 'FORBIDDEN' } });
  expect(heard).toMatchObject({ items: [{ value: 'still here' }], end: undefined });
  expect(states).toEqual([]);
});

test.each([
  ['is a text', (first: string) => first, 'UNAUTHORIZED', /expired/],
  ['cannot be had again', () => () => Promise.reject(new Error('logged out')), 'UNAUTHORIZED', /logged out/],
  ['comes again for another subject', (_: string, other: string) => () => other, 'FORBIDDEN', /another subject/],
])('the client closes with the cause once a token that %s has expired', async (_, later, code, message) => {
  const { gateways, done, scheduler } = await rigOf(1);
  const first = gateways.token('ann', rules, 1500);
  const next = later(first, gateways.token('bob', rules));
  let asked = 0;
  const { web } = await done(
    gateways.open({ token: typeof next === 'string' ? next : () => (asked++ ? next() : first) }),
  );
  const heard = gather(web.subscribe('lines', { key: 'r1' }));
  await scheduler.until(() => heard.end, 30_000);
  expect([web.state, heard.end]).toMatchObject(['closed', { code, message: expect.stringMatching(message) }]);
  await expect(web.send('who', { room: 'r1' })).rejects.toMatchObject({ code, outcome: 'not-applied' });
});

test('a page leaves a node that is cut off from its cluster', async () => {
  const { cluster, open, done, gatewayOf } = await rigOf(3);
  const page = await open();
  const lone = gatewayOf(page);
  cluster.network.partition(
    [lone.address],
    cluster.machines.filter((it) => it !== lone).map((it) => it.address),
  );
  const said = ['r1', 'r2', 'r3', 'r4'].map((room) => page.web.request('say', { room }));
  expect(await done(Promise.all(said), 10_000)).toEqual([1, 1, 1, 1]);
});

test('while offline a page queues so many calls and no more, and those that time out are known not to have run', async () => {
  const { cluster, open, done, scheduler, stateOf } = await rigOf(1, { rate: 1e6 });
  const { web } = await open();
  const states: unknown[] = [];
  web.onState((state, cause) => states.push([state, cause?.code]));
  const [machine] = cluster.machines;
  machine.kill();
  await scheduler.run(10);
  const late = web.send('say', { room: 'r1', text: 'late' }, { timeoutMs: 50 });
  await expect(done(late)).rejects.toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
  const text = 'x'.repeat(250_000);
  const queued = Array.from({ length: 70 }, () => web.send('say', { room: 'r1', text }, { timeoutMs: 1 }));
  const codes = await done(Promise.all(queued.map((call) => call.catch(({ code }) => code))));
  expect(codes.slice(-3)).toEqual(['TIMEOUT', 'OVERLOADED', 'OVERLOADED']);
  const sent = Promise.all(Array.from({ length: 1200 }, (_, text) => web.send('say', { room: 'r1', text })));
  machine.start();
  await done(sent);
  expect((await stateOf('r1')).lines).toEqual([...Array(1200).keys()]);
  expect(states).toEqual([
    ['reconnecting', 'UNREACHABLE'],
    ['connected', undefined],
  ]);
});

test('a subscription from now hears what the next call causes, though its first connection is lost', async () => {
  const { open, scheduler } = await rigOf(1);
  const { web, endpoint } = await open();
  const heard = gather(web.subscribe('lines', { key: 'r1' }));
  void web.send('say', { room: 'r1', text: 'mine' });
  await scheduler.run(0.6);
  endpoint.resetLinks();
  await scheduler.until(() => heard.items.length > 0);
  expect(heard.items).toMatchObject([{ key: 'r1', value: 'mine' }]);
});

test('a watcher is not told the same state again by a new connection, and may change what it gets', async () => {
  const { open, done, scheduler } = await rigOf(1);
  const { web, endpoint } = await open();
  await done(web.send('say', { room: 'r1', text: 'one' }));
  const watched = gather(web.watch('room', 'r1'));
  await scheduler.run(100);
  (watched.items[0] as { lines: string[] }).lines[0] = 'scribbled';
  endpoint.resetLinks();
  await scheduler.run(500);
  await done(web.send('say', { room: 'r1', text: 'two' }));
  await scheduler.run(100);
  expect(watched.items.slice(1)).toEqual([{ lines: ['one', 'two'], seen: [] }]);
});

test('streams and a patient get outlast an outage of their slots', async () => {
  const { cluster, open, done, scheduler } = await rigOf(5);
  const [gateway, ...lost] = cluster.machines.slice(0, 3);
  const { web } = await open('ann', [gateway]);
  const rooms = Array.from({ length: 12 }, (_, at) => `r${at}`);
  const heard = rooms.map((key) => gather(web.subscribe('lines', { key })));
  const hasty = rooms.map((key) => gather(web.subscribe('lines', { key, timeoutMs: 1000 })));
  const watched = rooms.map((key) => gather(web.watch('room', key)));
  await scheduler.run(100);
  for (const machine of lost) machine.kill();
  const got = Promise.all(rooms.map((key) => web.get('room', key, { timeoutMs: 200_000 })));
  got.catch(() => {});
  await scheduler.run(95_000);
  for (const machine of lost) machine.start();
  await done(got);
  await done(Promise.all(rooms.map((room) => web.send('say', { room, text: room }))));
  await scheduler.run(2000);
  expect(heard).toMatchObject(rooms.map((value) => ({ items: [{ value }], end: undefined })));
  expect(watched).toMatchObject(rooms.map((text) => ({ items: [undefined, { lines: [text] }], end: undefined })));
  expect(hasty.map(({ end }) => end?.code)).toContain('TIMEOUT');
});

test('a page outlasts a server that gives it errors for a while after its token has expired', async () => {
  const { gateways, done, scheduler } = await rigOf(1);
  const upAgainMs = scheduler.nowMs + 15_000;
  let asked = 0;
  const token = () =>
    asked++ > 0 && scheduler.nowMs < upAgainMs ? '<h1>502</h1>' : gateways.token('ann', rules, 2000);
  const { web } = await done(gateways.open({ token }));
  await scheduler.run(5000);
  expect(web.state).toBe('reconnecting');
  expect(await done(web.request('anywhere', 'back'))).toBe('back');
});

test('one node that refuses a page does not end it, and all of them do', () => {
  const refusal = new SlotmeshError('FORBIDDEN', 'not this origin');
  const nobody = new SlotmeshError('UNREACHABLE', 'no connection');
  const endOf = (...causes: SlotmeshError[]) => {
    const patience = new Patience(3, false, 0);
    return causes.map((cause, at) => patience.endAfter(cause, `node ${at}`, 10));
  };
  expect(endOf(refusal, refusal, refusal)).toEqual([undefined, undefined, refusal]);
  expect(endOf(refusal, nobody, nobody)).toEqual([undefined, undefined, refusal]);
  expect(endOf(nobody, nobody, nobody)).toEqual([undefined, undefined, undefined]);
});

test('an option that is misspelt, or given in place of the options, is refused', async () => {
  const { web } = await (await rigOf(1)).open();
  await expect(web.request('anywhere', 'hi', { idempotencyKey: 'k' } as never)).rejects.toThrow(/idempotencyKey/);
  expect(() => web.subscribe('lines', 'r1' as never)).toThrow('options must be an object, found "r1"');
});
