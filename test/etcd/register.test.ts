import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { EtcdRegister } from '../../src/agreement/etcd-register.ts';
import type { Tenure } from '../../src/agreement/register.ts';
import { etcdGateway } from '../../src/node/etcd-gateway.ts';
import { type EtcdOptions, etcdConfigOf } from '../../src/node/etcd-options.ts';
import { registerContract } from '../agreement/contract.ts';
import { loopback, reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';
import { skipsEtcd, startEtcd } from './server.ts';

const value = (text: string) => ({ bytes: Buffer.from(text), voters: [] });

function registerOf(options: EtcdOptions): EtcdRegister {
  const config = etcdConfigOf({ etcdPrefix: `/${randomUUID()}`, ...options })!;
  return new EtcdRegister(etcdGateway(config), config.prefix);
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
      (node) => new EtcdRegister((...args) => (cutOff.has(node) ? dead : etcd.call)(...args), prefix),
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
    const waitingFor = expect.stringMatching(/self.signed certificate/);
    expect(await registerOf({ etcd: urls, etcdCert: cert, etcdKey: key }).take(0)).toEqual({ waitingFor });
    expect(await registerOf({ etcd: urls, etcdCa: cert }).take(0)).toEqual({ waitingFor: expect.any(String) });
  });
});

test.each([
  [{ etcd: '127.0.0.1:2379' }, /takes URLs such as/],
  [{ etcd: 'http://me:secret@127.0.0.1:2379' }, /no user or password/],
  [{ etcdPrefix: '/orders' }, /need --etcd URL/],
  [{ etcd: 'http://127.0.0.1:2379', etcdCa: 'ca.pem' }, /need https/],
  [{ etcd: 'https://127.0.0.1:2379', etcdCert: 'cert.pem' }, /go together/],
  [{ etcd: 'https://127.0.0.1:2379', etcdCa: 'missing.pem' }, /missing.pem/],
])('the flags %j are refused with the cause', (options, message) => {
  expect(() => etcdConfigOf(options)).toThrow(message);
});
