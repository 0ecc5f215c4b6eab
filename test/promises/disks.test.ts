import { expect, test } from 'vitest';
import { defineApp, event, unit } from '../../src/index.ts';
import { Readiness } from '../../src/node/health/readiness.ts';
import { memberOf } from '../../src/topology/topology.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { hang } from '../simulator/folder.ts';
import type { Machine } from '../simulator/machine.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const counter = unit('counter', { state: () => ({ n: 0 }) }).on(Add, (_, ctx) => ctx.reply(++ctx.state.n));
const app = () => defineApp({ units: [counter] });
const keys = Array.from({ length: 40 }, (_, at) => `key${at}`);
const patient = { timeoutMs: 300_000 };

async function counting(nodes: number, { isIdle = false } = {}) {
  const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 16 } });
  const client = await cluster.connect();
  const { scheduler } = cluster;
  const log: string[] = [];
  cluster.trace = (line) => log.push(line);
  const add = (some = keys) => Promise.all(some.map((key) => client.request(Add, { key }, patient)));
  /** Resolves to how long it took. */
  const addAll = async (): Promise<number> => {
    const startMs = scheduler.nowMs;
    await scheduler.settle(add(), patient.timeoutMs);
    return scheduler.nowMs - startMs;
  };
  if (!isIdle) await addAll();
  return {
    cluster,
    scheduler,
    log,
    add,
    addAll,
    status: () => scheduler.settle(client.status()),
    lives: () => cluster.latest!.members.map(({ incarnation, state }) => `${incarnation} ${state}`),
    pick: (isKeeper: boolean) => cluster.machines.find(({ id }) => (id === cluster.latest!.keeper) === isKeeper)!,
    stateOf: ({ id }: Machine) => memberOf(cluster.latest!, id)!.state,
  };
}

const whyNotReady = ({ id, host }: Machine) => new Readiness(id, host).whyNot();

test.each([
  { nodes: 5, isKeeper: false },
  { nodes: 5, isKeeper: true },
  { nodes: 3, isKeeper: true },
])('a node whose disk hangs steps out within 5 s, is named, and returns with the disk: %o', async (given) => {
  const { cluster, scheduler, log, add, status, pick } = await counting(given.nodes);
  const sick = pick(given.isKeeper);
  const answerAgain = hang(sick.folder);
  const adding = add();
  let isServed = false;
  void adding.then(() => (isServed = true));
  await scheduler.until(() => isServed, 5000, 'every key is served without the hung disk');

  expect(log).toContainEqual(expect.stringMatching(`^${sick.id}: the disk hangs.*stopped serving`));
  expect(whyNotReady(sick)).toMatch(/disk hangs/);
  const { healthy, notes } = await status();
  expect(healthy).toBe(false);
  expect(notes.filter((note) => /disk/.test(note))).toEqual([expect.stringMatching(`^${sick.id} is down because`)]);

  answerAgain();
  await cluster.healthy();
  expect((await status()).notes).toEqual([]);
  expect(await scheduler.settle(add())).toEqual(keys.map(() => 3));
});

test('a node whose store hangs steps out, though its log still syncs', async () => {
  const { addAll, pick, stateOf } = await counting(3);
  const sick = pick(false);
  hang(sick.folder, 'store');
  for (let round = 0; round < 100; round++) expect(await addAll()).toBeLessThan(5000);
  expect(stateOf(sick)).toBe('down');
});

test('a node stays out while its syncs take seconds, and returns once they are quick', async () => {
  const { cluster, scheduler, addAll, pick, lives, stateOf } = await counting(3);
  const sick = pick(false);
  sick.disk.delayMs = 4000;
  expect(await addAll()).toBeLessThan(5000);
  const before = lives();
  await scheduler.run(120_000);
  expect([stateOf(sick), lives()]).toEqual(['down', before]);
  sick.disk.delayMs = 0;
  await cluster.healthy();
});

test.each([1, 3])('where all %i disks hang, every node says so and none steps out', async (nodes) => {
  const { cluster, scheduler, add, status, lives } = await counting(nodes);
  const before = lives();
  const ends = cluster.machines.map(({ folder }) => hang(folder));
  const adding = add();
  await scheduler.run(25_000);
  const { healthy, notes } = await status();
  expect(healthy).toBe(false);
  for (const machine of cluster.machines) {
    expect(notes).toContainEqual(expect.stringMatching(`^the disk of ${machine.id} hangs`));
    expect(whyNotReady(machine)).toMatch(/disk hangs/);
  }
  for (const end of ends) end();
  expect(await scheduler.settle(adding)).toEqual(keys.map(() => 2));
  await cluster.healthy();
  expect(lives()).toEqual(before);
});

test('where all disks hang but the topology can be written, as with etcd, none steps out, though most are idle', async () => {
  const { cluster, scheduler, add, lives } = await counting(5, { isIdle: true });
  await scheduler.run(2000);
  const before = lives();
  for (const { disk } of cluster.machines) disk.hung = 'all';
  void add(['key0']);
  await scheduler.run(15_000);
  expect(lives()).toEqual(before);
  expect(cluster.latest!.members.map(({ disk }) => disk)).toEqual(before.map(() => 'hung'));
});

test.each([
  ['in the folders', 6000],
  ['elsewhere', 2],
])('where every sync takes 6 s and the topology is kept %s, all carry on', async (_, voteMs) => {
  const { cluster, addAll, lives } = await counting(3);
  const before = lives();
  for (const { folder } of cluster.machines) {
    folder.disk.delayMs = 6000;
    folder.durable.syncMaxMs = voteMs;
  }
  for (let round = 0; round < 4; round++) await addAll();
  expect(lives()).toEqual(before);
});

test('a disk that is only slow is named, its node stays, and the cluster is healthy again without any work', async () => {
  const { cluster, addAll, status, log, pick, lives } = await counting(5);
  const before = lives();
  const sick = pick(false);
  Object.assign(sick.disk, { delayMs: 200, syncMs: 300 });
  for (let round = 0; round < 5; round++) await addAll();
  const { healthy, notes, nodes } = await status();
  expect(healthy).toBe(false);
  expect(notes).toEqual([expect.stringMatching(`^the disk of ${sick.id} is slow, at about [2-5]\\d\\d ms`)]);
  expect(nodes.filter(({ disk }) => disk !== 'ok').map(({ id }) => id)).toEqual([sick.id]);
  expect(log).toContainEqual(expect.stringMatching(`^${sick.id}: the disk is slow`));

  Object.assign(sick.disk, { delayMs: 0, syncMs: 2 });
  await cluster.healthy();
  expect(lives()).toEqual(before);
});

test('a process that is paused during a sync does not blame its disk', async () => {
  const { cluster, scheduler, add, log } = await counting(1);
  const [{ clock, disk }] = cluster.machines;
  disk.delayMs = 100;
  const adding = add();
  await scheduler.run(10);
  clock.pause();
  await scheduler.run(10_000);
  clock.resume();
  await scheduler.settle(adding);
  expect(log.filter((line) => /disk/.test(line))).toEqual([]);
});
