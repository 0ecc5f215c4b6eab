import { execFileSync } from 'node:child_process';
import dns from 'node:dns';
import { once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { greeting, handshakeMs, identityOf, protocolVersion } from '../../src/wire/handshake.ts';
import { Keyring, noRevocations } from '../../src/wire/keyring.ts';
import { Lobby, lobbySocketsMax } from '../../src/wire/lobby.ts';
import { tlsNetwork } from '../../src/wire/network.ts';
import { derive, makeToken } from '../../src/wire/token.ts';
import { ask, closed, echoNode, otherSecret, runProgram, secret, stranger, temporaryFolder } from './rig.ts';

const network = tlsNetwork({ secrets: [secret] });
const failure = (code: string, text: string) => ({ code, message: expect.stringContaining(text) });

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

describe('keys', () => {
  test('the secret opens both channels, and each link goes to its own receiver', async () => {
    const { address, links } = await echoNode();
    expect(await ask(network.dial(address, 'membership'))).toBe('hello');
    expect(links).toMatchObject({ data: [], membership: [{ role: 'secret' }] });
    expect(await ask(network.dial(address, 'data'))).toBe('hello');
    expect(links.data).toMatchObject([{ role: 'secret', bearer: { tokenId: undefined } }]);
  });

  test('a token opens the data channel under its id, and never the membership channel', async () => {
    const { address, links } = await echoNode();
    const token = makeToken(secret);
    expect(await ask(tlsNetwork({ token }).dial(address, 'data'))).toBe('hello');
    expect(await ask(tlsNetwork({ token }).dial(address, 'membership'))).toMatchObject({ code: 'UNAUTHORIZED' });
    expect(links).toMatchObject({
      data: [{ role: 'token', bearer: { tokenId: token.split('_')[1] } }],
      membership: [],
    });
  });

  test('a wrong secret or token is refused without waiting for any timer', async () => {
    const { address, links } = await echoNode();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const wrongSecret = tlsNetwork({ secrets: [otherSecret] }).dial(address, 'data');
    expect(await ask(wrongSecret)).toMatchObject(failure('UNAUTHORIZED', 'refused the secret'));
    const wrongToken = tlsNetwork({ token: makeToken(otherSecret) }).dial(address, 'data');
    expect(await ask(wrongToken)).toMatchObject(failure('UNAUTHORIZED', 'refused the token'));
    expect(() => tlsNetwork({ token: 'smt_12' })).toThrow('not a whole token');
    expect(links.data).toEqual([]);
  });

  test('a right identity with the wrong key is refused', async () => {
    const { address, keys, links } = await echoNode();
    vi.spyOn(keys, 'credentialFor').mockReturnValue(derive(otherSecret, 'secret'));
    expect(await ask(network.dial(address, 'data'))).toMatchObject({ code: 'UNAUTHORIZED' });
    expect(links.data).toEqual([]);
  });

  test('an identity is good for its own channel and version only', () => {
    const keys = new Keyring([secret]);
    const identity = identityOf(derive(secret, 'secret'), 'data');
    expect(keys.credentialFor(identity, 'data')?.role).toBe('secret');
    expect(keys.credentialFor(identity, 'membership')).toBeUndefined();
    expect(keys.credentialFor(identity.replace(/\d+$/, '999'), 'data')).toBeUndefined();
  });

  test('revoking a token closes its links, refuses new ones and spares the others', async () => {
    const { address, keys } = await echoNode();
    const [token, kept] = [makeToken(secret), makeToken(secret)];
    const link = tlsNetwork({ token }).dial(address, 'data');
    const keptLink = tlsNetwork({ token: kept }).dial(address, 'data');
    await Promise.all([ask(link), ask(keptLink)]);
    keys.replaceRevocations({ ...noRevocations, revoked: new Set([keys.verifyToken(token).id]) });
    await closed(link);
    expect(() => keys.verifyToken(token)).toThrow('revoked');
    expect(await ask(tlsNetwork({ token }).dial(address, 'data'))).toMatchObject({ code: 'UNAUTHORIZED' });
    expect(await ask(keptLink)).toBe('hello');
  });

  test('a dialler with both secrets gets in at every step of a rotation', async () => {
    const { address, keys } = await echoNode();
    const both = tlsNetwork({ secrets: [otherSecret, secret] });
    const byOld = both.dial(address, 'data');
    expect(await ask(byOld)).toBe('hello');
    keys.replaceSecrets([secret, otherSecret]);
    const byNew = both.dial(address, 'data');
    expect([await ask(byOld), await ask(byNew)]).toEqual(['hello', 'hello']);
    keys.replaceSecrets([otherSecret]);
    await closed(byOld);
    expect(await ask(byNew)).toBe('hello');
    expect(await ask(network.dial(address, 'data'))).toMatchObject({ code: 'UNAUTHORIZED' });
  });

  test('a server with a trusted certificate and no key is not taken for a node', async () => {
    const folder = temporaryFolder();
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost';
    execFileSync('openssl', `${request} -keyout key -out cert`.split(' '), { cwd: folder, stdio: 'ignore' });
    expect(await runProgram('certificate-only', [folder], { NODE_EXTRA_CA_CERTS: join(folder, 'cert') })).toEqual({
      isTrustedByDefault: true,
      cause: expect.stringContaining('shows a certificate instead of the key'),
    });
  });
});

describe('a dialler names the cause', () => {
  test('when the other end speaks another version', async () => {
    const { address } = await stranger((socket) => socket.resume().end('SLOTMESH 0099 d\r\n'));
    const both = `version 99 and this end speaks ${protocolVersion}`;
    expect(await ask(network.dial(address, 'data'))).toMatchObject(failure('REFUSED', both));
  });

  test('when nothing listens', async () => {
    const { address, server } = await stranger(() => {});
    server.close();
    expect(await ask(network.dial(address, 'data'))).toMatchObject(failure('UNREACHABLE', 'was refused'));
  });

  test('when something else listens', async () => {
    const { address } = await stranger((socket) => socket.resume().write('-ERR\r\n'));
    expect(await ask(network.dial(address, 'data'))).toMatchObject(failure('UNREACHABLE', 'not a Slotmesh node'));
  });

  test('when the node dies during the handshake, which is no refusal of the key', async () => {
    const { address } = await stranger((socket) => {
      socket.once('data', () => socket.once('data', () => socket.destroy()).write(greeting('data')));
    });
    expect(await ask(network.dial(address, 'data'))).toMatchObject({ code: 'UNREACHABLE' });
  });

  test('when nothing answers', async () => {
    const { address, server } = await stranger((socket) => socket.resume());
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const answer = ask(network.dial(address, 'data'));
    await once(server, 'connection');
    vi.advanceTimersByTime(handshakeMs);
    expect(await answer).toMatchObject(failure('UNREACHABLE', 'no answer in 5 s'));
  });

  test('when the address is malformed or its name unknown', async () => {
    expect(await ask(network.dial('nonsense', 'data'))).toMatchObject({ code: 'BAD_SETTING' });
    answerLookups(Object.assign(new Error(), { code: 'ENOTFOUND' }));
    expect(await ask(network.dial('node:7400', 'data'))).toMatchObject(failure('UNREACHABLE', 'does not resolve'));
  });
});

test("every one of a name's addresses is tried, and the name is resolved afresh for each dial", async () => {
  const { port } = await echoNode();
  const lookup = answerLookups(null, [
    { address: '::1', family: 6 },
    { address: '127.0.0.1', family: 4 },
  ]);
  expect(await ask(network.dial(`node:${port}`, 'data'))).toBe('hello');
  expect(await ask(network.dial(`node:${port}`, 'data'))).toBe('hello');
  expect(lookup).toHaveBeenCalledTimes(2);
});

describe('a listener', () => {
  test('says in one line why it cannot listen', async () => {
    const { address } = await echoNode();
    await expect(echoNode(address)).rejects.toMatchObject(failure('PORT_IN_USE', `${address} is in use`));
    await expect(echoNode('7400')).rejects.toMatchObject(failure('BAD_SETTING', 'HOST:PORT'));
    answerLookups(Object.assign(new Error(), { code: 'ENOTFOUND' }));
    await expect(echoNode('node:0')).rejects.toMatchObject(failure('UNREACHABLE', 'cannot listen on node:0'));
  });

  test('answers another version with its own, drops nonsense, and carries on', async () => {
    const { address, port } = await echoNode();
    const answerTo = async (text: string) => (await net.connect(port, '127.0.0.1').end(text).toArray()).join('');
    expect(await answerTo('SLOTMESH 0099 d\r\n')).toBe(greeting('data'));
    expect(await answerTo('GET / HTTP/1.1\r\n\r\n')).toBe('');
    expect(await ask(network.dial(address, 'data'))).toBe('hello');
  });

  test('drops a dialler that stalls in its handshake, but not an idle link', async () => {
    const { address, port } = await echoNode();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const link = network.dial(address, 'data');
    await ask(link);
    const stalled = net.connect(port, '127.0.0.1');
    stalled.write(greeting('data'));
    await once(stalled, 'data');
    vi.advanceTimersByTime(handshakeMs);
    await once(stalled, 'close');
    expect(await ask(link)).toBe('hello');
  });

  test('makes room for a new handshake by dropping the oldest', () => {
    const lobby = new Lobby();
    const sockets = Array.from({ length: lobbySocketsMax + 2 }, () => new net.Socket());
    for (const socket of sockets) lobby.enter(socket);
    expect(sockets.flatMap((socket, index) => (socket.destroyed ? [index] : []))).toEqual([0, 1]);
    lobby.close();
  });
});

function answerLookups(error: Error | null, found?: dns.LookupAddress[]) {
  const lookup = (...args: unknown[]) => process.nextTick(args.at(-1) as () => void, error, found);
  return vi.spyOn(dns, 'lookup').mockImplementation(lookup as never);
}
