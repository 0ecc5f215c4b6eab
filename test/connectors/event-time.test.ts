// The built-in sources on real servers, and the commands, as feeds of a window.
import { appendFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect as connectNats } from '@nats-io/transport-node';
import { createClient } from '@redis/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { fileSource, natsSource, redisSource, runSource } from '../../src/connectors/index.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { sizeMs } from './apps/meters.ts';
import { Cluster, keptLog, until } from './rig.ts';
import { lacks, natsServer, password, redisServer } from './servers.ts';

const cluster = new Cluster();
const app = fileURLToPath(new URL('apps/meters.ts', import.meta.url));
let founding: Promise<unknown>;
beforeAll(() => {
  founding = cluster.found(['a'], { app, flags: ['--slots', 16] });
});
afterAll(() => cluster.close());

/** Each gives a source, and what adds a JSON text to its stream. While it is `away`, nothing can be learned of that. */
const streams = {
  async file() {
    const path = join(cluster.folder, 'readings.ndjson');
    let written = path;
    writeFileSync(path, '');
    const move = (to) => {
      renameSync(written, to);
      written = to;
    };
    const add = (text) => appendFileSync(written, `${text}\n`);
    return { source: fileSource({ path }), add, away: () => move(`${path}.away`), back: () => move(path) };
  },
  /** Here it is the source that is stopped. */
  async stopped() {
    const path = join(cluster.folder, 'stopped.ndjson');
    writeFileSync(path, '');
    return { source: fileSource({ path }), add: (text) => appendFileSync(path, `${text}\n`) };
  },
  async redis() {
    const server = await redisServer();
    const redis = await createClient({ url: server.url, RESP: 2 }).connect();
    cluster.onClose(() => redis.destroy() ?? server.close());
    const add = (text) => redis.sendCommand(['XADD', 'readings', '*', 'json', text]);
    return { source: redisSource({ url: server.url, stream: 'readings', field: 'json' }), add, ...frozen(server) };
  },
  async nats() {
    const server = await natsServer();
    const nats = await connectNats({ servers: `127.0.0.1:${server.port}`, user: 'me', pass: password });
    cluster.onClose(() => nats.close().then(server.close));
    const manager = await jetstreamManager(nats);
    await manager.streams.add({ name: 'readings', subjects: ['readings'] });
    const add = (text) => manager.jetstream({ timeout: 30_000 }).publish('readings', text);
    return { source: natsSource({ url: server.url, stream: 'readings' }), add, ...frozen(server) };
  },
};
const frozen = (server) => ({ away: () => server.signal('SIGSTOP'), back: () => server.signal('SIGCONT') });
const programs = { redis: 'redis-server', nats: 'nats-server' };

const reading = (key, time, more = '') => `{"key":"${key}","time":${time}${more}}`;
const closed = (key) => until(`a window of ${key} to close`, () => cluster.client.get('results', key));
const feedOf = async (name) => (await cluster.client.status()).feeds.find((feed) => feed.name === name);

/** Reads a source without a cluster, and keeps the latest moment at which it says that it was caught up. */
function watch(source) {
  const stop = new AbortController();
  const seen = { caughtUpMs: 0, stop: () => stop.abort() };
  const onCaughtUp = (agoMs) => {
    seen.caughtUpMs = performance.now() - agoMs;
  };
  const records = source.read(undefined, { signal: stop.signal, follow: true, onCaughtUp });
  return { seen, records };
}

