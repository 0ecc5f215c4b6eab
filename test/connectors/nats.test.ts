import { type JetStreamManager, jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { natsSource } from '../../src/connectors/index.ts';
import { Consumer } from '../../src/connectors/nats/consumer.ts';
import { Reader } from '../../src/connectors/nats/reader.ts';
import { Stream } from '../../src/connectors/nats/stream.ts';
import { matches, overlap } from '../../src/connectors/nats/subjects.ts';
import { reservePort } from '../cluster/harness/ports.ts';
import { failureOf, Reading } from './reading.ts';
import { range, until } from './rig.ts';
import { certificates, lacks, natsServer, password, type Server } from './servers.ts';

test('two filters overlap just when some subject matches both', () => {
  const longer = (subjects, tokens) => subjects.flatMap((subject) => tokens.map((token) => `${subject}.${token}`));
  const filters = ['a', 'b', '*', '>', ...longer(['a', 'b', '*'], ['a', '*', '>'])];
  const subjects = ['a', 'b', ...longer(['a', 'b'], ['a', 'b', 'a.a'])];
  for (const one of filters) {
    for (const other of filters) {
      const isShared = subjects.some((subject) => matches(one, subject) && matches(other, subject));
      expect([one, other, overlap(one, other)]).toEqual([one, other, isShared]);
    }
  }
});

describe.skipIf(lacks('nats-server'))('a NATS source', () => {
  const closers = [];
  afterAll(() => Promise.all(closers.map((close) => close())));

  async function start(options) {
    const started = await natsServer(options);
    closers.push(started.close);
    return started;
  }

  async function managerOf({ port }, tls) {
    const nats = await connect({ servers: `127.0.0.1:${port}`, user: 'me', pass: password, tls });
    closers.push(() => nats.close());
    return jetstreamManager(nats, { checkAPI: false, timeout: 1000 });
  }

  async function startCluster() {
    const ports = await Promise.all(range(0, 3).map(reservePort));
    closers.push(...ports.map(({ release }) => release));
    const routes = ports.map(({ port }) => `"nats://127.0.0.1:${port}"`);
    const configOf = (port) =>
      `server_name: n${port}\ncluster { name: c, listen: "127.0.0.1:${port}", routes: [${routes}] }`;
    return Promise.all(ports.map(({ port }) => start({ config: configOf(port) })));
  }

  let server: Server;
  let manager: JetStreamManager;
  /** Started early, so that they elect their leader while the other tests run. */
  let clustered: Server[];
  beforeAll(async () => {
    const users = '{ user: limited, password: x, permissions: { publish: { deny: "$JS.API.CONSUMER.MSG.NEXT.>" } } }';
    // An eighth of the default, so that fewer large messages make a slow consumer.
    [server, clustered] = await Promise.all([start({ users, config: 'max_pending: 8MB' }), startCluster()]);
    manager = await managerOf(server);
  });

  const make = (name, config) => manager.streams.add({ name, subjects: [`${name}.*`], ...config });
  const add = (subject, numbers, more) =>
    Promise.all(numbers.map((n) => manager.jetstream().publish(subject, JSON.stringify({ n, ...more }))));
  const sourceOf = (stream, options) => natsSource({ url: server.url, stream, ...options });
  const readingOf = (stream, options, position) => new Reading(sourceOf(stream, options), position).read();

  async function makeAnew(name, numbers) {
    await manager.streams.delete(name);
    await make(name);
    await add(`${name}.a`, numbers);
  }

  test.each([
    ['all', undefined],
    ['one', 'one.a'],
    ['some', '*.a'],
  ])('messages that a limit per subject took unread are a gap: %s', async (name, subject) => {
    await make(name, { max_msgs_per_subject: 2 });
    // It holds the stream's first number still.
    await add(`${name}.b`, [-1]);
    const reading = await readingOf(name, { subject });
    await add(`${name}.a`, range(0, 10));
    await reading.read();
    await reading.read();
    expect(reading.numbers).toEqual(subject ? [8, 9] : [-1, 8, 9]);
    expect(reading.gaps).toEqual([expect.stringMatching(/^messages 2 to 9\b/)]);
  });

  test('what that limit took from other subjects is no gap', async () => {
    await make('others', { max_msgs_per_subject: 2 });
    await add('others.a', [0]);
    const reading = await readingOf('others', { subject: 'others.a' });
    await add('others.b', range(50, 60));
    await add('others.a', [1]);
    expect(await reading.read()).toMatchObject({ numbers: [0, 1], gaps: [] });
  });

  test('a follower sees messages go from the middle and the end, and leaves no consumer', async () => {
    await make('holes');
    await add('holes.a', [0]);
    const [source, stop] = [sourceOf('holes', { subject: 'holes.a' }), new AbortController()];
    const records = source.read(undefined, { follow: true, signal: stop.signal });
    const iterator = records[Symbol.asyncIterator]();
    while (!('place' in (await iterator.next()).value));
    await add('holes.a', [1, 2, 3, 4]);
    await add('holes.b', [-1]);
    for (const sequence of [2, 4]) await manager.streams.deleteMessage('holes', sequence, false);
    expect((await iterator.next()).value.gap).toMatch(/^2 of the messages 2 to 4, of any subject/);
    expect((await iterator.next()).value.payload).toEqual({ n: 2 });
    stop.abort();
    await until('no consumer', async () => (await manager.streams.info('holes')).state.consumer_count === 0, 5000);

    const reading = await new Reading(source).read();
    await add('holes.a', [5]);
    await manager.streams.deleteMessage('holes', 7, false);
    expect((await reading.read()).gaps.at(-1)).toMatch(/^messages 7 to 7/);
    expect((await manager.streams.info('holes')).state.consumer_count).toBe(0);
  });

  test.each([
    ['gap', []],
    ['start', []],
    ['message', [5]],
    ['trim', [1, 2]],
  ])('a stream made anew is read from its start, after a position at a %s', async (name, removed) => {
    await make(name);
    await add(`${name}.a`, range(0, 5));
    const reading = new Reading(sourceOf(name));
    if (name === 'gap') {
      await reading.read();
      await add('gap.a', [5]);
    }
    if (removed.length === 0) await manager.streams.purge(name);
    await reading.read();
    await makeAnew(name, range(10, 19));
    for (const sequence of removed) await manager.streams.deleteMessage(name, sequence, false);
    const { numbers, gaps } = await readingOf(name, {}, reading.position);
    expect(numbers).toEqual(range(10, 19).filter((n) => !removed.includes(n - 9)));
    expect(gaps[0]).toMatch(/made anew/);
  });

  test('a stream that was updated is the same after a restart, though the messages that were read are gone', async () => {
    const own = await start();
    const other = await managerOf(own);
    await other.streams.add({ name: 'updated' });
    await other.jetstream().publish('updated', '{"n":0}');
    const reading = await readingOf('updated', { url: own.url });
    await other.streams.purge('updated');
    await other.streams.update('updated', { description: 'later' });
    await other.jetstream().publish('updated', '{"n":1}');
    await own.crash('SIGINT');
    await own.start();
    expect(await reading.read()).toMatchObject({ numbers: [0, 1], gaps: [] });
  });

  test('positions of 0.1.0 resume with no loss or repeat', async () => {
    await make('old');
    await add('old.a', range(0, 6));
    const storedMs = (await manager.streams.getMessage('old', { seq: 3 })).time.getTime();
    const positions = [
      { sequence: 3, storedMs },
      { sequence: 3, storedMs: 0 },
    ];
    for (const keep of [6, 3]) {
      await manager.streams.purge('old', { keep });
      for (const position of positions) {
        expect(await readingOf('old', {}, position)).toMatchObject({ numbers: [3, 4, 5], gaps: [] });
      }
    }
  });

  test('large messages are read without a cut, also after many small ones', async () => {
    await make('large', { storage: 'memory' });
    await add('large.a', range(0, 600));
    for (const n of range(600, 640)) await add('large.a', [n], { filling: 'x'.repeat(900_000) });
    expect((await readingOf('large')).numbers).toEqual(range(0, 640));
  });

  test('a mistake in the set-up ends the source before it stores a position', async () => {
    await make('typo');
    await add('typo.a', [0]);
    const cases = [
      [{ stream: 'tpyo' }, /^BAD_SETTING .*stream not found.*"tpyo"/],
      [{ stream: 'ty.po' }, /^BAD_SETTING .*name/],
      [{ subject: 'tpyo.a' }, /^BAD_SETTING .*its subjects are typo\.\*/],
      [{ subject: 'typo..a' }, /^BAD_SETTING a subject must be/],
      [{ credsFile: `${import.meta.filename}.missing` }, /^BAD_SETTING .*--creds-file.*ENOENT/],
      [{ credsFile: certificates().tlsKey }, /^BAD_SETTING .*--creds-file/],
      [{ url: server.url.replace('nats:', 'tls:') }, /^BAD_SETTING .*nats:\/\//],
      [{ url: server.url.replace(/me:.*@/, '') }, /^UNAUTHORIZED/],
      [{ url: server.url.replace(/me:.*@/, 'limited:x@') }, /^UNAUTHORIZED .*MSG\.NEXT/],
    ];
    for (const [options, failure] of cases) expect(await failureOf(() => sourceOf('typo', options))).toMatch(failure);
    const mistyped = new Reading(sourceOf('typo', { subject: 'tpyo.a' }));
    await expect(mistyped.read()).rejects.toThrow();
    expect(mistyped.position).toBeUndefined();
  });

  test('a stream that was read and is missing is waited for', async () => {
    await expect(readingOf('gone', {}, { sequence: 1, storedMs: 1 })).rejects.toMatchObject({ code: 'UNREACHABLE' });
  });

  test('TLS checks both ends', async () => {
    const files = certificates();
    const { tlsCa, tlsCert, tlsKey } = files;
    const secure = await start({
      config: `tls { ca_file: "${tlsCa}", cert_file: "${tlsCert}", key_file: "${tlsKey}", verify: true }`,
    });
    const other = await managerOf(secure, { host: '127.0.0.1', caFile: tlsCa, certFile: tlsCert, keyFile: tlsKey });
    await other.streams.add({ name: 'secure' });
    await other.jetstream().publish('secure', '{"n":1}');
    const url = secure.url.replace('nats:', 'tls:');
    expect((await readingOf('secure', { url, ...files })).numbers).toEqual([1]);
    for (const [options, failure] of [
      [{ url }, /^BAD_SETTING .*self-signed.*--tls-ca/],
      [{ url, tlsCa }, /^BAD_SETTING .*--tls-cert/],
      [{ url, ...files, tlsKey: tlsCert }, /^BAD_SETTING .*--tls-key/],
      [{ url: secure.url, tlsCa }, /^BAD_SETTING .*tls:\/\//],
    ]) {
      // The server's reset can overtake its alert. That attempt counts as an outage, and a later one ends the source.
      await expect.poll(() => failureOf(() => sourceOf('secure', options)), { timeout: 20_000 }).toMatch(failure);
    }
  });

  test('a consumer that is behind the stream, as on a slow replica, makes the source skip and repeat nothing', async () => {
    await make('behind');
    for (const n of range(0, 4)) await Promise.all([add('behind.a', [n]), add('behind.b', [-1])]);
    // It starts before the number that it is given, and never knows of more.
    class Lagging extends Consumer {
      override get isDrained() {
        return true;
      }
      override start(config, _after, subject) {
        return super.start(config, 0, subject);
      }
    }
    const stream = new Stream(manager, 'behind');
    const consumer = new Lagging(manager.jetstream().getConnection(), manager);
    const reader = new Reader(stream, consumer, { subject: 'behind.a', format: 'json' }, { sequence: 2, storedMs: 1 });
    const info = await stream.info();
    const reading = await new Reading({ origin: '', read: (_, options) => reader.read(info, options) }).read();
    expect(reading).toMatchObject({ numbers: [1, 2, 3], position: { sequence: 8 } });
  });

  test('on three replicas, runs to the end beside a publisher skip and repeat nothing', async () => {
    const other = await managerOf(clustered[0]);
    await until('a stream', () => other.streams.add({ name: 'copied', subjects: ['copied.*'], num_replicas: 3 }));
    const reading = new Reading(sourceOf('copied', { url: clustered[1].url, subject: 'copied.a' }));
    let [published, isOver] = [0, false];
    const publishing = (async () => {
      for (; !isOver; published++) {
        const body = JSON.stringify({ n: published });
        await Promise.all(['a', 'b'].map((last) => other.jetstream().publish(`copied.${last}`, body)));
      }
    })();
    for (const _ of range(0, 10)) await reading.read();
    isOver = true;
    await publishing;
    expect(await reading.read()).toMatchObject({ numbers: range(0, published), gaps: [] });
  });
});
