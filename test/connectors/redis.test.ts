import { readFileSync } from 'node:fs';
import { createClient } from '@redis/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { redisSource } from '../../src/connectors/index.ts';
import { reservePort } from '../cluster/harness/ports.ts';
import { failureOf, Reading } from './reading.ts';
import { range, until } from './rig.ts';
import { certificates, lacks, password, redisServer } from './servers.ts';

describe.skipIf(lacks('redis-server'))('a Redis source', () => {
  const closers = [];
  afterAll(() => Promise.all(closers.map((close) => close())));

  async function start(options = {}) {
    const server = await redisServer(options);
    const [cert, key] = [readFileSync(certificates().tlsCert), readFileSync(certificates().tlsKey)];
    const socket = { reconnectStrategy: false, ...(options.secure && { tls: true, ca: cert, cert, key }) };
    const redis = await createClient({ url: server.url, RESP: 2, socket })
      .on('error', () => {})
      .connect();
    closers.push(() => redis.isOpen && redis.destroy(), server.close);
    const command = (...words) => redis.sendCommand(words.map(String));
    const add = (stream, numbers) =>
      Promise.all(numbers.map((n) => command('XADD', stream, '*', 'json', `{"n":${n}}`)));
    return { ...server, command, add };
  }

  /** A node of a Redis Cluster, which takes only TLS. */
  async function startNode() {
    const { port: busPort, release } = await reservePort();
    closers.push(release);
    const cluster = `--cluster-enabled yes --cluster-port ${busPort} --tls-cluster yes --tls-replication yes`;
    const flags = [...`${cluster} --repl-diskless-sync-delay 0 --hz 100 --masterauth`.split(' '), password];
    return { ...(await start({ secure: true, flags })), busPort };
  }

  let [plain, first, second] = [];
  beforeAll(async () => {
    [plain, first, second] = await Promise.all([start(), startNode(), startNode()]);
    await first.command('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await second.command('CLUSTER', 'MEET', '127.0.0.1', first.port, first.busPort);
  });

  const sourceOf = (stream, options) => redisSource({ url: plain.url, stream, field: 'json', ...options });

  test('a mistake in the set-up ends the source', async () => {
    await plain.command('SET', 'text', 'x');
    const { tlsCa } = certificates();
    for (const [options, failure] of [
      [{}, /^BAD_SETTING .*has no stream "tpyo"/],
      [{ stream: 'text' }, /^BAD_SETTING .*WRONGTYPE/],
      [{ url: `${plain.url}/99` }, /^BAD_SETTING .*out of range/],
      [{ url: `${plain.url}/orders` }, /^BAD_SETTING .*number of a database/],
      [{ url: plain.url.replace(/:hunter.*@/, '') }, /^UNAUTHORIZED .*NOAUTH/],
      [{ tlsCa }, /^BAD_SETTING .*rediss:\/\//],
      [{ url: first.url }, /^BAD_SETTING .*self-signed.*--tls-ca/],
      [{ url: first.url, tlsCa }, /^BAD_SETTING .*certificate required.*--tls-cert/],
      [{ url: first.url.replace('rediss', 'redis') }, /^UNREACHABLE .*rediss:\/\/ for TLS/],
    ]) {
      // A server's reset can overtake its TLS alert, which a later attempt then gets.
      await expect.poll(() => failureOf(() => sourceOf('tpyo', options)), { timeout: 20_000 }).toMatch(failure);
    }
  });

  test('a follower says that its stream is not there yet, and then misses none of it unnoticed', async () => {
    const reading = new Reading(sourceOf('late'));
    await expect(reading.read(new AbortController().signal)).rejects.toMatchObject({ code: 'NOT_READY' });
    expect(reading.position).toBeUndefined();
    await plain.add('late', range(0, 5));
    await plain.command('XTRIM', 'late', 'MAXLEN', 3);
    expect(await reading.read()).toMatchObject({ numbers: [2, 3, 4], gaps: [expect.stringMatching(/^2 entries/)] });
  });

  test('in a cluster it finds the stream from any node, and follows a failover and the death of its own', async () => {
    const id = await first.command('CLUSTER', 'MYID');
    await until('the replica', () => second.command('CLUSTER', 'REPLICATE', id));
    await until('the cluster', () => first.add('orders', [0]));
    const copied = (owner) => until('a copy', async () => (await owner.command('WAIT', 1, 100)) === 1);
    await copied(first);

    const [reading, stop] = [
      new Reading(sourceOf('orders', { url: second.url, ...certificates() })),
      new AbortController(),
    ];
    const codes = new Set();
    const following = until('the end', () =>
      reading.read(stop.signal).catch(({ code }) => codes.add(code) && stop.signal.aborted),
    );
    const publish = async (owner, n) => {
      await until('the owner', () => owner.add('orders', [n]));
      await until(`entry ${n}`, () => reading.numbers.includes(n));
      await copied(owner);
    };
    await publish(first, 1);
    await second.command('CLUSTER', 'FAILOVER', 'TAKEOVER');
    await publish(second, 2);
    await second.crash();
    await first.command('CLUSTER', 'FAILOVER', 'TAKEOVER');
    await until('the owner', () => first.add('orders', [3]));
    await until('entry 3', () => reading.numbers.includes(3));
    stop.abort();
    await following;
    expect(reading).toMatchObject({ numbers: range(0, 4), gaps: [] });
    expect([...codes]).toEqual(['UNREACHABLE']);
  });
});