describe.concurrent('as a feed', () => {
  for (const [kind, open] of Object.entries(streams)) {
    const isLacking = kind in programs && lacks(programs[kind]);
    test.skipIf(isLacking)(`${kind}: a window waits while the stream is away, and closes once it is read`, async () => {
      const [{ source, add, away, back }] = await Promise.all([open(), founding]);
      let stop: () => Promise<unknown>;
      const start = () => {
        const ending = new AbortController();
        const options = { name: kind, event: kind, signal: ending.signal, log: keptLog() };
        const running = runSource(cluster.client, source, options);
        stop = () => ending.abort() ?? running;
      };
      start();
      await add(reading(`${kind} silent`, Date.now(), ',"serial":9007199254740993'));
      await add(reading(`${kind} silent`, Date.now(), ',"made":"04.03.2024"'));
      expect(await closed(`${kind} silent`)).toEqual([[9007199254740993n]]);

      // Ahead of the clock, so that the stream is away before the window's end on a busy machine too.
      const time = Date.now() + 4 * sizeMs;
      await add(reading(kind, time, ',"serial":1'));
      await until('the window to open', () => cluster.client.get(`${kind}-window`, kind));
      await (away ?? stop)();
      const adding = add(reading(kind, time, ',"serial":2'));
      // Once a later window that no feed reaches has closed, this one would have too, were it not held.
      await until("the window's end", () => Date.now() > time + sizeMs);
      await cluster.client.send(await cluster.client.event('clock'), { key: `${kind} clock`, time: Date.now() });
      await closed(`${kind} clock`);
      expect(await cluster.client.get('results', kind)).toBeUndefined();
      (back ?? start)();
      await adding;
      expect(await closed(kind)).toEqual([[1n, 2n]]);
      await stop();
      expect(await cluster.client.get('$sources', kind)).toMatchObject({ accepted: 3, rejected: 1 });
    });
  }

  test('a source that is run to its end says how to let its windows go', async () => {
    await founding;
    const path = join(cluster.folder, 'once.ndjson');
    writeFileSync(path, `${reading('once', Date.now())}\n`);
    const { stderr } = await cluster.command(
      'source',
      'file',
      path,
      '--name',
      'once',
      '--event',
      'once',
      '--until-end',
    );
    expect(stderr).toMatch(/"once-window".*run: slotmesh feeds --forget once\n$/);
  });

  test('a named send is listed until it is forgotten, by the flag and never by a variable', async () => {
    await founding;
    const [name, path] = ["ann's $export", join(cluster.folder, 'sent.ndjson')];
    writeFileSync(path, `${reading('sent', Date.now(), ',"serial":1')}\n`);
    const { stderr } = await cluster.command('send', 'sent', path, '--feed', name);
    expect(stderr).toContain(`slotmesh feeds --forget 'ann'\\''s $export'\n`);
    const list = [process.execPath, commandFile, 'feeds', '--cluster', cluster.nodes[0].address];
    const { stdout } = await cluster.run(list, { SLOTMESH_FORGET: name });
    const rows = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(rows).toContainEqual(expect.objectContaining({ name, state: 'down', units: ['sent-window'] }));
    expect((await cluster.command('feeds', '--forget', name)).status).toBe(0);
    expect(await feedOf(name)).toBeUndefined();
    expect(await closed('sent')).toEqual([[1n]]);
  });

  test('a request reads large integers and dates by the schema', async () => {
    await founding;
    const json = reading('asked', 0, ',"serial":9007199254740993,"made":"04.03.2024"');
    const { stdout } = await cluster.command('request', 'echo', json, '--date-order', 'dmy');
    expect(JSON.parse(stdout)).toMatchObject({ serial: '9007199254740993', made: '2024-03-04T00:00:00.000Z' });
  });

  test('a file is not caught up by what was found before a wait, and is after a rotation with no new line', async () => {
    const path = join(cluster.folder, 'slow.log');
    writeFileSync(path, 'one\n');
    const { seen, records } = watch(fileSource({ path }));
    const read = {};
    let appendedMs = Infinity;
    const done = (async () => {
      for await (const { payload } of records) {
        if (payload) read[payload.text] = { atMs: performance.now(), caughtUpMs: seen.caughtUpMs };
        if (payload?.text !== 'one') continue;
        await sleep(5);
        appendedMs = performance.now();
        appendFileSync(path, 'two\n');
        renameSync(path, `${path}.1`);
        writeFileSync(path, '');
      }
    })();
    await until('it to be caught up', () => seen.caughtUpMs > read.two?.atMs);
    seen.stop();
    await expect(done).rejects.toMatchObject({ name: 'AbortError' });
    expect(read.two.caughtUpMs).toBeLessThan(appendedMs);
  });
});
