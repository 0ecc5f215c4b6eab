import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { type NodeOptions, startNode } from 'slotmesh';
import { afterAll } from 'vitest';
import { makeToken } from '../../src/wire/token.ts';
import { until } from '../cluster/harness/until.ts';
import app from './app.ts';

export const secret = 'the secret of the gateway tests, and no other';

/** Calls one node's gateway with a token. */
export class Caller {
  readonly url: string;
  readonly token: string;

  constructor(url: string, token = makeToken(secret)) {
    this.url = url;
    this.token = token;
  }

  fetch(path: string, init: RequestInit = {}) {
    return fetch(this.url + path, { ...init, headers: { authorization: `Bearer ${this.token}`, ...init.headers } });
  }

  async call(path: string, init?: RequestInit) {
    const response = await this.fetch(path, init);
    const text = await response.text();
    return { status: response.status, body: text === '' ? undefined : JSON.parse(text) };
  }

  post(name: string, payload: unknown, headers = {}) {
    const body = typeof payload === 'string' || payload instanceof Buffer ? payload : JSON.stringify(payload);
    return this.call(`/events/${name}`, { method: 'POST', body, headers });
  }

  async isReady() {
    return (await this.call('/readyz')).status === 200;
  }

  /** The blocks of a stream of server-sent events, each as its fields. */
  async stream(path: string, headers = {}) {
    const leaving = new AbortController();
    const response = await this.fetch(path, { headers, signal: leaving.signal });
    async function* blocks() {
      let rest = '';
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
        const parts = (rest + text).split('\n\n');
        rest = parts.pop();
        for (const part of parts) yield Object.fromEntries(part.split('\n').map((line) => line.split(/: ?(.*)/, 2)));
      }
    }
    const all = blocks();
    const next = async (field = 'data') => {
      for (;;) {
        const { value, done } = await all.next();
        if (done || field in value) return value;
      }
    };
    return { response, next, close: () => leaving.abort() };
  }

  /** A connection on which the test writes what it likes. `answer` is all that came back once the node has closed it. */
  raw(text: string) {
    const socket = connect(Number(new URL(this.url).port), '127.0.0.1').on('error', () => {});
    socket.write(text.replace('TOKEN', `Host: test\r\nAuthorization: Bearer ${this.token}`));
    const answer = async () => Buffer.concat(await socket.toArray()).toString();
    return { socket, answer };
  }
}

/** Does with a dashboard link what its page does. `statusOf` then goes with the session's pass. */
export async function logIn(link: string) {
  const send = (path: string, pass: string, method = 'GET') =>
    fetch(new URL(path, link), { method, headers: { 'slotmesh-pass': pass } });
  const response = await send('login', new URL(link).hash.replace('#pass=', ''), 'POST');
  const { pass } = await response.json();
  const statusOf = async (path: string, method?: string) => (await send(path, pass, method)).status;
  return { status: response.status, pass, statusOf };
}

export type Started = Awaited<ReturnType<typeof startGateway>>;

/** A node in this process, once it is ready. */
export async function startGateway(options: NodeOptions = {}) {
  const founding = options.join ? {} : { slots: 64 };
  const common = { app, secret, listen: '127.0.0.1:0', http: '127.0.0.1:0', durability: 'memory', capacity: 1 };
  const node = await startNode({ id: 'a', logLevel: 'error', ...common, ...founding, ...options });
  const caller = new Caller(node.http.url);
  if (!options.httpCert) await until('the node to be ready', () => caller.isReady());
  return { node, caller };
}

/** A program in one of `folders`, or on PATH. Without it a test is skipped and says so, but never in CI. */
export function programOrSkip(name: string, { skip }, folders: readonly string[] = []): string {
  const path = [...folders, ...process.env.PATH.split(delimiter)].map((folder) => join(folder, name)).find(existsSync);
  if (!path && process.env.CI) throw new Error(`${name} is not on PATH`);
  if (!path) skip(`${name} is not on PATH`);
  return path;
}

/** For the tests of one file. Others run in the same worker after it. */
export function lowerLimits<Limits extends object>(limits: Limits, lower: Partial<Limits>): void {
  const before = { ...limits };
  Object.assign(limits, lower);
  afterAll(() => void Object.assign(limits, before));
}
