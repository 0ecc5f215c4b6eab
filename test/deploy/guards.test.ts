import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { event } from 'slotmesh';
import { expect } from 'vitest';
import { bundleApp } from '../../src/node/deploy/bundle-app.ts';
import { Cluster } from '../cluster/harness/cluster.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { test } from '../cluster/harness/test.ts';

const flags = ['--slots', 16];
const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const add = ({ client }: Cluster) => client.request(Add, { key: 'k' });

function writeApp({ folder }: Cluster, name: string, options = ''): string {
  const file = join(folder, 'app.ts');
  writeFileSync(
    file,
    `import { defineApp, event, unit } from 'slotmesh';
    const counter = unit('${name}', { state: () => ({ n: 0 }), ${options} });
    export default defineApp({ units: [counter.on(event('add', { key: 'key' }), (_, ctx) => ctx.reply(++ctx.state.n))] });`,
  );
  return file;
}

test.concurrent('a deploy or a rollback that would strand data needs --accept-loss, and a rename does not', async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a'], { flags });
  const { admin } = cluster.client;
  const deploy = async (name: string, options?: string, how?: object) =>
    admin.deploy(await bundleApp(writeApp(cluster, name, options)), how);
  await deploy('first');
  await add(cluster);

  const file = writeApp(cluster, 'second');
  const command = (...args: string[]) =>
    cluster.run([process.execPath, commandFile, ...args, '--cluster', a.address], { SLOTMESH_ACCEPT_LOSS: '1' });
  const dry = await command('deploy', file, '--dry-run');
  expect([dry.status, dry.stderr]).toEqual([1, expect.stringMatching(/unit "first" is gone.*--accept-loss/)]);
  expect(JSON.parse(dry.stdout)).toMatchObject({ changed: false, losses: [expect.stringContaining('key "k"')] });
  await expect(deploy('second', "formely: 'first'")).rejects.toThrow(/did you mean "formerly"/);
  await deploy('second', "formerly: 'first', version: 2, migrate: (old) => old");
  expect(await add(cluster)).toBe(2);

  await expect(admin.rollback()).rejects.toMatchObject({ code: 'REFUSED', outcome: 'not-applied' });
  expect(await add(cluster)).toBe(3);
  const forced = await command('rollback', '--accept-loss');
  expect([forced.status, forced.stderr]).toEqual([0, expect.stringMatching(/warning: .* has states of version 2/)]);
  await expect(add(cluster)).rejects.toThrow(/its state has version 2/);
  expect(await deploy('second', 'version: 2, migrate: (old) => old')).toMatchObject({ version: 3, losses: [] });
  expect(await add(cluster)).toBe(4);
});

test.concurrent("a node's own APP is checked as it starts or joins, and renames outlast restarts and a snapshot", async ({
  cluster,
}) => {
  const [a] = await cluster.found(['a'], { app: writeApp(cluster, 'first', 'retries: 3'), flags });
  await a.says(/unit \\?"first\\?" has no option/);
  await add(cluster);
  const restartWith = async (name: string, options?: string, ...args: string[]) => {
    await a.terminate();
    writeApp(cluster, name, options);
    a.start(...args);
  };
  await restartWith('second');
  expect(await a.ended).toBe(1);
  expect(a.log).toMatch(/unit "first" is gone, but it has states/);
  await restartWith('second', "formerly: 'first'");
  expect(await add(cluster)).toBe(2);
  await restartWith('third', "formerly: 'second'");
  expect(await add(cluster)).toBe(3);
  const parts = [];
  for await (const part of cluster.client.admin.snapshot()) parts.push(part);

  const restored = new Cluster();
  cluster.onClose(() => restored.close());
  await Promise.all([
    restored.found(['r'], { app: writeApp(restored, 'third'), flags }),
    restartWith('unrelated', '', '--accept-loss'),
  ]);
  const replay = async function* () {
    yield* parts;
  };
  await restored.client.admin.restore(replay(), { onWarning: expect.unreachable });
  expect([await add(restored), await add(cluster)]).toEqual([4, 1]);

  const joiner = await restored.join('j', { app: writeApp(cluster, 'stranger') });
  await joiner.says(/unit "third" is gone, but it has states/);
  expect(await joiner.ended).toBe(1);
  expect(await add(restored)).toBe(5);
});
