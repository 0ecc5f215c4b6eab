// A handler runs again only after a crash, for its own next attempt, or when it outlasts a hand-over's deadline.
import { type Client, defineApp, event, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { type Clock, sleep } from '../../src/base/world.ts';
import { all, start } from '../app/rig.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { keepCalling, keysOf, restart } from './rig.ts';

describe('beside other events of its key', () => {
  const Step = event<{ key: string; n: number }>('step', { key: 'key' });

  /** The calls of a handler for events that are sent together, after a first event that ends plainly. */
  async function callsFor(numbers: number[], rest: (n: number) => void | Promise<void>) {
    const calls: number[] = [];
    const steps = unit('steps', { state: () => ({ done: [] as number[] }) }).on(Step, ({ n }, ctx) => {
      if (n === 0) return;
      calls.push(n);
      ctx.state.done.push(n);
      return rest(n);
    });
    const { client, advance, deadLetters } = await start([steps]);
    await client.send(Step, { key: 'k', n: 0 });
    await Promise.all(numbers.map((n) => client.send(Step, { key: 'k', n })));
    await advance(0);
    const failed = (await deadLetters()).map(({ payload }) => payload.n);
    return { failed, calls, ...(await client.get(steps, 'k')) };
  }

  test('a handler runs once, though a later event throws', async () => {
    const seen = await callsFor([1, 2, 3, 4, 5], (n) => {
      if (n === 4) throw new Error('no');
    });
    expect(seen).toEqual({ calls: [1, 2, 3, 4, 5], done: [1, 2, 3, 5], failed: [4] });
  });

  test('a handler that only sometimes returns a promise runs once', async () => {
    const seen = await callsFor([1, 2, 3, 4], (n) => (n === 3 ? new Promise(setImmediate) : undefined));
    expect(seen).toEqual({ calls: [1, 2, 3, 4], done: [1, 2, 3, 4], failed: [] });
  });
});

const Charge = event<{ key: string; op: string }>('charge', { key: 'key' }).returns<string>();
const Book = event<{ op: string }>('book', { key: 'op' }).returns<string>();
const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();

interface Run {
  readonly op: string;
  /** Stands for the process. */
  readonly clock: Clock;
  abortedMs?: number;
}

/** A cluster whose `Charge` waits for the outside, changes its state and emits. `Add` is a plain handler of that unit. */
async function charging(nodes: number, outside: (clock: Clock, earlierRuns: number) => Promise<void>) {
  const runs: Run[] = [];
  const ledger = unit('ledger', { state: () => ({ n: 0 }) }).on(Book, ({ op }, ctx) => {
    ctx.state.n++;
    ctx.reply(op);
  });
  const accountsOn = (clock: Clock) =>
    unit('accounts', { state: () => ({ n: 0, ops: [] as string[] }), timeoutMs: 600_000 })
      .on(Add, (_, ctx) => ctx.reply(++ctx.state.n))
      .on(Charge, async ({ op }, ctx) => {
        const earlierRuns = runs.filter((run) => run.op === op).length;
        const run: Run = { op, clock };
        runs.push(run);
        ctx.signal.addEventListener('abort', () => {
          run.abortedMs = cluster.scheduler.nowMs;
        });
        ctx.state.ops.push(op);
        ctx.emit(Book, { op });
        await outside(clock, earlierRuns);
      });
  const app = (clock: Clock) => defineApp({ units: [accountsOn(clock), ledger] });
  const cluster = await SimulatedCluster.of(nodes, { app, settings: { slots: 8 } });
  const client = await cluster.connect();
  const ops: string[] = [];

  function charge(key: string): Promise<string> {
    const op = `${key}/${ops.length}`;
    ops.push(op);
    return client.request(Charge, { key, op }, { timeoutMs: 600_000 });
  }

  async function expectEffectsOnce(): Promise<void> {
    const { scheduler } = cluster;
    const charged = await scheduler.settle(all(client.scan('accounts')));
    const booked = await scheduler.settle(all(client.scan(ledger)));
    expect(await scheduler.settle(all(client.deadLetters())), 'the dead letters').toEqual([]);
    expect(charged.flatMap(({ state }) => state.ops).sort(), 'the changes of state').toEqual(ops.toSorted());
    expect(booked.flatMap(({ key, state }) => Array(state.n).fill(key)).sort(), 'the emits').toEqual(ops.toSorted());
  }

  const ranAgain = (): string[] => ops.filter((op) => runs.filter((run) => run.op === op).length > 1);
  return { cluster, client, scheduler: cluster.scheduler, runs, charge, ranAgain, expectEffectsOnce };
}

/** Two handlers in a row, and a margin. A move that waits for a lull in a steady stream never meets it. */
const moveMaxMs = 10_000;

const slotsOf = ({ latest }: SimulatedCluster, id: string): number => latest!.owners.filter((it) => it === id).length;

function moved(cluster: SimulatedCluster, holds: () => boolean): Promise<number> {
  return cluster.scheduler.until(() => holds() && cluster.isHealthy, moveMaxMs, 'the move ends');
}

const changes: { name: string; nodes: number; make(cluster: SimulatedCluster, client: Client): Promise<unknown> }[] = [
  { name: 'SIGTERM', nodes: 3, make: (cluster) => cluster.scheduler.settle(cluster.machine('n2').stop(), moveMaxMs) },
  { name: 'SIGTERM of a lone node', nodes: 1, make: (cluster) => restart(cluster, 'n1') },
  {
    name: 'a leave',
    nodes: 3,
    async make(cluster, client) {
      await cluster.scheduler.settle(client.admin.command({ kind: 'leave', node: 'n2' }));
      await moved(cluster, () => cluster.machine('n2').isRemoved);
    },
  },
  {
    name: 'a join',
    nodes: 3,
    async make(cluster) {
      const { id } = cluster.add();
      await moved(cluster, () => slotsOf(cluster, id) > 0);
    },
  },
  {
    name: 'a change of capacity',
    nodes: 3,
    async make(cluster, client) {
      const before = slotsOf(cluster, 'n2');
      await cluster.scheduler.settle(client.admin.command({ kind: 'capacity', node: 'n2', capacity: 6 }));
      await moved(cluster, () => slotsOf(cluster, 'n2') > before);
    },
  },
];

describe.each(changes)('through $name', ({ nodes, make }) => {
  const threeSeconds = (clock: Clock) => sleep(clock, 3000);

  test("a handler of 3 s runs once, and other keys' plain handlers in its slot do not wait for it", async () => {
    const { cluster, client, scheduler, runs, charge, ranAgain, expectEffectsOnce } = await charging(
      nodes,
      threeSeconds,
    );
    const [slowKeys, plainKeys] = [await keysOf(cluster, client, 'slow'), await keysOf(cluster, client, 'plain')];
    const charges = Promise.all(slowKeys.map(charge));
    await scheduler.until(() => runs.length === slowKeys.length);
    const stopAdding = keepCalling(cluster, plainKeys, 400, (key) => client.request(Add, { key }));
    await make(cluster, client);
    await scheduler.settle(charges);
    const longestMs = await stopAdding();

    expect(ranAgain(), 'the events whose handler ran again').toEqual([]);
    expect(longestMs, 'the longest wait of a plain handler').toBeLessThan(1500);
    await expectEffectsOnce();
  });

  test('a steady stream of such handlers runs once each, and does not hold the change up', async () => {
    const { cluster, client, scheduler, charge, ranAgain, expectEffectsOnce } = await charging(nodes, threeSeconds);
    // Two keys of each slot overlap, and each has its next event waiting, so no slot is ever at rest by itself.
    const stops: (() => Promise<number>)[] = [];
    for (const prefix of ['first', 'second']) {
      stops.push(keepCalling(cluster, await keysOf(cluster, client, prefix), 2500, charge));
      await scheduler.run(1400);
    }
    await make(cluster, client);
    for (const stop of stops) await stop();

    expect(ranAgain(), 'the events whose handler ran again').toEqual([]);
    await expectEffectsOnce();
  });
});

test('a handler that outlasts the 6 s of a SIGTERM is aborted then, and runs again elsewhere with its effects once', async () => {
  const slowAtFirst = (clock: Clock, earlierRuns: number) => sleep(clock, earlierRuns === 0 ? 20_000 : 100);
  const { cluster, client, scheduler, runs, charge, expectEffectsOnce } = await charging(3, slowAtFirst);
  const owner = cluster.machine((await scheduler.settle(client.where('k'))).owner!);
  const charged = charge('k');
  await scheduler.until(() => runs.length === 1);
  const askedMs = scheduler.nowMs;
  await scheduler.settle(owner.stop(), 7000);
  await scheduler.settle(charged, 3000);

  expect(runs.map(({ clock }) => clock === owner.clock)).toEqual([true, false]);
  expect(runs[0]!.abortedMs! - askedMs, 'the time that it was given').toBeGreaterThan(5000);
  expect(runs[1]!.abortedMs).toBeUndefined();
  await expectEffectsOnce();
});

test.each([3, 5])('SIGTERM to all %i nodes at once lets every handler end', async (nodes) => {
  const { cluster, client, scheduler, runs, charge, ranAgain, expectEffectsOnce } = await charging(nodes, (clock) =>
    sleep(clock, 3000),
  );
  const charged: Promise<unknown>[] = [];
  for (const key of ['early', 'k']) {
    charged.push(charge(key));
    await scheduler.run(700);
  }
  expect(runs).toHaveLength(2);
  const tookMs = scheduler.nowMs;
  await scheduler.settle(Promise.all(cluster.running.map((machine) => machine.stop())), 8000);
  expect(scheduler.nowMs - tookMs, 'no node waits out the deadline').toBeLessThan(5000);
  for (const machine of cluster.machines) machine.start();
  await scheduler.settle(Promise.all([...charged, client.settled()]), moveMaxMs);

  expect(ranAgain(), 'the events whose handler ran again').toEqual([]);
  await expectEffectsOnce();
});

test.each([1, 3])(
  'three orderly restarts of its owner during one handler leave no dead letter (nodes: %i)',
  async (nodes) => {
    let isOver = false;
    const { cluster, client, scheduler, runs, charge, expectEffectsOnce } = await charging(nodes, async (clock) => {
      while (!isOver) await sleep(clock, 500);
    });
    const charged = charge('k').catch((error) => error.message);
    await scheduler.until(() => runs.length === 1);
    for (let round = 0; round < 3; round++) {
      await restart(cluster, (await scheduler.settle(client.where('k'))).owner!);
      await cluster.healthy();
      await scheduler.run(500);
    }
    isOver = true;

    expect(await scheduler.settle(charged)).toBe('k/0');
    await expectEffectsOnce();
  },
);
