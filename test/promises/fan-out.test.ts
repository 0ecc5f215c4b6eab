import { expect, test, vi } from 'vitest';
import { underStoredNames } from '../../src/app/renames.ts';
import { encode } from '../../src/base/codec.ts';
import type { Clock } from '../../src/base/world.ts';
import { followingOf } from '../../src/client/following.ts';
import { FanOut } from '../../src/gateway/fan-out/fan-out.ts';
import { fanOutLimits } from '../../src/gateway/fan-out/limits.ts';
import { defineApp, topic, unit } from '../../src/index.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { type ClusterOptions, SimulatedCluster } from '../simulator/cluster.ts';
import { appOn, Fill, type Move, neighbours, Play, type Room } from './fan-out/app.ts';
import { ordered, Reader, Watcher } from './fan-out/listeners.ts';
import { simulateFanOut } from './fan-out/simulation.ts';
import { replay } from './snapshots.ts';
import { stageOf } from './stage.ts';
import { collect } from './workload.ts';

const seeds = Number(process.env.FAN_OUT_SEEDS ?? 6);

test.for(Array.from({ length: seeds }, (_, at) => at + 1))(
  'amid faults, slow and quick listeners get what a client of their own would (seed %i)',
  async (seed) => {
    const { items, differences } = await simulateFanOut(seed);
    expect(items).toBeGreaterThan(100);
    expect(differences).toBeGreaterThan(0);
  },
);

let seed = 0;

async function found({
  app = appOn,
  nodes = 1,
  settings = {},
  limits = {},
}: Partial<ClusterOptions> & { nodes?: number; limits?: object } = {}) {
  const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 4, ...settings } }, ++seed);
  const { scheduler } = cluster;
  const [client, gateway] = [await cluster.connect(), await cluster.connect()];
  const fanOut = new FanOut(gateway, new SimulatedClock(scheduler), { ...fanOutLimits, ...limits });
  const run = <Result>(promise: Promise<Result>) => scheduler.settle(promise);
  const rest = (forMs = 50) => scheduler.run(forMs);
  async function publish(keys: readonly string[], moves: Move[] = []) {
    await run(Promise.all(keys.map((key) => client.send(Play, { key, moves }))).then(() => client.settled()));
    await rest();
  }
  const spies = { extent: vi.spyOn(gateway[followingOf], 'extent'), read: vi.spyOn(gateway[followingOf], 'read') };
  return { cluster, client, gateway, fanOut, run, rest, publish, ...spies };
}

const many = <Item>(count: number, make: (at: number) => Item): Item[] =>
  Array.from({ length: count }, (_, at) => make(at));

test('listeners share their reads and their items, also one that has fallen behind and caught up', async () => {
  const { fanOut, rest, publish, extent, read } = await found();
  const readers = many(200, (at) => new Reader(fanOut, { key: at % 2 ? 'a' : undefined }));
  await rest();
  expect(extent).toHaveBeenCalledOnce();
  read.mockClear();
  await publish(['a']);
  expect(read).toHaveBeenCalledOnce();

  readers[0]!.makeRoom(0);
  await publish(['a', 'b', 'c']);
  await rest(2 * fanOutLimits.keptMs);
  readers[0]!.makeRoom(100);
  await rest();
  await publish(['a']);
  expect(readers[0]!.items).toHaveLength(5);
  expect(new Set(readers.map(({ items }) => items.at(-1))).size).toBe(1);
});

test('a storm of listeners with cursors of their own catches up in a few reads', async () => {
  const { fanOut, rest, publish, read } = await found();
  const keys = neighbours(100);
  const first = new Reader(fanOut);
  await rest();
  for (let at = 0; at < 20; at++) await publish(keys.slice(5 * at, 5 * at + 5));
  await publish(keys);
  read.mockClear();
  const again = first.items.slice(0, 100).map(({ key, cursor }) => new Reader(fanOut, { key, from: cursor }));
  await rest();
  expect(again.map(({ values }) => values)).toEqual(many(100, () => [2]));
  expect(read.mock.calls.length).toBeLessThan(5);
});

test('a listener that takes one item at a time does not have its page read again for each', async () => {
  const { fanOut, rest, publish, read } = await found();
  await publish(many(40, () => 'a'));
  const reader = new Reader(fanOut, { key: 'a', from: 'start', follow: false });
  reader.makeRoom(0);
  for (let at = 0; at < 40; at++) await rest(5).then(() => reader.makeRoom(1));
  await rest();
  expect([reader.values, reader.ending]).toEqual([many(40, (at) => at + 1), 'complete']);
  expect(read).toHaveBeenCalledOnce();
});

