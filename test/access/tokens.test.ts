import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import tls from 'node:tls';
import { Command } from 'commander';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { addTermsFlags, termsOf } from '../../src/cli/token-terms.ts';
import { framed } from '../../src/wire/frames.ts';
import { greeting, identityOf, readFirst, readGreeting, tlsSettings } from '../../src/wire/handshake.ts';
import { Keyring } from '../../src/wire/keyring.ts';
import { tlsNetwork } from '../../src/wire/network.ts';
import { NodeKey, proofBytes } from '../../src/wire/node-key.ts';
import { makePass, readPass } from '../../src/wire/pass.ts';
import { derive, formatToken, makeToken, newToken, packScopes, verifyToken } from '../../src/wire/token.ts';
import { ask, closed, echoNode, otherSecret, secret, stranger } from '../wire/rig.ts';

const scopes = { send: ['say'], read: [], subscribe: ['é_-"'] };
const dial = (token: string, address: string) => tlsNetwork({ token }).dial(address, 'data');

/** A connection to a node, as far as TLS, and the node's proof on it. */
async function handshake(port: number, token: ReturnType<typeof newToken>) {
  const plain = connect(port, '127.0.0.1');
  plain.write(greeting('data'));
  await new Promise((resolve) => readGreeting(plain, resolve));
  const pskCallback = () => ({ psk: token.key, identity: identityOf(token, 'data') });
  const socket = tls.connect({ ...tlsSettings, socket: plain, pskCallback, checkServerIdentity: () => undefined });
  onTestFinished(() => void socket.destroy());
  return { socket, proof: await new Promise<Buffer>((resolve) => readFirst(socket, proofBytes, resolve)) };
}

describe("a token's terms", () => {
  test('reach a node that has not stored them', async () => {
    const { address, links } = await echoNode();
    const untilMs = Date.now() + 100 * 86_400_000;
    const link = dial(makeToken(secret, { scopes, untilMs }), address);
    expect(await ask(link)).toBe('hello');
    expect(links.data).toMatchObject([{ role: 'token', bearer: { scopes, untilMs } }]);
  });

  test('cannot be changed or cut off', async () => {
    const token = newToken(secret, { scopes, untilMs: 1 });
    const text = formatToken(token);
    expect(encodeURIComponent(text)).toBe(text);
    expect(verifyToken([secret], text)).toEqual(token);
    for (let at = 0; at < text.length; at++) {
      const changed = text.slice(0, at) + (text[at] === '0' ? '1' : '0') + text.slice(at + 1);
      expect([verifyToken([secret], changed), verifyToken([secret], text.slice(0, at))]).toEqual([
        undefined,
        undefined,
      ]);
    }
    const { address } = await echoNode();
    const bare = formatToken({ ...token, label: token.id, scopes: undefined });
    expect(await ask(dial(bare, address))).toMatchObject({ code: 'UNAUTHORIZED' });
  });

  test("close a link that brings other scopes than its key's", async () => {
    const { port, links } = await echoNode();
    const { socket } = await handshake(port, newToken(secret, { scopes }));
    socket.write(framed([packScopes({ ...scopes, send: ['pay'] })]) as Buffer);
    await once(socket.resume(), 'close');
    expect(links.data).toEqual([]);
  });

  test("end its links at its time by the node's clock, and its passes", async () => {
    const { address, keys } = await echoNode();
    const token = newToken(secret, { untilMs: Date.now() + 60_000 });
    const timers: (() => void)[] = [];
    let wallMs = token.untilMs - 1;
    keys.clock = {
      wall: () => wallMs,
      after(_, task) {
        timers.push(task);
        return () => {};
      },
    };
    const [link, pass] = [dial(formatToken(token), address), makePass(token, 'session', wallMs)];
    expect(await ask(link)).toBe('hello');
    timers.shift()();
    expect([await ask(link), readPass(keys, 'session', pass, wallMs)?.label]).toEqual(['hello', token.label]);
    wallMs++;
    timers.shift()();
    await closed(link);
    expect(await ask(dial(formatToken(token), address))).toMatchObject({ code: 'UNAUTHORIZED' });
    expect(readPass(keys, 'session', pass, wallMs)).toBeUndefined();
  });

  test('are named as the cause once it has expired', async () => {
    const { address } = await echoNode();
    const { message } = (await ask(dial(makeToken(secret, { untilMs: 1000 }), address))) as Error;
    expect(message).toContain('expired at 1970-01-01T00:00:01.000Z');
  });

  test('give no dashboard pass if they have scopes', () => {
    const [keys, token] = [new Keyring([secret]), newToken(secret, { scopes })];
    for (const label of [token.label, token.id]) {
      expect(readPass(keys, 'link', makePass({ ...token, label }, 'link', 0), 0)).toBeUndefined();
    }
  });
});

