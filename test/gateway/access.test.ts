import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { subjectLimits } from '../../src/gateway/subjects.ts';
import { connect } from '../../src/index.ts';
import { tokensKey } from '../../src/topology/tokens.ts';
import { formatToken, makeToken, newToken } from '../../src/wire/token.ts';
import app, { account, Messages, Pay, room, Say } from '../access/app.ts';
import { Caller, type Started, secret, startGateway } from './rig.ts';

const origin = 'https://app.example.com';
const hi = { room: 'a', text: 'hi' };
let node: Started['node'];
let subjects = 0;

beforeAll(async () => {
  ({ node } = await startGateway({ app, httpOrigin: origin, logLevel: 'silent' }));
  await node.client.request(Pay, { account: 'a', cents: 5 });
  await node.client.request(Say, hi);
});
afterAll(() => node.close());

const bearer = (token: string) => new Caller(node.http.url, token);
const scoped = (scopes: object, untilMs?: number) =>
  bearer(makeToken(secret, { scopes: { send: [], read: [], subscribe: [], ...scopes }, untilMs }));
const grantOf = (key: string, more: object = {}) => ({
  subject: `subject ${++subjects}`,
  expiresInMs: 60_000,
  send: [{ event: Say, key }],
  read: [{ unit: room, key }],
  subscribe: [{ topic: Messages, key }],
  ...more,
});
const granted = async (key: string, more?: object) => bearer(await node.client.grant(grantOf(key, more)));

async function statusOf(caller: Caller, call: string) {
  const [method, path, body] = call.split(' ');
  const response = await caller.fetch(path, { method, body });
  await response.body?.cancel();
  return response.status;
}

const closedToBoth = [
  'POST /events/pay {"account":"a","cents":1}',
  'POST /events/nothing {}',
  'GET /state/account/a',
  'GET /state/account?by=cents',
  'GET /state/nothing/a',
  'GET /state/$sources/a',
  'GET /topics/payments?key=a',
  'GET /topics/nothing',
  'POST /cancel/checkout/a',
  'GET /status',
  'GET /metrics',
  'GET /dashboard/app',
  'GET /dashboard/key?key=a',
  'GET /dashboard/dead-letters',
  'POST /dashboard/admin/retry ids=1',
  'GET /nothing',
];

describe('a token with scopes', () => {
  const needs = {
    send: [`POST /events/say ${JSON.stringify(hi)}`],
    read: ['GET /state/room/a', 'GET /state/room?key=a', 'GET /state/room?by=said'],
    subscribe: ['GET /topics/messages'],
  };

  test.each([
    ['send', 'say'],
    ['send', 'speak'],
    ['read', 'room'],
    ['read', 'channel'],
    ['subscribe', 'messages'],
    ['subscribe', 'lines'],
  ])('--%s %s opens those routes alone', async (verb, name) => {
    const caller = scoped({ [verb]: [name] });
    for (const call of [...Object.values(needs).flat(), ...closedToBoth]) {
      expect(await statusOf(caller, call), call).toBe(needs[verb].includes(call) ? 200 : 403);
    }
  });

  test('cancels with WORKFLOW:cancel, and is told of its own events alone', async () => {
    const caller = scoped({ send: ['say', 'checkout:cancel'] });
    expect(await statusOf(caller, 'POST /cancel/checkout/a')).toBe(200);
    const { paths } = (await caller.call('/openapi.json')).body;
    expect(Object.keys(paths).filter((path) => path.startsWith('/events/'))).toEqual(['/events/say']);
  });

  test('has its stream and its client ended at its time, and gives no grant beyond it', async () => {
    async function open(lifeMs: number) {
      const untilMs = Date.now() + lifeMs;
      const caller = scoped({ subscribe: ['messages'] }, untilMs);
      // On a busy machine it may expire before all is open.
      const again = (error?: unknown) => (Date.now() < untilMs ? Promise.reject(error) : open(2 * lifeMs));
      try {
        const client = await connect(node.address, { token: caller.token });
        onTestFinished(() => client.close({ timeoutMs: 0 }));
        const waiting = client
          .subscribe(Messages, { key: 'quiet' })
          .next()
          .catch((error) => error);
        const grant = await client.grant(grantOf('quiet', { send: [], read: [] }), { timeoutMs: lifeMs });
        const streams = await Promise.all([caller, bearer(grant)].map((it) => it.stream('/topics/messages?key=quiet')));
        return Date.now() < untilMs ? { caller, waiting, streams } : again();
      } catch (error) {
        return again(error);
      }
    }
    const { caller, waiting, streams } = await open(400);
    const expired = { code: 'UNAUTHORIZED', message: expect.stringContaining('expired') };
    for (const { next } of streams) expect(JSON.parse((await next()).data)).toMatchObject(expired);
    expect(await waiting).toMatchObject(expired);
    expect(await caller.call('/topics/messages')).toMatchObject({ status: 401, body: expired });
  });
});

