import { expect, test } from 'vitest';
import { SlotmeshError } from '../../src/base/errors.ts';
import { slotOf } from '../../src/base/hash.ts';
import { toldToSubject } from '../../src/gateway/told.ts';
import { sessionKeepMs } from '../../src/wire/session.ts';
import { stageOf } from '../promises/stage.ts';
import { rigOf, rules, switches } from './rig.ts';

test('calls that a frozen gateway delivers late are neither repeated nor put after later ones', async () => {
  const { open, done, stateOf, gatewayOf, scheduler } = await rigOf(3);
  const page = await open();
  const frozen = gatewayOf(page).clock;
  frozen.pause();
  const say = (text: string, timeoutMs?: number) => page.web.request('say', { room: 'r1', text }, { timeoutMs });
  const givenUp = say('given up', 100).catch((error) => error);
  expect(await done(Promise.all([say('one'), say('two')]))).toEqual([1, 2]);
  expect(await givenUp).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
  frozen.resume();
  await scheduler.run(3000);
  expect((await stateOf('r1')).lines).toEqual(['one', 'two']);
});

test('a call whose answer was lost gets that answer, also after a deploy has changed its key', async () => {
  const { cluster, client, open, done, stateOf, gatewayOf, scheduler } = await rigOf(2);
  const page = await open();
  for (const { address } of cluster.machines) cluster.network.cut(address, page.endpoint.address);
  const other = ['r2', 'r3', 'r4'].find((key) => slotOf(key, 8) !== slotOf('r1', 8))!;
  const said = page.web.request('say', { room: 'r1', other, text: 'once' });
  await scheduler.run(100);
  await done(stageOf(cluster, client).deploy(2));
  await scheduler.run(100);
  gatewayOf(page).endpoint.resetLinks();
  cluster.network.heal();
  expect(await done(said)).toBe(1);
  expect([(await stateOf('r1')).lines, (await stateOf(other)).lines]).toEqual([['once'], []]);
});

test.each([
  ['a failure', 'spoil', { room: 'r1' }, { code: 'HANDLER_FAILED', outcome: 'not-applied' }],
  ['a refusal', 'say', { room: 'hall' }, { code: 'FORBIDDEN', outcome: 'not-applied' }],
  ['no reply', 'who', { room: 'r1' }, { code: 'NO_REPLY', outcome: 'applied' }],
  ['a query', 'length', { room: 'r1' }, 0],
  ['a keyless event', 'anywhere', 'hello', 'hello'],
  ['a slow handler', 'slow', { room: 'r1', ms: 500 }, 500],
])('%s is answered the same on the next connection', async (_, event, payload, answer) => {
  const { cluster, open, done, scheduler } = await rigOf(1);
  const page = await open();
  cluster.network.cut('n1:7400', page.endpoint.address);
  const asked = page.web.request(event, payload).catch(({ code, outcome }) => ({ code, outcome }));
  await scheduler.run(50);
  page.endpoint.resetLinks();
  cluster.network.heal();
  expect(await done(asked)).toEqual(answer);
});

test('a grant is held against the key that the schema gives, and tells nothing of what it does not list', async () => {
  const { open, done, stateOf } = await rigOf(1);
  const { web } = await open();
  const failure = (call: Promise<unknown>) => done(call.catch(({ code, message }) => `${code}: ${message}`));
  expect(await done(web.request('say', { room: 'R1', text: 'in' }))).toBe(1);
  expect(await failure(web.send('say', { room: 'Hall' }))).toBe(
    'FORBIDDEN: the grant does not allow sending "say" for the key "hall"',
  );
  expect(await failure(web.send('say', { room: 1 }))).toMatch(/^INVALID_EVENT: event "say": "room"/);
  for (const name of ['sai', '$repair room', '$session'])
    expect(await failure(web.send(name, { room: 'r1' }))).toBe(`FORBIDDEN: the grant does not allow sending "${name}"`);
  expect(await failure(web.send('gone', { room: 'r1' }))).toBe('UNKNOWN_EVENT: unknown event "gone"');
  expect(await failure(web.get('room', 'hall'))).toMatch(/^FORBIDDEN/);
  expect(await failure(web.watch('errand', 'r1').next())).toMatch(/^FORBIDDEN/);
  expect(await failure(web.subscribe('lines').next())).toMatch(/^FORBIDDEN.*for all keys/);
  expect((await stateOf('hall')).lines).toEqual([]);
});

test("a later hop's failure reaches a page without its key or a stack", async () => {
  const { open, done } = await rigOf(1);
  const { web } = await open();
  const error = await done(web.request('pass', { room: 'r1', to: 'secret "key"', next: 'spoil' }).catch((it) => it));
  expect(error).toMatchObject({ code: 'HANDLER_FAILED', outcome: 'applied' });
  expect(error.message).toBe('unit "room" failed on "spoil": no luck\nError: inner');
});

test("one subject's ids meet neither another's nor a server's, and outlast its client", async () => {
  const { client, open, done, stateOf } = await rigOf(1);
  const [ann, bob, annAgain] = [await open('ann'), await open('bob'), await open('ann')];
  const say = (caller, event = 'say', text = 'hi') => done(caller.request(event, { room: 'r1', text }, { id: 'k' }));
  const Say = await done(client.event('say'));
  expect([await say(ann.web), await say(bob.web), await say(client, Say), await say(annAgain.web)]).toEqual([
    1, 2, 3, 1,
  ]);
  await expect(say(annAgain.web, 'say', 'other')).rejects.toThrow(/^the id "k" was used for "say" and key "r1"/);
  await expect(done(ann.web.send('say', { room: 'r1' }, { id: 'k' }))).rejects.toMatchObject({ code: 'ID_REUSED' });
  expect((await stateOf('r1')).lines).toHaveLength(3);
});