describe('another holder of a token', () => {
  test.each(['a key of its own', "a node's proof for another connection"])(
    'cannot pose as a node with %s',
    async (way) => {
      const token = newToken(secret);
      const { proof } = await handshake((await echoNode()).port, token);
      const heard: Buffer[] = [];
      const server = tls.createServer({ ...tlsSettings, pskCallback: () => token.key }, (socket) => {
        socket.on('error', () => {}).on('data', (chunk: Buffer) => heard.push(chunk));
        socket.write(way === 'a key of its own' ? new NodeKey(otherSecret).proofFor(socket) : proof);
      });
      let ended: Promise<unknown>;
      const { address } = await stranger((socket: Socket) => {
        ended = new Promise((resolve) => socket.on('close', resolve));
        readGreeting(socket, () => {
          socket.write(greeting('data'));
          server.emit('connection', socket);
        });
      });
      expect(await ask(dial(formatToken(token), address), 'private')).toMatchObject({
        code: 'UNAUTHORIZED',
        message: expect.stringContaining('it is not a node'),
      });
      await ended;
      expect(heard).toEqual([]);
    },
  );
});

test('a token of 0.1.0 still opens a link', async () => {
  const token = `smt_${'f'.repeat(16)}_${derive(secret, 'token', 'f'.repeat(16)).key.toString('hex')}`;
  const { address, keys } = await echoNode();
  expect([await ask(dial(token, address)), keys.verifyToken(token).id]).toEqual(['hello', 'f'.repeat(16)]);
});

test.each(['bun', 'deno'])('a program on %s is told to use slotmesh/web', (runtime) => {
  const versions = vi.spyOn(process, 'versions', 'get').mockReturnValue({ ...process.versions, [runtime]: '2.0.0' });
  onTestFinished(() => versions.mockRestore());
  expect(() => tlsNetwork({ secrets: [secret] })).toThrow(/pre-shared key.*slotmesh\/web/);
});

describe('the flags of slotmesh token', () => {
  function termsFrom(...args: string[]) {
    const command = new Command().exitOverride().configureOutput({ writeErr() {} });
    addTermsFlags(command, []);
    return termsOf(command.parse(args, { from: 'user' }).opts());
  }

  test('allow nothing but what they name', () => {
    expect(termsFrom()).toEqual({});
    expect(termsFrom('--send', 'a, b', '--send', 'c,a')).toEqual({
      scopes: { send: ['a', 'b', 'c'], read: [], subscribe: [] },
    });
  });

  test('take a duration or a date', () => {
    expect(termsFrom('--expires', '30d').untilMs - Date.now()).toBeCloseTo(30 * 86_400_000, -5);
    expect(termsFrom('--expires', '2999-01-31').untilMs).toBe(Date.UTC(2999, 0, 31));
    expect(termsFrom('--expires', '2999-01-31T12:00+01:00').untilMs).toBe(Date.UTC(2999, 0, 31, 11));
  });

  test.each([
    ...['', ' , ', '$sources'].map((text) => ['--read', text]),
    ...['', '30', '0d', '1y', '2001-01-01', '2999-02-30', '2999-01-31T12:00', '9999999w'].map((text) => [
      '--expires',
      text,
    ]),
  ])('refuse %s "%s"', (flag, text) => {
    expect(() => termsFrom(flag, text)).toThrow('It must');
  });
});
