import { beforeEach, describe, expect, test, vi } from 'vitest';
import { Fences } from '../../src/engine/erase/fences.ts';
import { Feed } from '../../src/engine/event-time/feed.ts';
import { LocalTime } from '../../src/engine/event-time/local-time.ts';
import { Reach } from '../../src/engine/event-time/reach.ts';
import { Deduplicator } from '../../src/engine/inbound/deduplicator.ts';
import { Indexes } from '../../src/engine/indexes/indexes.ts';
import { UnitIndexes } from '../../src/engine/indexes/unit-indexes.ts';
import { SessionTurn } from '../../src/engine/sessions/session-turn.ts';
import { Backup } from '../../src/replication/backup.ts';
import { Journal } from '../../src/replication/journal.ts';
import { Log } from '../../src/storage/log/log.ts';
import { LoggedStorage } from '../../src/storage/logged-storage.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Faults } from './faults.ts';
import { type SimulationOptions, simulate } from './simulation.ts';

const seeds = (count: number, first = 1) => Array.from({ length: count }, (_, at) => first + at);
const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join('|'));

test('nothing is lost, doubled or reordered under any mix of faults, and work goes on after healing', async () => {
  const kinds = new Set();
  let closedEarly = 0;
  for (const seed of seeds(80)) {
    const result = await simulate(seed);
    for (const kind of result.faults) kinds.add(kind);
    closedEarly += result.closedEarly;
  }
  expect(closedEarly, 'windows close while their feeds run').toBeGreaterThan(1000);
  expect([...kinds].sort()).toEqual(Object.keys(new Faults(undefined, undefined).kinds).sort());
});

test('a seed replays exactly', async () => {
  expect(await simulate(7)).toEqual(await simulate(7));
});

test.each([
  ['members change during a partition, with kills and pauses', ['partition', 'join', 'leave', 'kill', 'pause']],
  ['events arrive while their slots change owner', ['join', 'leave', 'capacity']],
  ['a node dies while slots are on their way to or from it', ['join', 'capacity', 'kill', 'power cut']],
  ['every machine loses power at once', ['power cut for all']],
])('the promises hold when %s', async (_, faults) => {
  for (const seed of seeds(8, 1000)) expect((await simulate(seed, { faults, feeds: false })).calls).toBeGreaterThan(5);
});

