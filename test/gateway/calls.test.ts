import { spawnSync } from 'node:child_process';
import { Validator } from '@seriousme/openapi-schema-validator';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { makeToken } from '../../src/wire/token.ts';
import { until } from '../cluster/harness/until.ts';
import { Add, counter } from './app.ts';
import { Caller, programOrSkip, type Started, startGateway } from './rig.ts';

const ndjson = { 'content-type': 'application/x-ndjson' };
const failure = (status, code, message = '', outcome = 'not-applied') => ({
  status,
  body: { code, message: expect.stringContaining(message), outcome },
});

// The calls go to a node that holds no slots and has no app.
let holder: Started, front: Started, caller: Caller;
beforeAll(async () => {
  holder = await startGateway();
  front = await startGateway({ id: 'front', app: undefined, capacity: 0, join: holder.node.address });
  caller = front.caller;
});
afterAll(() => Promise.all([front?.node.close(), holder?.node.close()]));

test('an event is answered with its reply, with 204 if it has none, and with 202 if the caller will not wait', async () => {
  expect(await caller.post('add', { key: 'one', by: 2 })).toEqual({ status: 200, body: 2 });
  expect(await caller.post('note', { key: 'one', text: 'hi' })).toEqual({ status: 204 });
  expect(await caller.post('add', { key: 'one' }, { prefer: 'respond-async' })).toEqual({ status: 202 });
  expect(await caller.call('/state/counter/one')).toEqual({ status: 200, body: { n: 3 } });
  expect(await caller.call('/state/notebook/one')).toEqual({ status: 200, body: { texts: ['hi'] } });
});

test('a repeated Idempotency-Key runs nothing and gets the same reply, at any node', async () => {
  const headers = { 'idempotency-key': 'first' };
  expect((await caller.post('add', { key: 'once' }, headers)).body).toBe(1);
  expect((await holder.caller.post('add', { key: 'once' }, headers)).body).toBe(1);
  expect((await caller.post('add', { key: 'once' }, { 'idempotency-key': 'second' })).body).toBe(2);
});

test('an Idempotency-Key is the same with or without quotes, and for a client, and refuses another payload', async () => {
  const post = (header, payload = { key: 'quoted', by: 1 }) =>
    caller.post('add', payload, { 'idempotency-key': header });
  expect(await front.node.client.request(Add, { by: 1, key: 'quoted' }, { id: 'k"\\1' })).toBe(1);
  for (const header of ['k"\\1', '"k\\"\\\\1"']) expect(await post(header)).toEqual({ status: 200, body: 1 });
  expect(await post('k"\\1', { key: 'quoted', by: 2 })).toEqual(failure(422, 'ID_REUSED', 'another payload'));
  for (const header of ['"k', '"k"1"', '"k\\1"', '""']) expect(await post(header)).toEqual(failure(400, 'BAD_INPUT'));
});

test('a line of a bulk body that has changed since it was applied is rejected', async () => {
  const post = (...amounts) =>
    caller.post('add', amounts.map((by) => JSON.stringify({ key: 'changed', by })).join('\n'), {
      ...ndjson,
      'idempotency-key': 'changed',
    });
  await post(1, 2);
  expect(await post(1, 5)).toMatchObject({ status: 422, body: { errors: [{ line: 2, code: 'ID_REUSED' }] } });
  expect(await front.node.client.get(counter, 'changed')).toEqual({ n: 3 });
});

test('any key can be read', async () => {
  for (const key of ['a/b', '/x/../y', '100%', '%41', 'é 😀?#', 'two\nlines', '', '..']) {
    await caller.post('add', { key, by: 7 });
    const path = ['', '..'].includes(key) ? `?key=${key}` : `/${encodeURIComponent(key)}`;
    expect(await caller.call(`/state/counter${path}`), key).toEqual({ status: 200, body: { n: 7 } });
  }
  expect((await caller.call('/state/counter/a/b')).body).toEqual({ n: 7 });
  await caller.post('add', { key: '\ufffd' });
  for (const path of ['/%FF', '?key=%FF']) expect((await caller.call(`/state/counter${path}`)).status).toBe(404);
});

