import { EventEmitter, once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect as connectNats } from '@nats-io/transport-node';
import { createClient } from '@redis/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { natsSource, redisSource, runSource } from '../../src/connectors/index.ts';
import { Cluster, keptLog, range, setup, until } from './rig.ts';
import { lacks, natsServer, password, redisServer, type Server } from './servers.ts';

const cluster = new Cluster();
beforeAll(() => cluster.found(['a'], setup));
afterAll(() => cluster.close());

const entries = (key, from, to) => range(from, to).map((n) => ({ key, n: String(n) }));
const reaches = (key, count) =>
  until(`${count} entries`, async () => (await cluster.client.get('ledger', key))?.length >= count);

async function ledgerOf(key) {
  await cluster.client.settled();
  return cluster.client.get('ledger', key);
}

async function drain(name, source, event = 'entry') {
  const log = keptLog();
  return { ...(await runSource(cluster.client, source, { name, event, follow: false, log })), lines: log.lines };
}

function follow(name, source, client = cluster.client) {
  const [stop, log] = [new AbortController(), keptLog()];
  const running = runSource(client, source, { name, event: 'entry', signal: stop.signal, log });
  const says = (text) => until(text, () => log.lines.some((line) => line.includes(text)));
  return { log, says, stop: () => stop.abort() ?? running };
}

const listSource = (payloads) => ({
  origin: 'a list',
  async *read(after = 0) {
    for (const index of range(after, payloads.length))
      yield { position: index + 1, place: `item ${index}`, payload: payloads[index] };
  },
});