describe('the simulator finds a planted fault:', () => {
  // With its data spoiled a node may also break down in a task of its own, which is not the runner's business here.
  beforeEach(() => {
    const runners = ['unhandledRejection', 'uncaughtException'].map((name) => [name, process.listeners(name)] as const);
    for (const [name] of runners) process.removeAllListeners(name).on(name, () => {});
    return async () => {
      vi.restoreAllMocks();
      await new Promise(setImmediate);
      for (const [name, listeners] of runners) {
        process.removeAllListeners(name);
        for (const listener of listeners) process.on(name, listener);
      }
    };
  });

  /** What the checks say of acknowledged data that is gone, or is there twice. */
  const lostOrRepeated = anyOf(
    /was acknowledged and is lost|read entries that were lost|was told \d+ and stands at \d+/,
    /was applied twice|took effect \d+ times|money was made or lost|a payment was lost or made twice/,
    /the basket of \w+ before mark \d+: found|do not hold each beat once/,
  );
  const twoOwners = /slot \d+ is served by \w+ and \w+/;

  /**
   * Passes over seeds that fail in another way, such as a cluster that never heals: a mistake in the test would do that
   * too. `first` is only a short cut, to a seed that has broken the promise.
   */
  async function expectBroken(promise: RegExp, options: SimulationOptions, first = 1) {
    const others = new Set<string>();
    for (const seed of seeds(100, first)) {
      const failure = await simulate(seed, { feeds: false, ...options }).then(
        () => 'no failure',
        ({ cause }) => String(cause),
      );
      if (promise.test(failure)) return;
      others.add(failure.split('\n')[0]);
    }
    expect.fail(`no seed failed with ${promise}, only with:\n${[...others].join('\n')}`);
  }

  test('a skipped sync', async () => {
    // Nothing waits for the disks, and they are slow enough for a power cut to find them behind.
    vi.spyOn(LoggedStorage.prototype, 'sync').mockImplementation((done) => done());
    const prepare = ({ machines }) => {
      for (const { disk } of machines) disk.syncMs = 100;
    };
    await expectBroken(lostOrRepeated, { faults: ['power cut for all'], prepare }, 8);
  });

  test('a skipped duplicate check', async () => {
    vi.spyOn(Deduplicator.prototype, 'check').mockReturnValue(undefined);
    await expectBroken(lostOrRepeated, { faults: ['reset links'] });
  });

  test('a session that forgets which of its calls it has taken', async () => {
    const { handle } = SessionTurn.prototype;
    let shift = 0;
    vi.spyOn(SessionTurn.prototype, 'handle').mockImplementation(function (this: SessionTurn, message) {
      shift += 100;
      return handle.call(this, 'number' in message ? { ...message, number: shift } : message);
    });
    await expectBroken(/a page's call took effect twice/, { faults: ['reset links'], pages: true });
  });

  test('a skipped epoch check, which lets a replaced owner write to its backups', async () => {
    // A backup fences a replaced owner by closing its connection. Here it forgets to.
    const { update } = Backup.prototype;
    vi.spyOn(Backup.prototype, 'update').mockImplementation(function (this: Backup, topology) {
      const close = vi.spyOn(Connection.prototype, 'close').mockImplementation(() => {});
      update.call(this, topology);
      close.mockRestore();
    });
    // Every cut outlasts a lease, so that what the old owner sent arrives after it was replaced.
    const prepare = ({ network, scheduler }) => {
      const heal = network.heal.bind(network);
      network.heal = () => scheduler.after(2500, heal);
    };
    // The copies then diverge, which shows as acknowledged data that the new owner has lost.
    await expectBroken(anyOf(twoOwners, lostOrRepeated), { faults: ['isolation'], prepare }, 51);
  });

  test.each([
    [
      'a feed that holds nothing',
      () => vi.spyOn(Feed.prototype, 'hold').mockReturnValue({ atMs: Infinity, untilMs: Infinity }),
    ],
    [
      'events between hops that go uncounted',
      () => vi.spyOn(LocalTime.prototype, 'counterOf').mockReturnValue(undefined),
      6,
    ],
    ['a window that does not wait for its feeder', () => vi.spyOn(Reach.prototype, 'feeds').mockReturnValue(false)],
  ])('%s', async (_, plant, first = 1) => {
    plant();
    const faults = ['reset links', 'lossy network', 'two cannot talk'];
    await expectBroken(/an event of a feed failed: .* is late/, { faults, feeds: true }, first);
  });

  test('an index that keeps a cleared key', async () => {
    const { write } = UnitIndexes.prototype;
    vi.spyOn(UnitIndexes.prototype, 'write').mockImplementation(function (this: UnitIndexes, ...args) {
      if (args[2]) write.apply(this, args);
    });
    await expectBroken(/an index differs from a plain sort/, { faults: ['reset links'], indexes: true }, 3);
  });

  test('an index that outlives its code', async () => {
    const { followCode } = Indexes.prototype;
    const followed = new WeakSet();
    vi.spyOn(Indexes.prototype, 'followCode').mockImplementation(function (this: Indexes) {
      if (!followed.has(this)) followCode.call(this);
      followed.add(this);
    });
    await expectBroken(/an index answered with version/, { faults: ['reset links'], indexes: true });
  });

  test.each([
    ['a purge that keeps the log', () => vi.spyOn(Log.prototype, 'release').mockResolvedValue()],
    ['an erasure that lets emitted events in', () => vi.spyOn(Fences.prototype, 'erases').mockReturnValue(false)],
  ])('%s', async (_, plant) => {
    plant();
    await expectBroken(/the erased key \S+ is still in/, { faults: ['reset links'], erasures: true });
  });

  test('a lease that never ends', async () => {
    const { lease } = Journal.prototype;
    vi.spyOn(Journal.prototype, 'lease').mockImplementation(function (this: Journal) {
      lease.call(this, Number.POSITIVE_INFINITY);
    });
    await expectBroken(twoOwners, { faults: ['pause'] });
  });
});