test('keys are found by an index, a page at a time, and bad parameters are refused', async () => {
  for (const by of [9001, 9002, 9003]) await caller.post('add', { key: `top${by}`, by });
  const ask = (parameters) => caller.call(`/state/counter?${new URLSearchParams(parameters)}`);
  const row = (n) => ({ key: `top${n}`, state: { n } });
  const top = 'by=n&gt=9000&lt=9999';
  const { body } = await ask(`${top}&desc&limit=2`);
  expect(body).toEqual({ rows: [row(9003), row(9002)], cursor: expect.any(String) });
  expect(await ask(`${top}&order=desc&after=${body.cursor}`)).toEqual({ status: 200, body: { rows: [row(9001)] } });
  expect((await ask(`${top}&count=true`)).body).toEqual({ count: 3 });
  expect((await ask({ by: 'dated', eq: '["a&b", {"$date":"1970-01-01T00:00:09.002Z"}]' })).body.rows).toEqual([
    row(9002),
  ]);
  expect(await ask('by=m')).toEqual(failure(404, 'UNKNOWN_INDEX', 'has n, dated'));
  const bad = [
    'eq=pro',
    'eq=',
    'eq=null',
    'lt={"$date":"1970-01-01T00:00"}',
    'limit=ten',
    'after=x',
    'desc=no',
    'ge=1',
  ];
  for (const parameter of [...bad, 'gt=1&gt=2', 'key=one']) {
    expect(await ask(`by=n&${parameter}`), parameter).toEqual(failure(400, 'BAD_INPUT'));
  }
});

test("a token cancels a workflow's run", async () => {
  const cancel = (path) => caller.call(`/cancel/${path}`, { method: 'POST' });
  for (const [key, path] of [
    ['a/b', 'booking/a/b'],
    ['..', 'booking?key=..'],
  ]) {
    await caller.post('book', { key }, { prefer: 'respond-async' });
    expect(await cancel(path)).toEqual({ status: 200, body: { cancelled: true } });
  }
  await until('the run to fail', async () => (await caller.call('/state/booking/a/b')).body.status === 'failed');
  for (const path of ['booking/a/b', 'booking/none']) expect((await cancel(path)).body).toEqual({ cancelled: false });
  expect(await cancel('counter/k')).toEqual(failure(404, 'UNKNOWN_UNIT', 'the app has booking'));
  expect(await cancel('booking')).toEqual(failure(400, 'BAD_INPUT', 'key'));
});

test("all but the probes and the dashboard's own files need a token", async () => {
  const stranger = new Caller(caller.url, makeToken('the secret of some other cluster than this'));
  const paths = ['/status', '/metrics', '/openapi.json', '/state/counter/one', '/topics/notes', '/nowhere'];
  for (const path of [...paths, '/dashboard/layout', '/dashboard/app', '/login', '/state/counter/a%0Ab']) {
    const bare = await fetch(caller.url + path);
    expect([bare.status, bare.headers.get('www-authenticate')], path).toEqual([401, 'Bearer realm="slotmesh"']);
    expect(await stranger.call(path), path).toEqual(failure(401, 'UNAUTHORIZED'));
  }
  expect(await stranger.post('add', { key: 'stranger' })).toEqual(failure(401, 'UNAUTHORIZED', 'slotmesh token'));
  expect(await caller.call('/state/counter/stranger')).toEqual(failure(404, 'NOT_FOUND'));
  for (const path of ['/healthz', '/readyz', '/', '/dashboard/files/main.js'])
    expect((await fetch(caller.url + path)).status).toBe(200);
});

