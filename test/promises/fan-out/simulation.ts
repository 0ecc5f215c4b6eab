import { deepStrictEqual, ok } from 'node:assert';
import { seededRandom } from '../../../src/base/random.ts';
import { Cursor } from '../../../src/client/cursor.ts';
import { FanOut } from '../../../src/gateway/fan-out/fan-out.ts';
import { fanOutLimits } from '../../../src/gateway/fan-out/limits.ts';
import type { Publication } from '../../../src/index.ts';
import { partitionOf } from '../../../src/wire/partitions.ts';
import { SimulatedClock } from '../../simulator/clock.ts';
import { SimulatedCluster } from '../../simulator/cluster.ts';
import { shrunkLimits } from '../../simulator/pressure.ts';
import { Faults } from '../faults.ts';
import { stageOf } from '../stage.ts';
import { collect } from '../workload.ts';
import { appOn, drawMoves, neighbours, Play, Played, play, type Room } from './app.ts';
import { ordered, Reader, Watcher } from './listeners.ts';

const faultKinds = [
  'kill',
  'power cut',
  'restart',
  'pause',
  'partition',
  'reset links',
  'lossy network',
  'join',
  'capacity',
];
const keys = ['a', 'b', 'c', ...neighbours(3)];

const byKey = (items: readonly Publication<unknown>[]): unknown[][] =>
  keys.map((key) => items.filter((item) => item.key === key).map(({ value }) => value));

