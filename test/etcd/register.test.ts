import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type EtcdCall, EtcdRegister } from '../../src/agreement/etcd-register.ts';
import type { Tenure } from '../../src/agreement/register.ts';
import { etcdGateway } from '../../src/node/etcd-gateway.ts';
import { type EtcdOptions, etcdConfigOf } from '../../src/node/etcd-options.ts';
import { encodeTopology, splitTopology } from '../../src/topology/encoding.ts';
import { foundTopology } from '../../src/topology/members.ts';
import { defaultSettings } from '../../src/topology/settings.ts';
import type { Identity } from '../../src/topology/topology.ts';
import { registerContract } from '../agreement/contract.ts';
import { workplace } from '../cli/rig.ts';
import { loopback, reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';
import { skipsEtcd, startEtcd } from './server.ts';

const { write } = workplace();
const value = (text: string) => ({ bytes: Buffer.from(text), voters: [] });

const inTwos = (bytes: Buffer) =>
  Array.from({ length: Math.ceil(bytes.length / 2) }, (_, at) => bytes.subarray(2 * at, 2 * at + 2));

function registerOf(options: EtcdOptions, split = inTwos): EtcdRegister {
  const config = etcdConfigOf({ etcdPrefix: `/${randomUUID()}`, ...options })!;
  return new EtcdRegister(etcdGateway(config), config.prefix, split);
}

describe.skipIf(skipsEtcd)('the register on etcd', () => {
  let etcd: Awaited<ReturnType<typeof startEtcd>>;
  let deadUrl: string;
  beforeAll(async () => {
    etcd = await startEtcd();
    const { port, release } = await reservePort();
    deadUrl = `http://${loopback}:${port}`;
    return release;
  });
  afterAll(() => etcd?.close());

  registerContract(() => {
    const prefix = `/${randomUUID()}`;
    const cutOff = new Set<number>();
    const dead = etcdGateway({ endpoints: [deadUrl], tls: {} });
    const registers = [0, 1, 2].map(
      (node) => new EtcdRegister((...args) => (cutOff.has(node) ? dead : etcd.call)(...args), prefix, inTwos),
    );
    const setReachable = (node: number, isReachable: boolean) => (isReachable ? cutOff.delete(node) : cutOff.add(node));
    return { registers, parties: [], settle: (promise) => promise, pass: (ms) => sleep(ms), setReachable };
  });

  test('a dead endpoint is passed over, and renewals write nothing', async () => {
    const register = registerOf({ etcd: [deadUrl, ...etcd.urls] });
    await register.create(value('first'));
    const tenure = (await register.take(600)) as Tenure;
    const revision = await etcd.revision();
    expect([await tenure.renew(), await tenure.renew()]).toEqual([true, true]);
    expect(await etcd.revision()).toBe(revision);
  });

  test('a value that 0.1.0 wrote whole is taken over, and parts that do not belong together are never read', async () => {
    const put = (key: string, text: string) => etcd.call('kv/put', { key: btoa(key), value: btoa(text) }, 5000);
    const register = () => registerOf({ etcd: etcd.urls, etcdPrefix: '/old' });
    await put('/old/topology', 'whole');
    const tenure = (await register().take(0)) as Tenure;
    expect([tenure.value, await tenure.set(value('wholly new'))]).toEqual([value('whole'), true]);
    expect(await register().peek()).toEqual(value('wholly new'));
    await put('/old/topology.1', '');
    expect(await register().take(0)).toEqual({ waitingFor: expect.stringContaining('do not match /old/topology') });
  });

  test('at 65,536 slots, a hand-over writes a few kB', async () => {
    const founders = ['a', 'b', 'c'].map((id) => ({ id, capacity: 1, host: id, zone: '' }) as Identity);
    const before = foundTopology('cluster', { ...defaultSettings, slots: 65_536 }, founders);
    const moved = <Item>(items: readonly Item[], item: Item) => items.map((old, slot) => (slot < 1500 ? item : old));
    const after = { ...before, epoch: 2, owners: moved(before.owners, 'c'), inSync: moved(before.inSync, ['c']) };
    let sentBytes = 0;
    const counting: EtcdCall = (path, request, timeoutMs) => {
      sentBytes += JSON.stringify(request).length;
      return etcd.call(path, request, timeoutMs);
    };
    const register = new EtcdRegister(counting, '/large', splitTopology);
    await register.create({ bytes: encodeTopology(before), voters: [] });
    const tenure = (await register.take(0)) as Tenure;
    sentBytes = 0;
    expect(await tenure.set({ bytes: encodeTopology(after), voters: [] })).toBe(true);
    expect(sentBytes).toBeLessThan(8000);
    expect(encodeTopology(after).equals((await register.peek())!.bytes)).toBe(true);
  });

  test.concurrent('it logs in once auth is enabled, again when its token has expired, and names what is refused', async ({
    onTestFinished,
  }) => {
    const tokens = `jwt,sign-method=HS256,ttl=2s,priv-key=${write('jwt.key', 'k'.repeat(32))}`;
    const { urls, enableAuth, close } = await startEtcd({ flags: ['--auth-token', tokens, '--bcrypt-cost', '4'] });
    onTestFinished(close);
    const password = ' p"ä:ss ';
    const login = { etcd: urls, etcdPrefix: '/shop', etcdUser: 'shop' };
    const register = registerOf({ ...login, etcdPasswordFile: write('password', `\ufeff${password}\r\n`) });
    await register.create(value('open'));
    const tenure = (await register.take(0)) as Tenure;
    const asRoot = await enableAuth('shop', password, '/shop');
    expect([await tenure.renew(), await tenure.set(value('closed'))]).toEqual([true, true]);

    // The register's own token is older than this one.
    const { token } = await asRoot<{ token: string }>('auth/authenticate', { name: 'root', password: 'root' }, 5000);
    const request = { method: 'POST', headers: { authorization: token }, body: '{}' };
    await until('the tokens to expire', async () => (await fetch(`${urls[0]}/v3/kv/txn`, request)).status === 401);
    expect([await tenure.set(value('later')), await tenure.renew()]).toEqual([true, true]);

    write('password', 'changed');
    await asRoot('auth/user/changepw', { name: 'shop', password: 'changed' }, 5000);
    expect(await tenure.renew()).toBe(true);
    const refused = [
      { etcd: urls },
      { ...login, etcdPassword: password },
      { ...login, etcdPassword: 'changed', etcdPrefix: '/other' },
    ];
    expect(await Promise.all(refused.map((options) => registerOf(options).take(0)))).toEqual(
      [/give --etcd-user/, /check --etcd-user and its password$/, /role with readwrite/].map((advice) => ({
        waitingFor: expect.stringMatching(advice),
      })),
    );
  });

  test.concurrent.for([
    [{ hasConfigFile: true }, /add enable-grpc-gateway: true/],
    [{ secure: true, usage: 'serverAuth' }, /needs clientAuth/],
  ] as const)('an etcd with %j is told what it lacks', async ([setup, advice], { onTestFinished }) => {
    const { call, close } = await startEtcd(setup);
    onTestFinished(close);
    await expect(call('kv/txn', {}, 5000)).rejects.toThrow(advice);
  });

  test('the value outlives the member of etcd through which it was written', async () => {
    const { urls, kill, close } = await startEtcd({ members: 3 });
    onTestFinished(close);
    const register = registerOf({ etcd: urls });
    const write = (text: string) =>
      until(`"${text}" to be set`, async () => {
        await register.create(value('founded'));
        const tenure = await register.take(600);
        return 'value' in tenure && (await tenure.set(value(text))) && tenure.value;
      });
    await write('before');
    await kill(1);
    expect(await until('a quorum', () => register.peek())).toEqual(value('before'));
    await write('after');
    expect(await until('a quorum', () => register.peek())).toEqual(value('after'));
  });

  test('clusters with different prefixes do not see each other', async () => {
    await registerOf({ etcd: etcd.urls, etcdPrefix: '/orders' }).create(value('orders'));
    expect(await registerOf({ etcd: etcd.urls, etcdPrefix: '/orders/' }).peek()).toEqual(value('orders'));
    expect(await registerOf({ etcd: etcd.urls, etcdPrefix: '/order' }).peek()).toBeUndefined();
  });

  test('over TLS it needs the authority and a client certificate, and names what fails', async () => {
    const { urls, cert, key, close } = await startEtcd({ secure: true });
    onTestFinished(close);
    const trusted = registerOf({ etcd: urls, etcdCa: cert, etcdCert: cert, etcdKey: key });
    await trusted.create(value('secure'));
    expect(await trusted.peek()).toEqual(value('secure'));
    const waitingFor = expect.stringMatching(/unable to verify the first certificate/);
    expect(await registerOf({ etcd: urls, etcdCert: cert, etcdKey: key }).take(0)).toEqual({ waitingFor });
    expect(await registerOf({ etcd: urls, etcdCa: cert }).take(0)).toEqual({ waitingFor: expect.any(String) });
  });
});

test.each([
  [{ etcd: '127.0.0.1:2379' }, /takes URLs such as/],
  [{ etcd: 'http://me:secret@127.0.0.1:2379' }, /no user or password/],
  [{ etcd: 'me:secret,x@127.0.0.1:2379' }, /no user or password/],
  [{ etcd: 'http://127.0.0.1:2379', etcdUser: 'me:secret' }, /a name alone/],
  [{ etcd: 'http://127.0.0.1:2379', etcdUser: 'me' }, /needs a password/],
  [{ etcd: 'http://127.0.0.1:2379', etcdPassword: 'secret' }, /needs --etcd-user/],
  [{ etcd: 'http://127.0.0.1:2379', etcdUser: 'me', etcdPasswordFile: 'secret' }, /ENOENT/],
  [{ etcdPrefix: '/orders' }, /need --etcd URL/],
  [{ etcd: 'http://127.0.0.1:2379', etcdCa: 'ca.pem' }, /need https/],
  [{ etcd: 'https://127.0.0.1:2379', etcdCert: 'cert.pem' }, /go together/],
  [{ etcd: 'https://127.0.0.1:2379', etcdCa: 'missing.pem' }, /missing.pem/],
])('the flags %j are refused with the cause', (options, message) => {
  expect(() => etcdConfigOf(options)).toThrow(message);
  expect(() => etcdConfigOf(options)).not.toThrow('secret');
});