test('each kind of bad call gets its status, its cause and its outcome', async () => {
  expect(await caller.post('nope', {})).toEqual(failure(404, 'UNKNOWN_EVENT', 'the app has add'));
  expect(await caller.post('add', '{"key":')).toEqual(failure(400, 'BAD_INPUT', 'not valid JSON'));
  expect(await caller.post('add', '')).toEqual(failure(400, 'BAD_INPUT', 'not valid JSON'));
  expect(await caller.post('add', Buffer.from('{"key":"\xe9"}', 'latin1'))).toEqual(failure(400, 'BAD_INPUT', 'UTF-8'));
  expect(await caller.post('note', '{"key":12345678901234567890}')).toEqual(failure(400, 'BAD_INPUT', 'as a string'));
  expect(await caller.post('add', { key: 'k', by: 'two' })).toEqual(failure(400, 'INVALID_EVENT', '"by"'));
  expect(await caller.post('note', 'null')).toEqual(failure(400, 'INVALID_EVENT', 'its key'));
  expect(await caller.post('note', `{"key":"k","text":${'['.repeat(9e4)}${']'.repeat(9e4)}}`)).toMatchObject({
    body: { outcome: 'not-applied' },
  });
  expect(await caller.post('note', { key: 'k', text: 'x'.repeat(1.5e6) })).toEqual(failure(413, 'TOO_LARGE'));
  expect(await caller.post('note', { key: 'k', text: 'x'.repeat(2e7) })).toEqual(failure(413, 'TOO_LARGE', 'body'));
  expect(await caller.post('add', {}, { 'content-encoding': 'gzip' })).toEqual(failure(415, 'BAD_INPUT'));
  expect(await caller.post('fail', { key: 'k', why: 'no stock' })).toEqual(failure(500, 'HANDLER_FAILED', 'no stock'));
  expect(await caller.post('slow', { key: 'k', ms: 2500 }, { prefer: 'wait=1' })).toMatchObject({ status: 504 });
  expect(await caller.call('/events/add')).toEqual(failure(405, 'BAD_INPUT', 'POST'));
  expect(await caller.call('/nowhere')).toEqual(failure(404, 'NOT_FOUND'));
  expect(await caller.call('/dashboard/files/..%2F..%2Fpackage.json')).toEqual(failure(404, 'NOT_FOUND'));
  expect(await caller.call('/state/nope/k')).toEqual(failure(404, 'UNKNOWN_UNIT'));
  expect(await caller.call('/topics/nope')).toEqual(failure(404, 'UNKNOWN_TOPIC'));
  expect(await caller.call('/topics/notes?from=soon')).toEqual(failure(400, 'BAD_INPUT', 'cursor'));
});

test('a bulk body names its bad lines and applies the others, and once mended applies only the rest', async () => {
  const line = '{"key":"bulk"}';
  const headers = { ...ndjson, 'idempotency-key': 'file' };
  const first = await caller.post('add', [line, '', '{oops', '{"key":"bulk","by":"x"}', line].join('\r\n'), headers);
  expect(first).toMatchObject(failure(422, 'BAD_INPUT', '2 of 4 lines were rejected; line 3', 'applied'));
  expect(first.body).toMatchObject({ accepted: 2, rejected: 2, errors: [{ line: 3 }, { line: 4 }] });
  const second = await caller.post('add', [line, '', line, line, line].join('\n'), headers);
  expect(second).toEqual({ status: 200, body: { accepted: 4, rejected: 0, errors: [] } });
  expect(await front.node.client.get(counter, 'bulk')).toEqual({ n: 4 });
});

test('a bulk body is applied while it is still arriving, and may be far larger than one event', async () => {
  const lines = Buffer.from('{"key":"streamed"}\n'.repeat(10_000));
  async function* body() {
    yield lines;
    await expect.poll(() => front.node.client.get(counter, 'streamed'), { timeout: 20_000 }).toEqual({ n: 10_000 });
    for (let part = 1; part < 12; part++) yield lines;
  }
  const answer = await caller.call('/events/add', { method: 'POST', headers: ndjson, body: body(), duplex: 'half' });
  expect(answer).toMatchObject({ status: 200, body: { accepted: 120_000 } });
  expect(await front.node.client.get(counter, 'streamed')).toEqual({ n: 120_000 });
});

