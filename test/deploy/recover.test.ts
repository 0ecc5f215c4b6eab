import { mkdirSync, mkdtempSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { commandFile } from '../cluster/harness/node-process.ts';
import { test } from '../cluster/harness/test.ts';
import { Add, Ask, writeApp } from './apps.ts';

test('recover refuses a folder that no node has used, and leaves it empty', async ({ cluster }) => {
  const empty = mkdtempSync(join(cluster.folder, 'empty-'));
  const { status, stderr } = await cluster.run([process.execPath, commandFile, 'recover', '--data', empty]);
  expect([status, stderr, readdirSync(empty)]).toEqual([1, expect.stringContaining('there is no data folder'), []]);
});

test('recover names the damage in a folder that has lost its identity', async ({ cluster }) => {
  const damaged = mkdtempSync(join(cluster.folder, 'damaged-'));
  for (const name of ['lock', 'slots']) mkdirSync(join(damaged, name));
  const { status, stderr } = await cluster.run([process.execPath, commandFile, 'recover', '--data', damaged]);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/slotmesh\.json.*is missing/)]);
});

test('after two of three voters are lost for good, the survivor is made the only voter and serves on', async ({
  cluster,
}) => {
  const app = writeApp(cluster.folder, 1);
  const [a, b, c] = await cluster.found(['a', 'b', 'c'], { app, flags: ['--slots', 16, '--copies', 3] });
  const keys = [...'abcdefghij'];
  await cluster.client.sendAll(
    Add,
    keys.map((key) => ({ key })),
  );
  await cluster.client.settled();
  await Promise.all([a.kill(), b.kill()]);
  const recover = () => cluster.run([process.execPath, commandFile, 'recover', '--data', c.data, '--sole-voter']);
  expect(await recover(), 'while the node runs').toMatchObject({ status: 1, stdout: '' });
  await c.kill();

  const { stdout } = await recover();
  expect(JSON.parse(stdout)).toMatchObject({ node: 'c', voters: expect.arrayContaining(['a', 'b', 'c']) });
  c.start();
  for (const node of ['a', 'b']) await cluster.client.admin.command({ kind: 'leave', node, force: true });
  await cluster.healthy();
  for (const key of keys) expect((await cluster.client.request(Ask, { key: `total-${key}` })).n).toBe(1);
});