/** Listeners come, stall and go at two gateways, amid faults and a deploy. A plain client says what they were due. */
export async function simulateFanOut(seed: number): Promise<{ items: number; differences: number }> {
  const draw = seededRandom(~seed);
  const pick = <Item>(...items: Item[]): Item => items[Math.floor(draw() * items.length)]!;
  const cluster = new SimulatedCluster(seed, { app: appOn, settings: { slots: 4 } });
  const { scheduler } = cluster;
  cluster.limits = { ...(seed % 2 === 0 && shrunkLimits(draw)), changeLogSize: pick(400, 1500, 1e6) };
  await cluster.found(3);
  const client = await cluster.connect();
  const { patient, sleep, deploy } = stageOf(cluster, client);
  const gateway = async (): Promise<FanOut> => {
    const tiny = { siftedKeys: pick(0, 2, 64), keptBytes: pick(0, 3000, 1e6), keptMs: pick(5, 1000), progressMs: 800 };
    const limits = { ...fanOutLimits, ...tiny, watchMs: pick(1500, 30_000), reachMs: patient.timeoutMs };
    return new FanOut(await cluster.connect(), new SimulatedClock(scheduler), limits);
  };
  const fanOuts = [await gateway(), await gateway()];

  const rooms = new Map(keys.map((key) => [key, { plays: 0, seats: new Map(), log: [] } as Room]));
  const history = new Map(keys.map((key) => [key, [undefined as unknown]]));
  const sentNow = (): number[] => keys.map((key) => rooms.get(key)!.plays);
  const calls: Promise<unknown>[] = [];
  let settled = sentNow();
  const readers: { reader: Reader; settled: number[]; sent?: number[] }[] = [];
  const watchers: { watcher: Watcher; settled: number }[] = [];
  const listeners = () => [...readers.map(({ reader }) => reader), ...watchers.map(({ watcher }) => watcher)];

  function send(): void {
    const [key, moves] = [pick(...keys), drawMoves(draw)];
    play(rooms.get(key)!, moves);
    history.get(key)!.push(ordered(structuredClone(rooms.get(key))));
    calls.push(client.send(Play, { key, moves }, patient));
  }

  function subscribe(): void {
    const other = pick(...readers)?.reader;
    const cursor = other && pick(...other.items)?.cursor;
    const from = pick('now', 'now', 'start', cursor ?? 'start');
    const key = from === cursor ? other!.options.key : pick(undefined, pick(...keys));
    const onStart = (): void => void Object.assign(entry, { sent: sentNow() });
    const entry = { reader: new Reader(pick(...fanOuts), { key, from, follow: draw() > 0.15, onStart }), settled };
    readers.push(entry);
  }

  function watch(): void {
    const key = pick(...keys.slice(0, 3));
    watchers.push({ watcher: new Watcher(pick(...fanOuts), key), settled: settled[keys.indexOf(key)]! });
  }

  const faults = new Faults(cluster, client);
  const deployAt = Math.floor(draw() * 150);
  for (let step = 0; step < 150; step++) {
    for (let count = pick(0, 1, 1, 4); count > 0; count--) send();
    if (draw() < 0.15) subscribe();
    if (draw() < 0.08) watch();
    if (draw() < 0.03) pick(...listeners())?.stop();
    for (const listener of listeners()) if (draw() < 0.1) listener.makeRoom(pick(0, 1, 3, 1e6, 1e6));
    if (step % 10 === 0) {
      const sent = sentNow();
      calls.push(client.settled(patient).then(() => (settled = sent)));
    }
    if (step % 50 === 30 && seed % 4 > 0) faults.strike(faultKinds);
    if (step === deployAt) calls.push(deploy(2));
    await scheduler.settle(sleep(pick(0, 1, 3, 10, 60)));
  }
  await faults.end();
  await cluster.healthy();
  await scheduler.settle(Promise.all([...calls, client.settled(patient)]), patient.timeoutMs);
  for (const listener of listeners()) listener.makeRoom(1e6);
  // For a read that was waiting where its slot no longer is.
  await scheduler.run(2500);

  const after = async (from: string, key: string | undefined): Promise<unknown[][]> =>
    byKey(await scheduler.settle(collect(client.subscribe(Played, { from, key, follow: false }))));
  const all = await scheduler.settle(collect(client.subscribe(Played, { from: 'start', follow: false })));
  const places = keys.map((key) =>
    all
      .filter((item) => item.key === key)
      .map(({ cursor }) => Cursor.parse(Played.name, cursor).place(partitionOf(key))),
  );
  /** The lengths of what `after` gives, quickly enough to ask for every cursor. */
  const countsAfter = (text: string, only: string | undefined): number[] => {
    const cursor = Cursor.parse(Played.name, text);
    return keys.map((key, at) => {
      const { chunk, index } = cursor.place(partitionOf(key));
      return (only ?? key) === key ? places[at]!.filter((it) => (it.chunk - chunk || it.index - index) > 0).length : 0;
    });
  };
  for (const { reader, settled, sent } of readers) {
    const { items, cursors, ending, options } = reader;
    const { key, from, follow } = options;
    deepStrictEqual(reader.faults, []);
    ok(ending === 'stopped' || ending === (follow ? undefined : 'complete'), `a subscription's end is ${ending}`);
    if (!sent) continue;
    const due = await after(from === 'now' ? cursors[0]![0] : from!, key);
    const got = byKey(items);
    for (const [at, values] of due.entries()) {
      if ((key ?? keys[at]) !== keys[at]) continue;
      const [first, count] = [(values[0] as number | undefined) ?? sentNow()[at]! + 1, got[at]!.length];
      deepStrictEqual(got[at], ending ? values.slice(0, count) : values, 'there is no gap and no repeat');
      if (from === 'now') ok(first > settled[at]! && first <= sent[at]! + 1, 'now is between the call and onStart');
      if (ending === 'complete') ok(first + count > settled[at]!, 'it ends only after what had been published');
    }
    const left = due.map(({ length }) => length);
    for (const [at, item] of [...items, undefined].entries()) {
      for (const [cursor, count] of cursors) if (count === at) deepStrictEqual(countsAfter(cursor, key), left);
      if (!item) break;
      left[keys.indexOf(item.key)]!--;
      deepStrictEqual(countsAfter(item.cursor, key), left, "an item's cursor resumes just after it");
    }
  }
  for (const { watcher, settled } of watchers) {
    const { key, states, ending } = watcher;
    deepStrictEqual([watcher.faults, ending ?? 'stopped'], [[], 'stopped']);
    let least = settled;
    for (const state of states as (Room & { added?: unknown })[]) {
      const { added: _, ...known } = state ?? {};
      const plays = state?.plays ?? 0;
      ok(plays >= least, 'a watcher never goes back, nor starts before what was settled');
      deepStrictEqual(ordered(state && known), history.get(key)![plays], 'a watcher gets only states that the key had');
      least = plays;
    }
    if (!ending) deepStrictEqual(ordered(states.at(-1)), ordered(await scheduler.settle(client.get('room', key))));
  }
  return {
    items: readers.flatMap(({ reader }) => reader.items).length,
    differences: watchers.flatMap(({ watcher }) => watcher.items).filter((change) => 'fields' in change).length,
  };
}