test("a quiet key's listener gets cursors that outlast the retention, and a paused one is told what it lost", async () => {
  const app = (clock: Clock) => appOn(clock, 1, { retainMs: 2000 });
  const { fanOut, rest, publish } = await found({ app, limits: { progressMs: 500 } });
  const [key, busy] = neighbours(2) as [string, string];
  const [quiet, paused, steady] = [{ key }, { key: busy }, { key: busy }].map((it) => new Reader(fanOut, it));
  paused!.makeRoom(0);
  await rest();
  for (let at = 0; at < 5; at++) await publish([busy]).then(() => rest(1000));
  const [old, fresh] = [quiet!.cursors[0]![0], quiet!.cursors.at(-1)![0]];
  const again = [{ from: old }, { from: old, skipExpired: true }, { from: fresh }].map(
    (it) => new Reader(fanOut, { key, ...it }),
  );
  paused!.makeRoom(9);
  await publish([key]);
  expect(again.map(({ ending, values }) => ending ?? values)).toMatchObject([{ code: 'CURSOR_EXPIRED' }, [1], [1]]);
  expect([paused!.ending, steady!.ending]).toMatchObject([{ code: 'CURSOR_EXPIRED' }, undefined]);
  expect(steady!.cursors).toHaveLength(1);
});

test('bad input and a listener that throws end only that listener', async () => {
  const { fanOut, rest, publish } = await found();
  const [good, throwing] = [new Reader(fanOut), new Reader(fanOut)];
  throwing.onItem = () => expect.unreachable('it broke');
  const bad = [
    new Reader(fanOut, { from: 'soon' }),
    new Reader(fanOut, {}, 'none'),
    new Watcher(fanOut, 'a', 'none'),
    new Watcher(fanOut, null as never),
  ];
  await rest();
  await publish(['a', 'a']);
  const codes = ['BAD_INPUT', 'UNKNOWN_TOPIC', 'UNKNOWN_UNIT', 'INVALID_EVENT', 'INTERNAL'];
  expect([...bad, throwing].map(({ ending }) => ending)).toMatchObject(codes.map((code) => ({ code })));
  expect(good.values).toEqual([1, 2]);
});

test.for([
  ['the cluster is out of reach', 'TIMEOUT'],
  ['the client closes', 'CLOSED'],
  ['the fan-out closes', 'CLOSED'],
])('listeners end with an error when %s', async ([cause, code]) => {
  const { cluster, gateway, fanOut, run, rest } = await found({ limits: { reachMs: 3000, watchMs: 1000 } });
  const listeners = [new Reader(fanOut), new Reader(fanOut, { key: 'a' }), new Watcher(fanOut, 'a')];
  await rest();
  if (cause === 'the client closes') await run(gateway.close());
  else if (cause === 'the fan-out closes') fanOut.close();
  else cluster.machine('n1').kill();
  listeners.push(new Reader(fanOut, { follow: false }));
  await rest(6000);
  expect(listeners.map(({ ending }) => ending)).toMatchObject(many(4, () => ({ code })));
});

test('when the last listener has gone, nothing more is read', async () => {
  const { fanOut, rest, read } = await found();
  const readers = [new Reader(fanOut), new Reader(fanOut, { key: 'a', from: 'start' })];
  await rest();
  for (const reader of readers) reader.stop();
  read.mockClear();
  await rest(5000);
  expect(read).not.toHaveBeenCalled();
});

test('listeners go on through a restore, and cursors of the source meet the shared read', async () => {
  const source = await found();
  const before = new Reader(source.fanOut, { from: 'start' });
  await source.publish(['a', 'b']);
  const snapshot = await source.run(collect(source.client.admin.snapshot()));
  await source.publish(['a', 'a', 'b']);

  const { client, fanOut, run, rest, publish } = await found();
  const [waiting, watcher] = [new Reader(fanOut, { key: 'a' }), new Watcher(fanOut, 'a')];
  await rest();
  await run(client.admin.restore(replay(snapshot)));
  const from = before.items.at(-1)!.cursor;
  const past = [new Reader(fanOut, { from }), new Reader(fanOut, { from, key: 'a' })];
  await rest(2500);
  expect([waiting.values, watcher.states.at(-1)]).toMatchObject([[1], { plays: 1 }]);
  for (const key of 'aab') await publish([key]);
  const late = new Reader(fanOut, { from: past[0]!.items[0]!.cursor });
  await rest();
  expect([waiting, ...past].map(({ values }) => values)).toEqual([
    [1, 2, 3],
    [2, 3, 2],
    [2, 3],
  ]);
  expect(late.values.sort()).toEqual([2, 3]);
});