describe('a grant as a bearer token', () => {
  test('sends, reads and subscribes for its own key, as its subject', async () => {
    const caller = await granted('own', { subject: 'ada' });
    const stream = await caller.stream('/topics/messages?key=own');
    expect(await caller.post('say', { room: 'own', text: 'one' })).toEqual({ status: 200, body: 1 });
    expect(await caller.post('speak', { room: 'own', text: 'two' }, { prefer: 'respond-async' })).toEqual({
      status: 202,
    });
    for (const value of ['one', 'two']) expect(JSON.parse((await stream.next()).data)).toMatchObject({ value });
    expect(await caller.call('/state/room/own')).toEqual({ status: 200, body: { said: 2, by: 'ada' } });
    stream.close();
  });

  test('is forbidden all else, in words that name nothing of the app', async () => {
    const caller = await granted('own');
    const ofOtherKeys = [`POST /events/say ${JSON.stringify(hi)}`, 'GET /state/room/a', 'GET /topics/messages?key=a'];
    const ofAllKeys = ['GET /state/room?by=said&key=own', 'GET /topics/messages', 'GET /openapi.json'];
    for (const call of [...closedToBoth, ...ofOtherKeys, ...ofAllKeys]) {
      const [method, path, body] = call.split(' ');
      const answer = await caller.call(path, { method, body });
      expect(answer, call).toMatchObject({ status: 403, body: { code: 'FORBIDDEN', outcome: 'not-applied' } });
      for (const name of ['pay', 'account', 'checkout'])
        expect(call.includes(name) || !answer.body.message.includes(name)).toBe(true);
    }
    const bulk = await caller.post('say', { room: 'own', text: 'hi' }, { 'content-type': 'application/x-ndjson' });
    expect([bulk.status, await node.client.get(account, 'a')]).toEqual([403, { cents: 5 }]);
  });

  test("keeps its subject's idempotency keys apart from all others'", async () => {
    const [ada, bob] = [await granted('ids'), await granted('ids')];
    const replies = [];
    for (const caller of [ada, bob, bearer(makeToken(secret)), ada, bob]) {
      replies.push((await caller.post('say', { room: 'ids', text: 'hi' }, { 'idempotency-key': 'k' })).body);
    }
    expect(replies).toEqual([1, 2, 3, 1, 2]);
  });

  test("gets a handler's message, and no stack", async () => {
    const { status, body } = await (await granted('f')).post('say', { room: 'f', text: 'fail' });
    expect([status, Object.keys(body)]).toEqual([500, ['code', 'message', 'outcome']]);
    expect(body.message).toMatch(/it was told to fail$/);
  });

  test("ends, with its streams, at its subject's revocation and at its maker's", async () => {
    const token = newToken(secret);
    const maker = await connect(node.address, { token: formatToken(token) });
    const record = { id: token.id, name: '', secret: '', createdMs: null, isRevoked: true };
    for (const revoke of [
      () => node.client.admin.revokeSubject(7),
      () => node.client.admin.command({ kind: 'set', key: tokensKey, expected: undefined, value: [record] }),
    ]) {
      const caller = bearer(await maker.grant(grantOf('r', { subject: 7 })));
      const stream = await caller.stream('/topics/messages?key=r');
      expect(stream.response.status).toBe(200);
      await revoke();
      const revoked = { code: 'UNAUTHORIZED', message: expect.stringContaining('revoked') };
      expect(JSON.parse((await stream.next()).data)).toMatchObject(revoked);
      expect(await caller.call('/state/room/r')).toMatchObject({ status: 401, body: revoked });
    }
    await maker.close({ timeoutMs: 0 });
  });

  test('of the largest size fits in a header, and an altered one is refused', async () => {
    const read = Array.from({ length: 8 }, (_, at) => ({ unit: account, key: `${at}`.repeat(1024) }));
    const caller = await granted('a', { read: [...read, { unit: account }] });
    expect([caller.token.length > 11_000, await statusOf(caller, 'GET /state/account/a')]).toEqual([true, 200]);
    expect(await statusOf(bearer(caller.token.slice(0, -2)), 'GET /state/account/a')).toBe(401);
  });

  test("is held to its subject's limits, and others are not", async () => {
    const slow = (await startGateway({ app, subjectRate: 1 })).node;
    onTestFinished(() => slow.close());
    const at = async () => new Caller(slow.http.url, await slow.client.grant(grantOf('big')));
    const say = async (by: Caller, kB: number) =>
      (await by.post('say', { room: 'big', text: 'x'.repeat(kB * 1024) })).status;
    const big = await at();
    expect([await say(big, 255), await say(big, 1), await say(await at(), 1), await say(await at(), 257)]).toEqual([
      200, 429, 200, 413,
    ]);

    const [many, other] = [await granted('a'), await granted('a')];
    const open = () => many.stream('/topics/messages?key=a');
    const streams = await Promise.all(Array.from({ length: subjectLimits.connections + 1 }, open));
    expect(streams.filter(({ response }) => response.status === 429)).toHaveLength(1);
    expect(await statusOf(other, 'GET /topics/messages?key=a')).toBe(200);
    for (const { close } of streams) close();
  });

  test('is readable by the pages of a listed origin, and refused from any other', async () => {
    const caller = await granted('a');
    const from = async (origin: string, init: RequestInit = {}) => {
      const { status, headers } = await caller.fetch('/state/room/a', {
        ...init,
        headers: { origin, ...init.headers },
      });
      return [status, headers.get('access-control-allow-origin')];
    };
    const preflight = { method: 'OPTIONS', headers: { authorization: '', 'access-control-request-method': 'GET' } };
    expect([await from(origin), await from(origin, preflight)]).toEqual([
      [200, origin],
      [204, origin],
    ]);
    const foreign = `${origin}.example.net`;
    expect([await from(foreign), await from(foreign, preflight)]).toEqual([
      [403, null],
      [401, null],
    ]);
  });
});
