import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { addFrom } from './harness/calls.ts';
import { Load, small } from './harness/load.ts';
import { mappedPort } from './harness/mapped-port.ts';
import { commandFile } from './harness/node-process.ts';
import { test } from './harness/test.ts';
import { until } from './harness/until.ts';
import { Spin, Time } from './programs/app.ts';

const hourMs = 3_600_000;

test.concurrent('a node behind a mapped port is reached at its advertised address, and stays a member while a handler keeps its CPU for 3 s', async ({
  cluster,
}) => {
  let forwardedBytes = 0;
  const door = await mappedPort(cluster, (bytes) => (forwardedBytes = bytes));
  const [a] = await cluster.found(['a', 'b', 'c'], small, { a: door });
  const before = forwardedBytes;
  const load = await Load.start(cluster);
  expect((await cluster.healthy()).nodes[0].address).toBe(door.advertise);
  expect(forwardedBytes).toBeGreaterThan(before);

  const lives = await cluster.incarnations();
  const key = await cluster.keyOn(await cluster.keeper(), 'busy');
  expect(await cluster.client.request(Spin, { key, forMs: 3000 })).toBe(1);
  await load.finish();
  expect(await cluster.incarnations()).toEqual(lives);
  expect(a.ownEndings).toEqual([]);
});

test.concurrent('membership does not change when wall clocks jump by an hour, and a clock that differs from the others is passed over', async ({
  cluster,
  skip,
}) => {
  const folders = existsSync('/usr/lib') ? readdirSync('/usr/lib') : [];
  const library = folders.map((folder) => `/usr/lib/${folder}/faketime/libfaketimeMT.so.1`).find(existsSync);
  skip(!library, 'libfaketime is not installed');
  const fileOf = (id) => join(cluster.folder, `${id}.clock`);
  const setClock = (id, offsetMs) => {
    writeFileSync(fileOf('next'), `${offsetMs < 0 ? '' : '+'}${offsetMs / 1000}\n`);
    renameSync(fileOf('next'), fileOf(id));
  };
  const ids = ['a', 'b', 'c'];
  for (const id of ids) setClock(id, 0);
  const env = {
    LD_PRELOAD: library,
    FAKETIME_CACHE_DURATION: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    FAKETIME_FORCE_MONOTONIC_FIX: '0',
  };
  const own = Object.fromEntries(ids.map((id) => [id, { env: { ...env, FAKETIME_TIMESTAMP_FILE: fileOf(id) } }]));
  await cluster.found(ids, small, own);
  const load = await Load.start(cluster);
  const lives = await cluster.incarnations();
  const keeper = await cluster.keeper();
  const follower = cluster.nodes.find((node) => node !== keeper);

  const aheadHours = async (node) => {
    const nowMs = await cluster.client.request(Time, { key: await cluster.keyOn(node, 'clock') });
    return Math.abs(Math.round((nowMs - Date.now()) / hourMs));
  };
  const isNoted = (pattern) => cluster.status(`a note like ${pattern}`, ({ notes }) => pattern.test(notes.join()));
  setClock(keeper.id, hourMs);
  setClock(follower.id, -hourMs);
  await isNoted(new RegExp(`clock of ${keeper.id} is 3600 s ahead`));
  await isNoted(new RegExp(`clock of ${follower.id} is 3600 s behind`));
  expect([await aheadHours(keeper), await aheadHours(follower)]).toEqual([0, 0]);
  await load.progress();
  setClock(follower.id, hourMs);
  await until('the majority to set the time', async () => (await aheadHours(keeper)) === 1);
  await load.finish();
  expect(await cluster.incarnations()).toEqual(lives);
  expect(await cluster.keeper()).toBe(keeper);
});

test.concurrent('a --join name with several addresses is tried in full, and a name that gets a new address is resolved afresh', async ({
  cluster,
  skip,
}) => {
  const hosts = join(cluster.folder, 'hosts');
  const setHosts = (mover) => writeFileSync(hosts, `127.0.0.2 seeds.test\n127.0.0.3 seeds.test\n${mover} mover.test\n`);
  setHosts('127.0.0.4');
  // Only the wrapped process sees this file as /etc/hosts.
  const wrapper = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', hosts];
  skip(spawnSync(wrapper[0], [...wrapper.slice(1), 'true']).status !== 0, 'mount namespaces cannot be made here');
  const [seedPort, port] = [await cluster.freePort(), await cluster.freePort()];
  const isHealthyPair = async () => {
    const { stdout } = await cluster.run([
      ...wrapper,
      process.execPath,
      commandFile,
      'status',
      '--json',
      '--cluster',
      seed.address,
    ]);
    const { healthy, nodes } = JSON.parse(stdout);
    return healthy && nodes.filter(({ state, handled }) => state === 'up' && handled !== undefined).length === 2;
  };

  // Nothing listens at the name's first address.
  const seed = (await cluster.add('seed', { ...small, wrapper, host: '127.0.0.3', port: seedPort })).start();
  const flags = ['--join', `seeds.test:${seedPort}`];
  const mover = await cluster.add('mover', {
    app: small.app,
    wrapper,
    flags,
    host: '127.0.0.4',
    port,
    advertise: `mover.test:${port}`,
  });
  mover.start();
  await until('the two to meet', isHealthyPair);
  expect(await addFrom(cluster, wrapper, { address: mover.address, key: 'k' })).toEqual({ reply: 1 });

  await mover.kill();
  setHosts('127.0.0.5');
  mover.start('--listen', `127.0.0.5:${port}`);
  await until('the two to meet again', isHealthyPair);
  expect(await addFrom(cluster, wrapper, { address: mover.address, key: 'k' })).toEqual({ reply: 2 });
});
