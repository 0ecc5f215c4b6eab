import { defineApp, event, unit } from 'slotmesh';
import { expect, test } from 'vitest';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { allPages, plainSelect } from './plain.ts';

const Put = event('put', { key: 'key' });
const keys = 320;

/** Three simulated nodes with keys 0 to 319, whose index function counts its calls and may take time. */
async function begin(limits = {}) {
  const seen = { calls: 0, sign: 1, callMs: 0 };
  const appOn = (clock, { sign, callMs } = seen) => {
    const n = (state) => {
      seen.calls++;
      clock.spend(callMs);
      return sign * state.n;
    };
    const held = unit('held', { state: () => ({ n: 0 }), indexes: { n } }).on(Put, ({ n }, ctx) => {
      if (n === undefined) ctx.clear();
      else ctx.state.n = n;
    });
    return defineApp({ units: [held] });
  };
  const cluster = new SimulatedCluster(1, { app: (clock) => appOn(clock), settings: { slots: 16 }, hasOwnApp: true });
  cluster.limits = limits;
  const lines = [];
  cluster.trace = (line) => lines.push(line);
  await cluster.found(3);
  const client = await cluster.connect();
  const settle = (promise) => cluster.scheduler.settle(promise, 600_000);
  const model = new Map();
  const put = (pairs) => {
    for (const [key, n] of pairs) model.set(String(key), { key: String(key), state: { n } });
    return client.sendAll(
      Put,
      pairs.map(([key, n]) => ({ key, n })),
      { timeoutMs: 600_000 },
    );
  };
  await settle(put(Array.from({ length: keys }, (_, key) => [key, key])));
  async function expectSorted(sign, query = {}) {
    const expected = plainSelect([...model.values()], ({ n }) => sign * n, query);
    expect(await settle(allPages(client, 'held', { by: 'n', ...query }))).toEqual(expected);
  }
  const notes = async () => (await settle(client.status())).notes.filter((note) => note.startsWith('index'));
  return { cluster, client, settle, seen, appOn, put, expectSorted, notes, lines };
}

/** Overwrites or clears every third key. */
const changes = Array.from({ length: keys / 3 }, (_, at) => [3 * at, at % 2 === 0 ? 1000 - at : undefined]);

test('a query waits for a slow build, which status notes, and which misses none of the writes beside it', async () => {
  const { cluster, client, settle, appOn, put, expectSorted, notes } = await begin();
  for (const { host, clock } of cluster.machines) host.app = appOn(clock, { sign: -1, callMs: 30 });
  expect(await notes()).toEqual([expect.stringMatching(/"n" of unit "held" is being built, with \d+ slots to go/)]);
  const hurried = client.count('held', { by: 'n', timeoutMs: 1500 });
  await expect(settle(hurried)).rejects.toThrow(/no answer in 1500 ms: .* is being built/);
  await settle(put(changes.slice(0, 1)));
  expect(await notes(), 'an event waits for no build').toEqual([expect.stringContaining('is being built')]);
  for (let at = 0; at < changes.length; at += 10) await settle(put(changes.slice(at, at + 10)));
  await expectSorted(-1);
  expect(await notes()).toEqual([]);
});

test('indexes that are built ahead of a switch follow writes, are not served before it, and are ready at it', async () => {
  const { cluster, settle, seen, appOn, put, expectSorted } = await begin();
  const apps = cluster.machines.map(({ clock }) => appOn(clock, { sign: -1, callMs: 5 }));
  const preparing = Promise.all(cluster.machines.map(({ host }, at) => host.prepare(apps[at], 10_000)));
  for (let at = 0; at < changes.length; at += 10) await settle(put(changes.slice(at, at + 10)));
  await settle(preparing);
  await settle(put([[1, 5000]]));
  await expectSorted(1);
  seen.calls = 0;
  for (const [at, { host }] of cluster.machines.entries()) host.app = apps[at];
  await expectSorted(-1);
  expect(seen.calls).toBe(0);
});

test('those of a deploy that never comes are dropped', async () => {
  const { cluster, settle, seen, appOn, put } = await begin();
  await settle(Promise.all(cluster.machines.map(({ host, clock }) => host.prepare(appOn(clock), 1000))));
  await cluster.scheduler.run(62_000);
  seen.calls = 0;
  await settle(put([[1, 5000]]));
  expect(seen.calls).toBe(1);
});

test('nodes that restart with the same source and another closure serve only its values', async () => {
  const { cluster, seen, expectSorted } = await begin();
  seen.sign = -1;
  for (const machine of cluster.machines) machine.kill();
  for (const machine of cluster.machines) machine.start();
  await expectSorted(-1);
});

test('an index that does not fit in memory is noted and stays right, and its top reads few slots', async () => {
  const { client, settle, seen, put, expectSorted, notes } = await begin({ indexBytes: 1500 });
  await settle(put(changes));
  expect(await notes()).toEqual([expect.stringMatching(/does not fit in memory.*--state-memory-mb/)]);
  await expectSorted(1, { limit: 70 });
  await expectSorted(1, { order: 'desc', gt: 100, lte: 950, limit: 70 });
  expect(await settle(client.count('held', { by: 'n', gt: keys }))).toBe(changes.length / 2);
  seen.calls = 0;
  const { rows } = await settle(client.select('held', { by: 'n', order: 'desc', limit: 1 }));
  expect(rows).toEqual([{ key: '0', state: { n: 1000 } }]);
  expect(seen.calls).toBeLessThan(keys / 2);
});

test('so is one that has no room for even one slot, until its keys are gone', async () => {
  const { client, settle, put, expectSorted, notes, lines } = await begin({ indexBytes: 200 });
  await expectSorted(1, { limit: keys });
  expect(await notes()).toEqual([expect.stringMatching(/does not fit in memory, so queries read up to 16 slots/)]);
  expect(lines.filter((line) => /indexes have outgrown .* unit "held" .*--state-memory-mb/.test(line))).toHaveLength(3);
  for (const { indexBytes } of (await settle(client.status())).nodes) expect(indexBytes).toBeLessThanOrEqual(200);
  await settle(put(Array.from({ length: keys }, (_, key) => [key, undefined])));
  expect(await settle(client.count('held', { by: 'n' }))).toBe(0);
  expect(await notes()).toEqual([]);
});