describe('any source', () => {
  test('records pass their schema once, and bad ones are reported without holding up the rest', async () => {
    const bad = [
      { key: 'k', n: 'x' },
      { key: 'k'.repeat(2000), n: '1' },
      { key: 'k', n: '\ud800' },
      'x'.repeat(2 ** 20),
    ];
    const result = await drain('bad', listSource([...entries('k', 0, 1), ...bad, ...entries('k', 1, 2)]));
    expect(await ledgerOf('k')).toEqual([0, 1]);
    expect(result.lines).toEqual(
      [/item 1: .*"n"/, /item 2: .*key/, /item 3: .*surrogate/, /item 4: .*larger/].map((each) =>
        expect.stringMatching(each),
      ),
    );
    expect(await cluster.client.get('$sources', 'bad')).toMatchObject({ position: 6, accepted: 2, rejected: 4 });
  });

  test('an async schema keeps the order', async () => {
    expect((await drain('slow', listSource(entries('slow', 12, 15)), 'slow')).lines).toEqual([
      expect.stringContaining('unlucky'),
    ]);
    expect(await ledgerOf('slow')).toEqual([12, 14]);
  });

  test('large records are spread over as many commits as they need', async () => {
    const lines = range(0, 12).map(() => ({ text: 'x'.repeat(400_000) }));
    expect(await drain('large', listSource(lines), 'line')).toMatchObject({ accepted: 12, rejected: 0 });
  });

  test('copies that run at once send each record once, in order', async () => {
    const source = listSource(entries('twice', 0, 3500));
    const results = await Promise.all([drain('twice', source), drain('twice', source), drain('twice', source)]);
    expect(await ledgerOf('twice')).toEqual(range(0, 3500));
    expect(results.reduce((sum, { accepted }) => sum + accepted, 0)).toBe(3500);
  });

  test('a source that keeps failing still gets on', async () => {
    const flaky = {
      origin: 'a flaky list',
      async *read(after = 0) {
        yield { position: after + 1, place: 'here', payload: { key: 'flaky', n: String(after) } };
        if (after < 3) throw new Error('the line dropped');
      },
    };
    expect((await drain('flaky', flaky)).lines).toContain(
      'source "flaky" is held up, and will keep trying: the line dropped',
    );
    expect(await ledgerOf('flaky')).toEqual(range(0, 4));
  });

  test('an unknown event, a query and a name that reads something else are refused', async () => {
    const source = listSource(entries('taken', 0, 1));
    await expect(drain('taken', source, 'entri')).rejects.toMatchObject({ code: 'UNKNOWN_EVENT' });
    await expect(drain('taken', source, 'peek')).rejects.toThrow('is a query');
    await drain('taken', source);
    await expect(drain('taken', { ...source, origin: 'another list' })).rejects.toThrow('a name of its own');
  });

  test('a source waits for an app to be deployed, and for a cluster that is down', async () => {
    const other = new Cluster();
    cluster.onClose(() => other.close());
    const [node] = await other.found(['a'], { flags: setup.flags });
    const outage = new EventEmitter();
    const isDown = once(outage, 'down');
    const source = {
      origin: 'a list in two parts',
      async *read(after = 0) {
        for await (const record of listSource(entries('early', 0, 6)).read(after)) {
          if (record.position > 3) await isDown;
          yield record;
        }
      },
    };
    const has = (count) =>
      until('the entries', async () => (await other.client.get('ledger', 'early'))?.length >= count);
    const run = follow('early', source, other.client);
    await run.says('no running app');
    const deployed = await other.command('deploy', setup.app, '--cluster', node.address);
    expect(deployed.status, deployed.stderr).toBe(0);
    await has(3);
    await node.kill();
    outage.emit('down');
    node.start();
    await has(6);
    await run.stop();
    expect(await other.client.get('ledger', 'early')).toEqual(range(0, 6));
  });

  test('a client library that is missing is named, with the command that installs it', async () => {
    const root = join(cluster.folder, 'installed');
    mkdirSync(join(root, 'node_modules'), { recursive: true });
    for (const part of ['dist', 'package.json']) cpSync(part, join(root, part), { recursive: true });
    for (const name of readdirSync('node_modules').filter((each) => each !== '@redis')) {
      symlinkSync(resolve('node_modules', name), join(root, 'node_modules', name));
    }
    const command = [
      process.execPath,
      join(root, 'dist/cli/main.js'),
      ...'source redis s --name n --event entry'.split(' '),
    ];
    const addresses = [
      '--cluster',
      cluster.node('a').address,
      '--url',
      `redis://127.0.0.1:${await cluster.freePort()}`,
    ];
    const { status, stderr } = await cluster.run([...command, ...addresses]);
    expect([status, stderr]).toEqual([2, expect.stringContaining('npm install @redis/client')]);
  });

  test('a URL that cannot be read is not quoted', () => {
    for (const url of [
      'redis://me:hunter2/x@127.0.0.1',
      'redis://me:2/hunter2@127.0.0.1',
      'redis://me:p@hunter2#x@127.0.0.1:6379',
      'redis://me:p@hunter2?x@127.0.0.1/0',
      'http://:hunter2@127.0.0.1',
      'redis://:hunter2%zz@127.0.0.1',
    ]) {
      expect(() => redisSource({ url, stream: 's' })).toThrow(/^(?!.*hunter2)the URL must look like/);
    }
  });
});

/** What the tests need of each broker. A stream's name is also its records' key. */
const brokers = {
  'redis-server': {
    start: redisServer,
    source: (url, stream) => redisSource({ url, stream, field: 'json' }),
    async open(url) {
      const redis = await createClient({ url }).connect();
      return {
        add: (stream, texts) => Promise.all(texts.map((json) => redis.xAdd(stream, '*', { json }))),
        keepLast: (stream, count) => redis.xTrim(stream, 'MAXLEN', count),
        remove: (stream) => redis.del(stream),
        close: () => redis.close(),
      };
    },
  },
  'nats-server': {
    start: natsServer,
    source: (url, stream) => natsSource({ url, stream }),
    async open(url) {
      const nats = await connectNats({ servers: new URL(url).host, user: 'me', pass: password });
      const manager = await jetstreamManager(nats);
      return {
        async add(stream, texts, subject = 'a') {
          await manager.streams.add({ name: stream, subjects: [`${stream}.*`] });
          await Promise.all(texts.map((text) => manager.jetstream().publish(`${stream}.${subject}`, text)));
        },
        keepLast: (stream, keep) => manager.streams.purge(stream, { keep }),
        remove: (stream) => manager.streams.delete(stream),
        close: () => nats.close(),
      };
    },
  },
};