test('when slots restart empty, listeners in step and behind go on with what is new', async () => {
  const { cluster, fanOut, rest, publish } = await found({ settings: { durability: 'memory', copies: 1 }, nodes: 3 });
  const readers = [new Reader(fanOut), new Reader(fanOut)];
  const keys = ['a', 'b', 'c', 'd', 'e', 'f'];
  await rest();
  for (const id of ['n1', 'n2']) {
    await publish([...keys, ...keys]);
    readers[1]!.makeRoom(0);
    cluster.machine(id).kill();
    cluster.machine(id).start();
    await rest(100);
    await cluster.healthy();
    await publish(keys);
    await rest(2500);
    readers[1]!.makeRoom(100);
    await rest();
  }
  expect(readers.map(({ items, ending }) => ending ?? items.length)).toEqual([36, 36]);
});

test('what is erased reaches no listener who starts later, and a watcher sees it go', async () => {
  const { client, fanOut, run, rest, publish } = await found();
  const [erased, kept] = neighbours(2) as [string, string];
  const [stalled, watcher] = [new Reader(fanOut), new Watcher(fanOut, erased)];
  stalled.makeRoom(0);
  await rest();
  await publish([erased, kept, erased]);
  await run(client.admin.erase(erased));
  const late = new Reader(fanOut, { from: 'start' });
  await publish([kept]);
  expect(late.items.map(({ key }) => key)).toEqual([kept, kept]);
  expect(watcher.states.at(-1)).toBeUndefined();
});

test('listeners to a renamed topic share one read under both names', async () => {
  const app = (_: Clock, version: number) => {
    const told = version === 1 ? topic<number>('played') : topic<number>('told', { formerly: 'played' });
    const room = unit('room').on(Play, (_, ctx) => ctx.publish(told, version));
    return underStoredNames(
      defineApp({ units: [room], topics: [told] }),
      version > 1 ? [['topic', 'told', 'played']] : [],
    );
  };
  const { cluster, client, fanOut, run, rest, publish } = await found({ app });
  const old = new Reader(fanOut);
  await rest();
  await publish(['a']);
  await run(stageOf(cluster, client).deploy(2));
  await rest(200);
  const renamed = new Reader(fanOut, { from: old.cursors[0]![0] }, 'told');
  await rest();
  await publish(['a']);
  expect([old.values, renamed.values]).toEqual([
    [1, 2],
    [1, 2],
  ]);
  expect(renamed.items[1]).toBe(old.items[1]);
});

test('a change in a large collection is as small as in a small one, and is one object for all who are in step', async () => {
  const { client, fanOut, run, rest, publish } = await found();
  await run(client.send(Fill, { key: 'a', count: 500 }));
  const [one, other, slow] = many(3, () => new Watcher(fanOut, 'a')) as [Watcher, Watcher, Watcher];
  slow.makeRoom(1);
  await rest();
  for (const at of [1, 2])
    await publish(
      ['a'],
      [
        ['set', at, 1],
        ['push', 1, 1],
        ['shift', 0, 0],
      ],
    );
  slow.makeRoom(9);
  await rest();
  expect(one.items.map((change) => encode(change).length < 200)).toEqual([false, true, true]);
  expect(other.items[2]).toBe(one.items[2]);
  expect(slow.items.map((change) => 'state' in change)).toEqual([true, true]);
  const state = ordered(await run(client.get('room', 'a')));
  expect([ordered(one.states.at(-1)), ordered(slow.states.at(-1))]).toEqual([state, state]);
});

test('a watcher follows a repair, and sees its key go idle long before its wait ends', async () => {
  const { client, fanOut, run, rest, publish } = await found({ app: (clock) => appOn(clock, 1, { idleMs: 1000 }) });
  const watcher = new Watcher(fanOut, 'a');
  await publish(['a'], [['set', 1, 1]]);
  await run(client.admin.set('room', 'a', { plays: 7, seats: new Map([['x', { value: 1 }]]), log: [1] }));
  await rest();
  expect(ordered(watcher.states.at(-1))).toEqual(ordered(await run(client.get('room', 'a'))));
  await rest(2500);
  expect(watcher.states.map((state) => (state as Room | undefined)?.plays).slice(-3)).toEqual([1, 7, undefined]);
});

test("a client's watch is not misled by a caller who changes the states that it is given", async () => {
  const { client, run, publish } = await found();
  await publish(
    ['a'],
    [
      ['set', 1, 1],
      ['push', 1, 2],
    ],
  );
  const states = client.watch<{ seats: Map<string, { value: number }>; log: number[] }>('room', 'a');
  const { value: first } = await run(states.next());
  first.log.reverse();
  first.seats.get('seat/1').value = 9;
  await publish(['a'], [['push', 3, 4]]);
  expect((await run(states.next())).value).toEqual(await run(client.get('room', 'a')));
});