test("the subject follows hops, a retry and a run's calls, whoever wakes it, and no timer", async ({
  onTestFinished,
}) => {
  onTestFinished(() => void Object.assign(switches, { spoils: true }));
  const { client, open, done, stateOf, scheduler } = await rigOf(2);
  const [ann, bob] = [(await open('ann')).web, (await open('bob')).web];
  await done(ann.send('pass', { room: 'r0', to: 'hop', next: 'who' }));
  await done(ann.send('pass', { room: 'r0', to: 'timer', next: 'timer' }));
  await done(ann.send('pass', { room: 'r0', to: 'retry', next: 'spoil' }));
  const run = ann.request('begin', { room: 'run' });
  await scheduler.run(300);
  await done(bob.send('go', { room: 'run' }));
  expect(await done(run)).toBe('ann');
  switches.spoils = false;
  const { value: letter } = await done(client.deadLetters().next());
  await done(client.admin.retryDeadLetter(letter.id));
  await done(client.settled());
  const seen = async (key: string) => (await stateOf(key)).seen;
  expect([await seen('hop'), await seen('timer'), await seen('retry'), await seen('run')]).toEqual([
    ['ann'],
    ['nobody'],
    ['ann'],
    ['ann', 'ann'],
  ]);
});

test('a token cannot send for a grant', async () => {
  const { cluster, done } = await rigOf(1);
  const client = await cluster.connect('token');
  const forged = { ...(await done(client.event('who'))), name: '$session', key: 'session' };
  const call = { kind: 'send', session: 's', subject: 'ann', event: 'who', payload: { room: 'r1' }, rules: [] };
  await expect(done(client.send(forged, call))).rejects.toMatchObject({ code: 'FORBIDDEN' });
});

test('sessions and kept replies leave the disk in time', async () => {
  const { cluster, open, done, scheduler } = await rigOf(1);
  const { web, endpoint } = await open();
  await done(web.onLeave('who', { room: 'r1' }));
  await done(Promise.all([1, 2, 3].map((text) => web.request('anywhere', String(text)))));
  endpoint.crash();
  const [{ host, clock }] = cluster.machines;
  const rowsLeft = async () => {
    const pages = [...Array(8).keys()].map((slot) =>
      host.incarnation.storage.scan({ slot, tables: [8, 10], after: undefined, maxBytes: 1e6 }, ({ rows }) => rows),
    );
    return (await done(Promise.all(pages))).flat().map(({ name }) => name.split('\0')[0]);
  };
  await scheduler.run(10_000);
  expect(await rowsLeft()).toEqual(expect.arrayContaining(['$session', '$gateway', 'anywhere']));
  clock.jumpWall(sessionKeepMs);
  await scheduler.run(10_000);
  expect(await rowsLeft()).toEqual(['room']);
});

test('a call that its session has forgotten, by a clock that has jumped, has the outcome unknown', async () => {
  const { cluster, gateways, done, stateOf, scheduler } = await rigOf(1);
  const { web, endpoint } = await done(gateways.open({ token: gateways.token('ann', rules, 2 * sessionKeepMs) }));
  cluster.network.cut('n1:7400', endpoint.address);
  const calls = [web.request('say', { room: 'r1', text: 'once' }), web.onLeave('who', { room: 'r1' })];
  const ends = Promise.all(calls.map((call) => call.catch(({ outcome }) => outcome)));
  await scheduler.run(50);
  cluster.machines[0].clock.jumpWall(sessionKeepMs);
  endpoint.resetLinks();
  cluster.network.heal();
  expect([await done(ends), (await stateOf('r1')).lines]).toEqual([['unknown', 'unknown'], ['once']]);
});

test.each(['UNREACHABLE', 'UNAUTHORIZED', 'BAD_FRAME'])(
  'a schema that throws %s fails its call, and not the connection',
  async (code) => {
    const { open, done } = await rigOf(1);
    const { web } = await open();
    for (const call of [() => web.send('picky', code), () => web.onLeave('picky', code)])
      await expect(done(call(), 1000)).rejects.toMatchObject({ code, outcome: 'not-applied' });
    expect(web.state).toBe('connected');
  },
);

test("a jump of its gateway's clock fails no call of a page", async () => {
  const { cluster, open, done, gatewayOf, scheduler } = await rigOf(3);
  const page = await open();
  const { address, clock, endpoint } = gatewayOf(page);
  const others = cluster.machines.map((it) => it.address).filter((it) => it !== address);
  cluster.network.partition([address], others);
  const said = Promise.all(['r1', 'r2', 'r3', 'r4'].map((room) => page.web.request('say', { room })));
  await scheduler.run(5);
  clock.jumpWall(2 * sessionKeepMs);
  for (const link of [...endpoint.links]) if (others.includes(link.to)) link.reset();
  cluster.network.heal();
  expect(await done(said)).toEqual([1, 1, 1, 1]);
});

test('a key stays hidden where a long message was cut off within it', () => {
  const error = new SlotmeshError('HANDLER_FAILED', 'workflow "a" for key "r1" failed: workflow "b" for key "secr');
  expect(toldToSubject(error).message).toBe('workflow "a" failed: workflow "b"');
});