for (const [program, broker] of Object.entries(brokers)) {
  describe.skipIf(lacks(program))(`a source on ${program}`, () => {
    let server: Server;
    beforeAll(async () => {
      server = await broker.start();
      return () => server.close();
    });

    async function ask(method, ...args) {
      const connection = await broker.open(server.url);
      await connection[method](...args);
      await connection.close();
    }
    const add = (stream, from, to, subject) =>
      ask(
        'add',
        stream,
        entries(stream, from, to).map((each) => JSON.stringify(each)),
        subject,
      );
    const drainStream = (stream) => drain(stream, broker.source(server.url, stream));

    test('it goes on through a crash of the broker, and never prints the password', async () => {
      const stream = `${program}-crash`;
      await add(stream, 0, 1200);
      const run = follow(stream, broker.source(server.url, stream));
      await reaches(stream, 1200);
      await server.crash();
      await run.says('is held up');
      await server.start();
      await ask('add', stream, ['not json']);
      await add(stream, 1200, 1300);
      await reaches(stream, 1300);
      await add(stream, 1300, 1301);
      await reaches(stream, 1301);
      expect(await run.stop()).toMatchObject({ rejected: 1, gaps: 0 });
      expect(await ledgerOf(stream)).toEqual(range(0, 1301));
      expect(run.log.lines.join()).not.toContain('hunter2');
    });

    test('a trim is a gap only if it took unread entries', async () => {
      const stream = `${program}-trim`;
      await add(stream, 0, 5);
      await ask('keepLast', stream, 3);
      expect((await drainStream(stream)).lines).toEqual([]);
      await add(stream, 5, 10);
      await ask('keepLast', stream, 5);
      expect((await drainStream(stream)).lines).toEqual([]);
      await add(stream, 10, 20);
      await ask('keepLast', stream, 3);
      expect((await drainStream(stream)).lines).toEqual([expect.stringMatching(/gap: (7 entries|messages 11 to 17)/)]);
      expect((await drainStream(stream)).lines).toEqual([]);
      expect(await ledgerOf(stream)).toEqual([...range(2, 10), 17, 18, 19]);
    });

    test.each([2, 9])('a stream that is made anew with %i entries is read from its start', async (count) => {
      const stream = `${program}-anew-${count}`;
      await add(stream, 0, 5);
      await drainStream(stream);
      await ask('remove', stream);
      await add(stream, 5, 5 + count);
      expect(await drainStream(stream)).toMatchObject({ accepted: count, gaps: 1 });
      expect(await drainStream(stream)).toMatchObject({ accepted: 0, gaps: 0 });
      expect(await ledgerOf(stream)).toEqual(range(0, 5 + count));
    });

    test('a wrong password is refused at once', async () => {
      const source = broker.source(server.url.replace('hunter2', 'hunter3'), 'any');
      const error = await drain(`${program}-wrong`, source).catch((thrown) => thrown);
      expect([error.code, error.message.includes('hunter')]).toEqual(['UNAUTHORIZED', false]);
    });

    if (program === 'redis-server') {
      test("without a field, an entry's fields are the payload", async () => {
        const redis = await createClient({ url: server.url }).connect();
        await redis.xAdd('fields', '*', { key: 'fields', n: '7' }).finally(() => redis.close());
        await drain('fields', redisSource({ url: server.url, stream: 'fields' }));
        expect(await ledgerOf('fields')).toEqual([7]);
      });
    } else {
      test("other subjects' messages are passed over, and their removal is no gap", async () => {
        const source = natsSource({ url: server.url, stream: 'mixed', subject: 'mixed.a' });
        await add('mixed', 0, 2, 'a');
        await add('mixed', 50, 55, 'b');
        await drain('mixed', source);
        await add('mixed', 2, 4, 'a');
        await ask('keepLast', 'mixed', 2);
        expect((await drain('mixed', source)).lines).toEqual([]);
        expect(await ledgerOf('mixed')).toEqual(range(0, 4));
      });
    }
  });
}
