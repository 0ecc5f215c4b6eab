import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { makeToken } from '../../src/wire/token.ts';
import { putBlobs } from './harness/calls.ts';
import { Load, small } from './harness/load.ts';
import { loopback } from './harness/ports.ts';
import { canSlowDisks, SlowDisks } from './harness/slow-disks.ts';
import { test } from './harness/test.ts';
import { Add, counter } from './programs/app.ts';

/** Overwrites a few bytes among the first records of each of the log's segments. */
function damage({ data }) {
  for (const name of readdirSync(join(data, 'slots')).filter((name) => name.endsWith('.log'))) {
    const path = join(data, 'slots', name);
    writeFileSync(path, readFileSync(path).fill(0xa5, 20_000, 20_016));
  }
}

test.concurrent('a node whose files are damaged names them, and it or a wiped one repairs itself from the copies', async ({
  cluster,
}) => {
  const [a, b] = await cluster.found(['a', 'b', 'c'], small);
  const checkBlobs = await putBlobs(cluster.client, 100, 2000);
  const load = await Load.start(cluster);

  await a.terminate();
  damage(a);
  a.start();
  expect(await a.says(/DATA_DAMAGED.*/)).toMatch(/\d+\.log/);
  await cluster.healthy();
  await load.progress();

  // The slots that these two share now rest on the repaired copy alone.
  await b.kill();
  rmSync(b.data, { recursive: true });
  await checkBlobs();
  b.start();
  await cluster.healthy();
  await load.finish();
  await checkBlobs();
});

test.concurrent('a lone node never takes damaged files for empty, and serves again once they are put back', async ({
  cluster,
}) => {
  const [node] = await cluster.found(['a'], small);
  const checkBlobs = await putBlobs(cluster.client, 100, 2000);
  await cluster.client.request(Add, { key: 'k' });
  await node.terminate();
  const [slots, saved] = [join(node.data, 'slots'), join(cluster.folder, 'saved')];
  cpSync(slots, saved, { recursive: true });

  damage(node);
  node.start();
  await node.says(/DATA_DAMAGED/);
  const { healthy } = await cluster.status('it to ask for its data', ({ notes }) =>
    /64 slots .* damaged/.test(notes.join()),
  );
  expect(healthy).toBe(false);
  await expect(cluster.client.get(counter, 'k', { timeoutMs: 1500 })).rejects.toMatchObject({ code: 'TIMEOUT' });

  await node.terminate();
  rmSync(slots, { recursive: true });
  cpSync(saved, slots, { recursive: true });
  node.start();
  expect(await cluster.client.request(Add, { key: 'k' })).toBe(2);
  await checkBlobs();
});

test.concurrent('a node whose disk is full says so and steps out, nothing is lost, and it returns once there is room', async ({
  cluster,
  skip,
}) => {
  const volume = join(cluster.folder, 'volume');
  mkdirSync(volume);
  skip(
    spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=32m', 'tmpfs', volume]).status !== 0,
    'cannot mount a tmpfs here',
  );
  cluster.onClose(() => spawnSync('umount', ['--lazy', volume]));
  const [a] = await cluster.found(['a', 'b', 'c'], small, { a: { data: join(volume, 'a') } });
  const load = await Load.start(cluster);

  const ballast = join(volume, 'ballast');
  const { blocks, bsize } = statfsSync(volume);
  expect(() => writeFileSync(ballast, Buffer.alloc(blocks * bsize))).toThrow('ENOSPC');
  const checkBlobs = await putBlobs(cluster.client, 100, 50_000);
  expect(await a.says(/DISK_FAILED.*/)).toMatch(/no space/i);
  await cluster.shows(a, 'down');
  await load.progress();

  rmSync(ballast);
  await cluster.healthy();
  await load.finish();
  await checkBlobs();
  expect(a.ownEndings).toEqual([]);
});

test.concurrent('a node whose disk hangs says so and steps out, returns with the disk, and can be stopped without it', async ({
  cluster,
  skip,
}) => {
  skip(!canSlowDisks && !process.env.CI, 'gcc is not installed');
  const disks = new SlowDisks(cluster.folder);
  const http = `${loopback}:${await cluster.freePort()}`;
  // With one thread for files, the first sync that hangs leaves none.
  const setup = { env: { ...disks.envOf('a'), UV_THREADPOOL_SIZE: '1' }, flags: [...small.flags, '--http', http] };
  const [a, b] = await cluster.found(['a', 'b', 'c'], small, { a: setup, b: { env: disks.envOf('b') } });
  const headers = { authorization: `Bearer ${makeToken(cluster.secret)}` };
  const load = await Load.start(cluster);

  disks.hang('a');
  await a.says(/the disk hangs.*stopped serving/);
  await cluster.status('a note on the disk', ({ notes }) => /^a is down because its disk hung/.test(notes[0]));
  await load.progress();
  const readiness = await fetch(`http://${http}/readyz`);
  expect([readiness.status, await readiness.text()]).toEqual([503, expect.stringContaining('disk hangs')]);
  expect(await (await fetch(`http://${http}/metrics`, { headers })).text()).toContain('slotmesh_disk_hung 1');

  disks.mend('a');
  await cluster.healthy();
  await load.finish();
  expect(a.ownEndings).toEqual([]);

  disks.hang('b');
  expect(await b.terminate()).toBe('SIGKILL');
  expect(b.log).toMatch(/the disk hangs.*ending the process/);
});