test('a topic streams from now, and resumes by Last-Event-ID, even that of a stream which had nothing yet', async () => {
  const note = (key, text) => holder.caller.post('note', { key, text });
  const nextValue = async (stream) => JSON.parse((await stream.next()).data).value;
  await note('sse', 'before');
  const live = await caller.stream('/topics/notes?key=sse');
  expect(live.response.headers.get('content-type')).toBe('text/event-stream');
  const opening = await live.next('id');
  for (const [key, text] of [
    ['sse', 'one\n\ndata: 1'],
    ['other', 'no'],
    ['sse', 'two'],
  ])
    await note(key, text);
  const first = await live.next();
  expect(JSON.parse(first.data)).toEqual({ key: 'sse', value: 'one\n\ndata: 1', cursor: first.id });
  const path = '/topics/notes?key=sse&from=start';
  const streams = [{}, { 'last-event-id': opening.id }, { 'last-event-id': first.id }];
  const others = await Promise.all(streams.map((headers) => holder.caller.stream(path, headers)));
  expect(await Promise.all(others.map(nextValue))).toEqual(['before', 'one\n\ndata: 1', 'two']);
  for (const stream of [live, ...others]) stream.close();
});

test('the OpenAPI document is valid 3.1, with the schemas of the app and their references', async () => {
  const { body } = await caller.call('/openapi.json');
  const validator = new Validator();
  expect(await validator.validate(structuredClone(body))).toEqual({ valid: true });
  expect(validator.version).toBe('3.1');
  const { paths } = validator.resolveRefs();
  const schemaOf = (name) => paths[`/events/${name}`].post.requestBody.content['application/json'].schema;
  expect(schemaOf('add')).toMatchObject({ required: ['key'], properties: { by: { type: 'number' } } });
  expect(schemaOf('order').properties.part.properties.parts.items.required).toEqual(['name']);
  expect(schemaOf('assemble').properties.parts.items.required).toEqual(['name']);
  expect(Object.keys(paths)).toEqual(
    expect.arrayContaining(['/state/counter/{key}', '/topics/notes', '/cancel/booking/{key}']),
  );
});

test('status names the nodes and their gateways', async () => {
  const { nodes } = (await caller.call('/status')).body;
  expect(nodes).toMatchObject([
    { id: 'a', slots: 64, http: holder.caller.url },
    { id: 'front', slots: 0 },
  ]);
});

const scrape = async () => (await holder.caller.fetch('/metrics')).text();

test('metrics count events, failures and commits, and name no key', async () => {
  const figure = (text, name) => Number(new RegExp(`^slotmesh_${name} (.*)$`, 'm').exec(text)[1]);
  await caller.post('slow', { key: 'k', ms: 0 });
  const before = await scrape();
  await holder.caller.post('add', { key: 'private-key' });
  await holder.caller.post('fail', { key: 'private-key', why: 'no' });
  await holder.caller.call('/state/counter/private-key');
  const after = await scrape();
  const growth = (name) => figure(after, name) - figure(before, name);
  expect(['events_handled_total', 'events_failed_total', 'dead_letters'].map(growth)).toEqual([2, 1, 1]);
  expect(growth('commit_duration_seconds_count')).toBeGreaterThanOrEqual(2);
  expect(figure(after, 'slots_owned')).toBe(64);
  expect(after).toContain('slotmesh_http_requests_total{route="/state/:unit/:key",status="200"}');
  expect(after).not.toContain('private-key');
});

test('metrics pass promtool', async (context) => {
  const promtool = programOrSkip('promtool', context);
  const { status, stderr } = spawnSync(promtool, ['check', 'metrics'], { input: await scrape(), encoding: 'utf8' });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
});
