// What only real sockets show of pages. The rest is simulated in test/web, and run in each runtime in test/runtimes.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'slotmesh/web';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { originOf } from '../../src/gateway/origins.ts';
import { pageLimits } from '../../src/wire/page-messages.ts';
import { certificates } from '../connectors/servers.ts';
import { RawPage } from './raw-page.ts';
import { programOrSkip, type Started, startGateway } from './rig.ts';

const grant = { subject: 'ann', expiresInMs: 600_000, send: [{ event: 'add' }] };

let node: Started['node'], caller: Started['caller'];
beforeAll(async () => {
  ({ node, caller } = await startGateway({ httpOrigin: 'HTTPS://App.Example.com:443/' }));
});
afterAll(() => node?.close());

async function admitted(options = {}) {
  const token = await node.client.grant(grant);
  const page = new RawPage(caller.url, options).hello(token);
  expect(await page.heard()).toEqual(['ready']);
  return page;
}

test.concurrent('a connection that says no hello is told so, and closed', async () => {
  expect(await new RawPage(caller.url).bye).toMatchObject({ code: 'UNREACHABLE', message: 'no token came in time' });
});

test.concurrent('a message at the limit is taken, and one of a byte more ends the connection with TOO_LARGE', async () => {
  const page = await admitted();
  page.socket.send('[["ping"]]'.padEnd(pageLimits.messageBytes));
  expect(await page.heard()).toEqual(['ready', 'pong']);
  page.socket.send('[["ping"]]'.padEnd(pageLimits.messageBytes + 1));
  expect(await page.bye).toMatchObject({ code: 'TOO_LARGE', message: expect.stringContaining('a message') });
});

test.concurrent('a hello has a smaller limit', async () => {
  const page = new RawPage(caller.url).hello('x'.repeat(200_000));
  expect(await page.bye).toMatchObject({ code: 'TOO_LARGE', message: expect.stringContaining('the first message') });
});

test.concurrent('a binary message is refused, though its bytes would do as text', async () => {
  const page = await admitted();
  page.socket.send(Buffer.from('[["ping"]]'));
  expect(await page.bye).toMatchObject({ code: 'BAD_FRAME', message: expect.stringContaining('not text') });
});

test.concurrent('a call that offers an upgrade to h2c is answered as any other, and so is the next', async () => {
  const body = '{"key":"h2c"}';
  const offer = 'Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk';
  const call = (headers: string) =>
    `POST /events/add HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer ${caller.token}\r\n${headers}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const { socket, answer } = caller.raw(call(offer));
  await once(socket, 'readable');
  socket.write(call('Connection: close'));
  expect((await answer()).match(/HTTP\/1.1 \d+|(?<=\r\n\r\n)\d/g)).toEqual(['HTTP/1.1 200', '1', 'HTTP/1.1 200', '2']);
});

test.concurrent('an origin is matched as a browser spells it, and as a whole', async () => {
  (await admitted({ origin: 'https://app.example.com' })).socket.close();
  const others = ['http://app.example.com', 'https://app.example.com:8443', 'https://app.example.com.test', 'null', ''];
  for (const origin of others)
    expect([origin, (await new RawPage(caller.url, { headers: { origin } }).bye).code]).toEqual([origin, 'FORBIDDEN']);
});

test.concurrent('with certificate files, a client that is given https speaks wss', async (context) => {
  programOrSkip('openssl', context);
  const { tlsCert: httpCert, tlsKey: httpKey } = certificates();
  const { node } = await startGateway({ httpCert, httpKey });
  context.onTestFinished(() => node.close());
  class Trusting extends WebSocket {
    constructor(url: string) {
      super(url, { ca: readFileSync(httpCert) });
    }
  }
  const web = await connect(node.http.url, { token: await node.client.grant(grant), WebSocket: Trusting });
  expect([new URL(node.http.url).protocol, await web.request('add', { key: 'a', by: 2 })]).toEqual(['https:', 2]);
  await web.close();
});

test.concurrent.for([
  ['https://app.example.com/', 'https://app.example.com'],
  [' HTTP://LocalHost:3000 ', 'http://localhost:3000'],
  ['http://example.com:80', 'http://example.com'],
  ['https://example.com:80', 'https://example.com:80'],
  ['http://[0:0:0:0:0:0:0:1]:3000', 'http://[::1]:3000'],
  ['https://bücher.example', 'https://xn--bcher-kva.example'],
  ['capacitor://localhost', 'capacitor://localhost'],
])('--http-origin %j is %s', ([given, origin]) => expect(originOf(given)).toBe(origin));

test.concurrent.for([
  ...['', '*', 'null', 'localhost:3000', 'example.com', 'https://*.example.com', 'https://example.com/app'],
  ...['https://example.com?a', 'https://ann@example.com', 'https://example.com:99999', 'file:///'],
  'https://a.example,https://b.example',
])('--http-origin %j is refused', (given) => expect(() => originOf(given)).toThrow(/--http-origin: an origin is/));
