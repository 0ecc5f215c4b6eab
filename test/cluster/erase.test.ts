import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { filesHolding } from '../erasing/folders.ts';
import { leaveTraces, person, SignUp } from '../erasing/units.ts';
import { test } from './harness/test.ts';

const app = fileURLToPath(new URL('../erasing/units.ts', import.meta.url));
const [marker, ada, bob] = ['lovelace.example', 'ada@lovelace.example', 'bob@example.com'];

test('after erase, a marker is in no file of any data folder or of a new snapshot, also with a node away', async ({
  cluster,
}) => {
  await cluster.found(['a', 'b', 'c'], { app, flags: ['--slots', 16] });
  const { client } = cluster;
  await Promise.all([leaveTraces(client, ada, 'order 1'), leaveTraces(client, bob, 'order 2')]);
  // Its purge brings the marker into the stores, and the next event into the logs again.
  await client.admin.erase('somebody else');
  await client.request(SignUp, { key: ada });
  const { owner, backups } = await client.where(ada);
  const [away, backup] = [cluster.node(owner), cluster.node(backups[0]!)];
  mkdirSync(join(backup.data, 'damaged', '1'), { recursive: true });
  writeFileSync(join(backup.data, 'damaged', '1', '0000000001.log'), ada);
  const places = filesHolding(backup.data, marker).join();
  for (const place of [/slots\/\d+\.log/, /slots\/store/, /damaged/]) expect(places).toMatch(place);
  await away.terminate();

  expect(await cluster.command('erase', 'person', bob)).toMatchObject({ status: 2 });
  const { status, stdout, stderr } = await cluster.command('erase', ada, '--json');
  expect([status, JSON.parse(stdout)]).toEqual([
    0,
    { states: 1, timers: 1, events: 0, deadLetters: 1, replies: 2, publications: 3, away: [away.id] },
  ]);
  expect(stderr).toContain(`node ${away.id} is down`);
  expect(cluster.running.flatMap(({ data }) => filesHolding(data, marker))).toEqual([]);
  expect(filesHolding(away.data, marker)).not.toEqual([]);

  away.start();
  await cluster.healthy();
  expect(filesHolding(away.data, marker)).toEqual([]);
  const snapshots = join(cluster.folder, 'snapshots');
  mkdirSync(snapshots);
  await cluster.command('snapshot', join(snapshots, 'new'));
  expect([marker, bob].map((text) => filesHolding(snapshots, text).length)).toEqual([0, 1]);
  expect(await client.get(person, bob)).toEqual({ signUps: 2, addresses: [bob] });
});
