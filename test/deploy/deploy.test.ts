import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'slotmesh';
import { expect } from 'vitest';
import { bundleApp } from '../../src/node/deploy/bundle-app.ts';
import { makeToken } from '../../src/wire/token.ts';
import { test } from '../cluster/harness/test.ts';
import { until } from '../cluster/harness/until.ts';
import { Add, Ask, writeApp } from './apps.ts';

const flags = ['--slots', 64];
const keys = Array.from({ length: 40 }, (_, at) => `k${at}`);

const askAll = (client) => Promise.all(keys.map((key) => client.request(Ask, { key: `total-${key}` })));
const deployTo = async ({ client, folder }, edition, options?) =>
  client.admin.deploy(await bundleApp(writeApp(folder, edition, options)));

/** Adds to every key, round after round. The returned function ends it, and gives the number of rounds. */
function startLoad(client): () => Promise<number> {
  let [rounds, isOn] = [0, true];
  const running = (async () => {
    for (; isOn; rounds++) await Promise.all(keys.map((key) => client.send(Add, { key })));
    await client.settled();
  })();
  running.catch(() => {});
  return async () => {
    isOn = false;
    await running;
    return rounds;
  };
}

test.concurrent('deploys switch under load with no lost event, and absent nodes fetch the code', async ({
  cluster,
}) => {
  const [a, , c] = await cluster.found(['a', 'b', 'c'], { flags });
  const { client } = cluster;
  await expect(client.send(Add, { key: 'k' })).rejects.toThrow(/slotmesh deploy APP/);
  const first = await cluster.command('deploy', writeApp(cluster.folder, 1));
  expect(JSON.parse(first.stdout)).toMatchObject({ version: 1, name: 'app.ts', nodes: ['a', 'b', 'c'] });

  const stopLoad = startLoad(client);
  await deployTo(cluster, 2);
  expect(new Set((await askAll(client)).map(({ edition }) => edition))).toEqual(new Set([2]));
  await c.terminate();
  expect(await deployTo(cluster, 3)).toMatchObject({ version: 3, nodes: ['a', 'b'] });
  expect(await deployTo(cluster, 3)).toMatchObject({ version: 3, changed: false });
  rmSync(join(cluster.folder, 'app'), { recursive: true });
  c.start();
  const d = await cluster.join('d');
  await cluster.healthy();

  const n = await stopLoad();
  expect(await askAll(client)).toEqual(keys.map(() => ({ edition: 3, n })));
  expect(await client.count('total', { by: 'n', eq: 3 * n })).toBe(keys.length);
  expect(await client.status()).toMatchObject({ version: 3, deadLetters: 0 });
  const bundles = ({ data }) => readdirSync(join(data, 'bundles')).sort().join();
  await until('the new node to hold the earlier versions too', () => bundles(d) === bundles(a));
});

test.concurrent('a bundle that fails, exits or hangs on one node is refused, and the old one runs on', async ({
  cluster,
}) => {
  await cluster.found(['a', 'b'], { flags }, { b: { env: { IS_FUSSY: '1' } } });
  await deployTo(cluster, 1);
  const lives = await cluster.incarnations();
  const refusals = [
    ["throw new Error('no database here')", /node b: cannot load app.ts: no database here; version 1 runs on/],
    ['process.exit(0)', /node b: .*ended its process with status 0/],
    ["process.kill(process.pid, 'SIGKILL')", /node b: .*ended its process with SIGKILL/],
    ['Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)', /node b: .*still loading after 10 s/],
  ] as const;
  for (const [fault, message] of refusals) {
    await expect(deployTo(cluster, 2, { top: `if (process.env.IS_FUSSY) { ${fault} }` })).rejects.toThrow(message);
  }
  expect(await askAll(cluster.client)).toEqual(keys.map(() => ({ edition: 1, n: 0 })));
  expect(await cluster.incarnations()).toEqual(lives);
});

test.concurrent('the code and its history outlive a restart, and rollback walks back through it', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a'], { flags });
  const { client } = cluster;
  await expect(client.admin.rollback()).rejects.toThrow(/nothing is deployed/);
  await deployTo(cluster, 1);
  await client.send(Add, { key: 'k0' });
  await client.settled();
  await deployTo(cluster, 2);
  await a.kill();
  a.start();
  expect((await askAll(client))[0]).toEqual({ edition: 2, n: 1 });

  const { status, stdout, stderr } = await cluster.command('rollback');
  expect([status, JSON.parse(stdout).version]).toEqual([0, 1]);
  expect(stderr).toMatch(/unit "total" is back at state version 1/);
  expect((await askAll(client))[0]).toEqual({ edition: 1, n: 1 });
  await expect(client.admin.rollback()).rejects.toThrow(/version 1 is the oldest/);

  const holder = await connect(a.address, { token: makeToken(cluster.secret) });
  cluster.onClose(() => holder.close({ timeoutMs: 0 }));
  const bundle = await bundleApp(writeApp(cluster.folder, 3));
  await expect(holder.admin.deploy(bundle)).rejects.toMatchObject({ code: 'FORBIDDEN' });

  const withApp = await cluster.join('b', { app: writeApp(cluster.folder, 1) });
  expect(await withApp.ended).toBe(1);
  expect(withApp.log).toMatch(/given its own APP, but the cluster runs deployed code/);
  expect(Object.keys(await cluster.incarnations())).toEqual(['a']);

  await a.kill();
  for (const name of readdirSync(join(a.data, 'bundles'))) writeFileSync(join(a.data, 'bundles', name), 'damaged');
  await a.start().says(/waiting for a node that has version 1/);
  await deployTo(cluster, 1);
  expect((await askAll(client))[0]).toEqual({ edition: 1, n: 1 });
});

test.concurrent('deploy is refused while a node runs its own app', async ({ cluster }) => {
  const app = writeApp(cluster.folder, 1);
  await cluster.found(['a'], { app, flags });
  const { status, stderr } = await cluster.command('deploy', app);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/node a runs its own APP/)]);
});
