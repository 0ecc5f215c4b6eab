import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Deduplicator } from '../../src/engine/inbound/deduplicator.ts';
import { Backup } from '../../src/replication/backup.ts';
import { Journal } from '../../src/replication/journal.ts';
import { Connection } from '../../src/wire/connection.ts';
import { type SimulationOptions, simulate } from './simulation.ts';

const seeds = (count: number, first = 1) => Array.from({ length: count }, (_, at) => first + at);

test('nothing is lost, doubled or reordered under any mix of faults, and work goes on after healing', async () => {
  const kinds = new Set();
  for (const seed of seeds(80)) for (const kind of (await simulate(seed)).faults) kinds.add(kind);
  expect(kinds.size).toBeGreaterThanOrEqual(19);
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
  for (const seed of seeds(8, 1000)) expect((await simulate(seed, { faults })).calls).toBeGreaterThan(5);
});

describe('the simulator finds a planted fault:', () => {
  // With its data spoiled a node may also break down in a task of its own, which is not the runner's business here.
  let runnersListeners = [];
  beforeEach(() => {
    runnersListeners = process.listeners('unhandledRejection');
    process.removeAllListeners('unhandledRejection').on('unhandledRejection', () => {});
  });
  afterEach(async () => {
    vi.restoreAllMocks();
    await new Promise(setImmediate);
    process.removeAllListeners('unhandledRejection');
    for (const listener of runnersListeners) process.on('unhandledRejection', listener);
  });

  async function firstFailure(options: SimulationOptions) {
    for (const seed of seeds(200)) {
      const error = await simulate(seed, options).then(
        () => undefined,
        (thrown) => thrown,
      );
      if (error) return error.message;
    }
    return 'no seed failed';
  }

  test('a skipped sync', async () => {
    const prepare = ({ machines }) => {
      for (const { disk } of machines) disk.skipsSyncs = true;
    };
    expect(await firstFailure({ faults: ['power cut for all'], prepare })).toMatch(/^seed \d+ failed/);
  });

  test('a skipped duplicate check', async () => {
    vi.spyOn(Deduplicator.prototype, 'check').mockReturnValue(undefined);
    expect(await firstFailure({ faults: ['reset links'] })).toMatch(
      /twice|2 times|money|out of order|topic differs|basket/,
    );
  });

  test('a skipped epoch check, which lets a replaced owner write to its backups', async () => {
    // A backup fences a replaced owner by closing its connection. Here it forgets to.
    const { update } = Backup.prototype;
    vi.spyOn(Backup.prototype, 'update').mockImplementation(function (this: Backup, topology) {
      const close = vi.spyOn(Connection.prototype, 'close').mockImplementation(() => {});
      update.call(this, topology);
      close.mockRestore();
    });
    expect(await firstFailure({ faults: ['isolation', 'one-way partition'] })).toMatch(/^seed \d+ failed/);
  });

  test('a lease that never ends', async () => {
    const { lease } = Journal.prototype;
    vi.spyOn(Journal.prototype, 'lease').mockImplementation(function (this: Journal) {
      lease.call(this, Number.POSITIVE_INFINITY);
    });
    expect(await firstFailure({ faults: ['pause'] })).toMatch(/is served by \w+ and \w+/);
  });
});
