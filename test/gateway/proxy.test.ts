// The gateway as load balancers and browsers meet it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { httpLimits } from '../../src/gateway/limits.ts';
import { preferencesOf } from '../../src/gateway/prefer.ts';
import { freeAddress, inProject, workplace } from '../cli/rig.ts';
import { until } from '../cluster/harness/until.ts';
import { Note } from './app.ts';
import { lowerLimits, programOrSkip, type Started, startGateway } from './rig.ts';

lowerLimits(httpLimits, { streams: 1 });
const { write } = workplace();

let node: Started['node'], caller: Started['caller'];
beforeAll(async () => {
  ({ node, caller } = await startGateway());
});
afterAll(() => node?.close());

function run(program: string, ...args: string[]) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'ignore'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

test("HAProxy's plain checks pass, and an EventSource behind it comes back to a node that was busy", async (context) => {
  const front = await freeAddress();
  const server = `server a ${new URL(caller.url).host} check inter 50 fall 1`;
  const config = `
    defaults
      mode http
      timeout connect 5s
      timeout client 1m
      timeout server 1m
    listen get
      bind ${front}
      stats uri /stats
      http-request set-header Authorization "Bearer ${caller.token}"
      option httpchk GET /readyz
      ${server}
    backend options
      option httpchk /readyz
      ${server}\n`;
  run(programOrSkip('haproxy', context), '-f', write('haproxy.cfg', config));
  await until('both checks to pass', async () => {
    const stats = await (await fetch(`http://${front}/stats;csv`)).text();
    return stats.match(/,L7OK,200,/g)?.length === 2;
  });

  await node.client.send(Note, { key: 'k', text: 'heard' });
  const other = await caller.stream('/topics/notes');
  const url = `http://${front}/topics/notes?from=start`;
  const reader = run(
    process.execPath,
    '--experimental-eventsource',
    inProject('test/gateway/programs/event-source.mjs'),
    url,
  );
  const lines = createInterface(reader.stdout)[Symbol.asyncIterator]();
  const exit = once(reader, 'exit');
  expect((await lines.next()).value).toBe('OVERLOADED');
  other.close();
  expect((await exit)[0]).toBe(0);
});

test.each([
  'GET /readyz HTTP/1.0\r\n\r\n',
  'HEAD /healthz HTTP/1.0\r\n\r\n',
  'GET /readyz HTTP/1.1\r\nHost:\r\nConnection: close\r\n\r\n',
  'GET http://test/dashboard/key?key=k HTTP/1.1\r\nTOKEN\r\nConnection: close\r\n\r\n',
])('%j is answered', async (request) => {
  expect(await caller.raw(request).answer()).toMatch(/^HTTP\/1.1 200 /);
});

test.each([
  ['Respond-Async, WAIT=5', true, 5000],
  ['handling=lenient; a=b , wait = "7"; x, wait=9', false, 7000],
  ['x-respond-async, note="a, respond-async, wait=3", max-wait=4', false, undefined],
  ['wait=86400', false, 9_999_000],
  ['wait=1.5,,', false, undefined],
])('Prefer: %s is read as RFC 7240 has it', async (prefer, respondsAsync, waitMs) => {
  expect(preferencesOf(prefer)).toEqual({ respondsAsync, waitMs });
  expect((await caller.post('add', { key: 'k' }, { prefer })).status).toBe(respondsAsync ? 202 : 200);
});

test('a stopping node asks an EventSource back with its place kept, but a lasting failure ends it', async () => {
  const headers = { accept: 'text/event-stream', 'last-event-id': 'its-place' };
  expect((await caller.call('/topics/none', { headers })).status).toBe(404);
  await caller.post('add', { key: 'k' });
  const closing = node.close();
  const [asked, plain] = await Promise.all([caller.fetch('/topics/notes', { headers }), caller.call('/topics/notes')]);
  expect([asked.status, plain.status]).toEqual([200, 503]);
  expect(await asked.text()).toMatch(/^retry: 1000\nid: its-place\n\nevent: error\ndata: .*"CLOSED"/);
  await closing;
});
