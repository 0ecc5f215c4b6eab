import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'slotmesh';
import { expect } from 'vitest';
import { test } from '../cluster/harness/test.ts';
import { Hold } from './programs/holding-app.mjs';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const idsOf = (records) => records.map(({ id }) => id).sort();

test.concurrent('on real links, lookups travel the tree within the limit, and outlast a busy member and a dead super node', async ({
  cluster,
}) => {
  const ids = ['a', 'b', 'c', 'd', 'e', 'f'];
  const offers = { flags: ['--capacity', 0, '--service', 'greeter', '--label', 'region=eu', '--slots', 64] };
  await cluster.found(ids, { app: path('programs/holding-app.mjs'), flags: ['--slots', 64] }, { e: offers, f: offers });
  const { client } = cluster;
  const { members } = await client.admin.topology();
  const top = members.toSorted((a, b) => b.capacity - a.capacity)[0]!;

  for (const { id, address } of cluster.nodes) {
    const record = await client.locate(id);
    expect(record).toMatchObject({ id, address });
    expect(record.hops).toBeLessThanOrEqual(3);
  }
  await expect(client.locate('nobody')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(idsOf(await client.find({ service: 'greeter' }))).toEqual(['e', 'f']);
  expect(idsOf(await client.find({ labels: { region: 'eu' }, minFreeMemoryBytes: 1, maxLoad: 99 }))).toEqual([
    'e',
    'f',
  ]);
  expect(await client.find({ minFreeMemoryBytes: 2 ** 60 })).toEqual([]);

  const { stdout, stderr } = await cluster.command(
    'plan',
    'capacity',
    'e',
    '4',
    '--cluster',
    cluster.node('a').address,
  );
  expect(stderr).toBe('');
  const plan = JSON.parse(stdout);
  expect(plan.nodes.map(({ slotsBefore, slotsAfter }) => `${slotsBefore}>${slotsAfter}`).join()).toBe(
    '16>8,16>8,16>8,16>8,0>32,0>0',
  );

  const superNode = cluster.node(top.id);
  const viaBusy = await connect([superNode.address, cluster.node('f').address], { secret: cluster.secret });
  cluster.onClose(() => viaBusy.close({ timeoutMs: 0 }));
  const release = join(cluster.folder, 'release');
  const held = client.request(Hold, { key: await cluster.keyOn(superNode, 'key'), until: release });
  const { nodes, notes } = await cluster.status('the busy node to be named', (status) =>
    status.nodes.every(({ id, silent }) => silent === (id === superNode.id)),
  );
  expect(nodes.every(({ state }) => state === 'up')).toBe(true);
  expect(notes).toEqual([expect.stringContaining(`${superNode.id} gave no figures in time`)]);
  const found = client.find();
  expect((await viaBusy.status()).notes).toContainEqual(expect.stringContaining('gave no figures'));
  writeFileSync(release, '');
  expect(idsOf(await found)).toEqual(ids);
  await held;
  expect(idsOf(await client.find({ maxLoad: 0 }))).not.toContain(superNode.id);

  await superNode.kill();
  expect(idsOf(await client.find())).toEqual(idsOf(cluster.running));
  await expect(client.locate(superNode.id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test.concurrent('the example finds the least loaded instance of a service, and a killed one disappears', async ({
  cluster,
}) => {
  const main = path('../../examples/service-discovery/main.ts');
  const { status, stdout, stderr } = await cluster.run([process.execPath, '--import', 'jiti/register', main]);
  expect(status, stderr).toBe(0);
  const [first, killed, second] = stdout.trim().split('\n');
  const listed = (line) => [...line.matchAll(/(\S+) \(load ([\d.]+)\)/g)].map(([, id, load]) => ({ id, load: +load }));
  const [chosen, ...others] = listed(first);
  expect(others.map(({ load }) => load >= chosen!.load)).toEqual([true, true]);
  expect(first).toContain(`hello from ${chosen!.id}`);
  expect(killed).toBe(`killed ${chosen!.id}`);
  expect(idsOf(listed(second))).toEqual(idsOf(others));
});
