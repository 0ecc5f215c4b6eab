import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { get } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { fanOutLimits } from '../../src/gateway/fan-out/limits.ts';
import { httpLimits } from '../../src/gateway/limits.ts';
import { until } from '../cluster/harness/until.ts';
import { Note } from './app.ts';
import { lowerLimits, programOrSkip, type Started, startGateway } from './rig.ts';

const times = { headersMs: 1000, bodyMs: 300, bulkSilenceMs: 300, discardMs: 300, heartbeatMs: 50, stalledMs: 300 };
lowerLimits(httpLimits, { ...times, bulkBytes: 100_000, streams: 1 });
lowerLimits(fanOutLimits, { progressMs: 160 });

let node: Started['node'], caller: Started['caller'];
beforeAll(async () => {
  ({ node, caller } = await startGateway());
});
afterAll(() => node?.close());

const hasStreams = async (count) =>
  (await (await caller.fetch('/metrics')).text()).includes(`slotmesh_http_streams ${count}\n`);

test('slow, endless and malformed requests are told why and cut off, and the node carries on', async () => {
  const post = 'POST /events/add HTTP/1.1\r\nTOKEN\r\n';
  const bulk = `${post}Content-Type: application/x-ndjson\r\n`;
  const chunked = (bytes) => `Transfer-Encoding: chunked\r\n\r\n${bytes.toString(16)}\r\n${' '.repeat(bytes)}\r\n`;
  const slow = [
    ['', 408, 'the headers did not arrive'],
    ['GET /status HTTP/1.1\r\nHost: a', 408, 'the headers did not arrive'],
    [`${post}Content-Length: 20\r\n\r\n{"key"`, 408, 'the body did not arrive'],
    [`${bulk}Content-Length: 99\r\n\r\n{"key":"a"}\n{`, 408, '"outcome":"unknown"'],
  ];
  const wrong = [
    [`${bulk}Transfer-Encoding: chunked\r\n\r\nc\r\n{"key":"a"}\n\r\nzz`, 400, '"outcome":"unknown"'],
    [`${post}Content-Length: 9999999999\r\n\r\n`, 413, 'TOO_LARGE'],
    [post + chunked(3e6), 413, 'TOO_LARGE'],
    [bulk + chunked(2e5), 413, 'TOO_LARGE'],
    ['POST /events/add HTTP/1.1\r\nHost: a\r\nContent-Length: 20\r\n\r\n{', 401, 'UNAUTHORIZED'],
    [`GET / HTTP/1.1\r\nX: ${'x'.repeat(20_000)}\r\n\r\n`, 431, 'TOO_LARGE'],
    ['GET / HTTP/1.1\r\nHost: a b\r\nConnection: close\r\n\r\n', 400, 'BAD_INPUT'],
    ['hello\r\n\r\n', 400, 'BAD_INPUT'],
  ];
  const expectRefused = async ([text, status, cause]) =>
    expect(await caller.raw(text).answer()).toMatch(new RegExp(`^HTTP/1.1 ${status} .*${cause}`, 's'));
  await Promise.all(slow.map(expectRefused));
  // On a busy machine, a large body would run out of time before it had run over its size.
  Object.assign(httpLimits, { bodyMs: 30_000, bulkSilenceMs: 30_000 });
  onTestFinished(() => void Object.assign(httpLimits, times));
  await Promise.all(wrong.map(expectRefused));
  expect(await caller.post('add', { key: 'after' })).toEqual({ status: 200, body: 1 });
});

test('a quiet stream is kept alive, streams are limited, and one that is left frees its place', async () => {
  const stream = await caller.stream('/topics/notes');
  expect(await stream.next('')).toBeDefined();
  expect(await caller.call('/topics/notes')).toMatchObject({ status: 503, body: { code: 'OVERLOADED' } });
  stream.close();
  await until('the stream to end', () => hasStreams(0));
});

test('the stream of a quiet key gets later ids, and one that overflows its socket misses nothing', async () => {
  const quiet = await caller.stream('/topics/notes?key=full');
  const { id } = await quiet.next('id');
  await node.client.sendAll(
    Note,
    Array.from({ length: 200 }, (_, at) => ({ key: `other${at}`, text: at })),
  );
  const later = await quiet.next('id');
  expect(later).toEqual({ id: expect.not.stringContaining(id) });
  quiet.close();
  await until('the stream to end', () => hasStreams(0));

  const texts = Array.from({ length: 30 }, (_, at) => String(at).padEnd(20_000));
  await node.client.sendAll(
    Note,
    texts.map((text) => ({ key: 'full', text })),
  );
  const full = await caller.stream('/topics/notes?key=full', { 'last-event-id': later.id });
  for (const text of texts) expect(JSON.parse((await full.next()).data).value).toBe(text);
  full.close();
  await until('the stream to end', () => hasStreams(0));
});

test('a reader who takes nothing is dropped, not buffered for', async () => {
  const [notes, bytes] = [300, 100_000];
  await node.client.sendAll(Note, Array(notes).fill({ key: 'big', text: 'x'.repeat(bytes) }));
  const { socket, answer } = caller.raw('GET /topics/notes?from=start HTTP/1.1\r\nTOKEN\r\n\r\n');
  await once(socket, 'readable');
  await until('the reader to be dropped', () => hasStreams(0));
  expect((await answer()).length).toBeLessThan((notes * bytes) / 2);
});

test('an HTTP port in use, or a certificate that cannot be read, stops the start with the cause', async () => {
  await expect(startGateway({ http: new URL(caller.url).host })).rejects.toThrow(/is in use.*--http/);
  await expect(startGateway({ httpCert: 'none.pem', httpKey: 'none.key' })).rejects.toThrow('none.pem');
  await expect(startGateway({ httpCert: 'none.pem' })).rejects.toThrow('--http-key');
});

test('with certificate files it speaks HTTPS, and takes a renewed certificate without a restart', async (context) => {
  const openssl = programOrSkip('openssl', context);
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-https-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [httpCert, httpKey] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1'.split(' ');
  const issue = () => execFileSync(openssl, [...request, '-out', httpCert, '-keyout', httpKey], { stdio: 'ignore' });
  issue();
  const secure = await startGateway({ httpCert, httpKey });
  onTestFinished(() => secure.node.close());
  const openPage = async () => {
    const options = { ca: readFileSync(httpCert), agent: false };
    const [response] = await once(get(secure.node.http.dashboardLink(), options), 'response');
    return response.resume().statusCode;
  };
  expect(await openPage()).toBe(200);
  issue();
  await until('the new certificate', openPage);
});
