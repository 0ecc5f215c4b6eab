import { cpSync, mkdirSync, rmSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect } from 'vitest';
import { small } from './harness/load.ts';
import { commandFile } from './harness/node-process.ts';
import { test } from './harness/test.ts';
import { Add } from './programs/app.ts';

const keys = Array.from({ length: 100 }, (_, at) => `key-${at}`);
const addAll = async ({ client }) => new Set(await Promise.all(keys.map((key) => client.request(Add, { key }))));

test.concurrent('a founder rejoins its cluster on an older copy of its folder, and on an emptied one', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a'], small);
  const { cluster: id } = await cluster.client.status();
  expect(await addAll(cluster)).toEqual(new Set([1]));
  await a.terminate();
  const backup = join(cluster.folder, 'backup');
  cpSync(a.data, backup, { recursive: true });
  a.start();
  await Promise.all([cluster.join('b'), cluster.join('c')]);
  await cluster.healthy();

  for (const [index, folder] of [backup, undefined].entries()) {
    expect(await addAll(cluster)).toEqual(new Set([2 + index]));
    await a.kill();
    rmSync(a.data, { recursive: true });
    if (folder) cpSync(folder, a.data, { recursive: true });
    a.start();
    await cluster.status('a to be replaced', ({ healthy }) => !healthy);
    await cluster.healthy();
  }
  expect(await addAll(cluster)).toEqual(new Set([4]));
  expect(a.log.match(/is an older copy|is new or was emptied/g)).toEqual(['is an older copy', 'is new or was emptied']);
  const { stdout } = await cluster.run([process.execPath, commandFile, 'status', '--json', '--cluster', a.address]);
  expect(JSON.parse(stdout).cluster).toBe(id);
});

test.concurrent('a node with no --id keeps the one in its folder, and does not pass over a default folder of another name', async ({
  cluster,
}) => {
  const [node] = await cluster.found(['old-host-7400'], small);
  await addAll(cluster);
  await node.kill();
  const args = [process.execPath, commandFile, 'node', small.app, '--listen', node.address];
  const port = node.address.split(':')[1];
  mkdirSync(join(cluster.folder, `.slotmesh/old-host-${port}`), { recursive: true });
  const { status, stderr } = await cluster.run(['sh', '-c', 'cd "$0" && exec "$@"', cluster.folder, ...args]);
  expect([status, stderr]).toEqual([
    2,
    expect.stringContaining(`--id old-host-${port} to go on with it, or --id ${hostname()}`),
  ]);

  void cluster.run([...args, '--data', node.data]);
  expect(await addAll(cluster)).toEqual(new Set([2]));
  expect((await cluster.client.status()).nodes).toMatchObject([{ id: 'old-host-7400' }]);
});
