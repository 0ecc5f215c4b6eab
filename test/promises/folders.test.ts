import { describe, expect, test } from 'vitest';
import { slotOf } from '../../src/base/hash.ts';
import { recoverQuorum } from '../../src/keeper/recovery.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { copyOf, emptyFolder } from '../simulator/folder.ts';
import { Add, app, keys, operated } from './operator.ts';

/** Restarts the machine as the only voter. */
async function recover({ scheduler, random }, machine) {
  if (machine.isRunning) machine.kill();
  const durable = machine.folder.durable.open(new SimulatedClock(scheduler), random);
  await scheduler.settle(recoverQuorum(durable, machine.folder.id, { writes: true }));
  machine.start();
}

describe('an older copy of a folder', () => {
  test('does not pass for in sync, though the good copy starts five seconds later', async () => {
    const { cluster, scheduler, expectAdded, backUp, killAll } = await operated();
    const [a, b, c] = cluster.machines;
    await expectAdded(1);
    const backup = await backUp(a);
    await expectAdded(2);
    killAll();
    a.folder = backup;
    a.start();
    b.start();
    await scheduler.run(5000);
    c.start();
    await expectAdded(3);
    await cluster.healthy();
    expect(cluster.running).toHaveLength(3);
  });

  test('does not either if it was taken while its node ran', async () => {
    const { cluster, scheduler, expectAdded, killAll } = await operated();
    const [a, b, c] = cluster.machines;
    await expectAdded(1);
    const backup = await copyOf(a.folder);
    await expectAdded(2);
    await scheduler.run(2500);
    killAll();
    a.folder = backup;
    a.start();
    b.start();
    await scheduler.run(5000);
    c.start();
    await expectAdded(3);
    await cluster.healthy();
    expect(cluster.running).toHaveLength(3);
  });

  test('from when its node was the only voter joins its cluster, and serves as no second one', async () => {
    const { cluster, scheduler, expectAdded, backUp } = await operated(1);
    const [a] = cluster.machines;
    await expectAdded(1);
    const backup = await backUp(a);
    for (const _ of [1, 2]) cluster.add();
    await cluster.healthy();
    await expectAdded(2);
    a.kill();
    await scheduler.run(3000);
    a.folder = backup;
    a.start();
    await scheduler.until(() => a.serving?.size);
    expect(a.host.topology.members, 'there is one cluster').toHaveLength(3);
    await expectAdded(3);
  });

  test('that served while nobody could tell stops once it is called, and overwrites nothing', async () => {
    const { cluster, scheduler, expectAdded, backUp, killAll } = await operated(1);
    const [a] = cluster.machines;
    const backup = await backUp(a);
    const others = [cluster.add(), cluster.add()];
    await cluster.healthy();
    await expectAdded(1);
    killAll();
    a.folder = backup;
    a.start();
    await scheduler.until(() => a.serving?.size);
    for (const other of others) other.start();
    await scheduler.until(() => a.failure, 3000, 'the second cluster stops');
    expect(a.failure.message).toContain('has been used since it was put back');
    await expectAdded(2);
    killAll();
    a.start();
    await scheduler.until(() => a.failure, 3000, 'it stays stopped');
  });

  test('that makes a majority with a node that was away keeps the newest folder out, whole, for the operator to choose', async () => {
    const { cluster, scheduler, client, expectAdded, killAll } = await operated(3, {
      settings: { slots: 16, copies: 3 },
    });
    const [a, b, c] = cluster.machines;
    await expectAdded(1);
    b.kill();
    await expectAdded(2);
    a.kill();
    const backup = await copyOf(a.folder);
    a.start();
    await expectAdded(3);
    killAll();
    a.folder = backup;
    a.start();
    b.start();
    await scheduler.until(() => a.serving?.size && b.serving?.size);
    c.start();
    await scheduler.until(() => a.failure || c.failure, 3000, 'the two histories are noticed');
    await scheduler.run(3000);

    killAll();
    await recover(cluster, c);
    for (const { id } of [a, b]) await scheduler.settle(client.admin.command({ kind: 'leave', node: id, force: true }));
    const fresh = await cluster.connect();
    const totals = await scheduler.settle(Promise.all(keys.map((key) => fresh.request(Add, { key }))));
    expect(totals, 'the newest folder was not overwritten').toEqual(keys.map(() => 4));
  });

  /** n1 and n2 run, and only n3 knows that n1's folder lacks some rounds of events on n3's slots. */
  async function withoutWitness(seed: number, { rounds = 20, afterCopy = async (_cluster) => {} } = {}) {
    const { cluster, scheduler, client, expectAdded, killAll } = await operated(3, {}, seed);
    const [a, b, c] = cluster.machines;
    await expectAdded(1);
    await scheduler.run(10_000);
    const { owners, inSync } = cluster.latest;
    const backedUp = keys.filter((key) => owners[slotOf(key, 16)] === c.id && inSync[slotOf(key, 16)].includes(a.id));
    const add = (from) => scheduler.settle(Promise.all(backedUp.map((key) => from.request(Add, { key }))), 60_000);
    const backup = await copyOf(a.folder);
    await afterCopy(cluster);
    for (let round = 0; round < rounds; round++) await add(client);
    if (rounds === 1) await scheduler.run(300);
    killAll();
    a.folder = backup;
    a.start();
    b.start();
    await scheduler.run(5000);
    // In some seeds n1 writes a record of its own after the copy, and then n2 knows too.
    if (!a.serving && seed < 20) return withoutWitness(seed + 1, { rounds, afterCopy });
    expect(a.serving, 'the older copy passes for whole').toBeDefined();
    return { cluster, scheduler, a, c, add };
  }

  test('that handled events before its witness returned keeps them, and the witness its own', async () => {
    const { cluster, scheduler, a, c, add } = await withoutWitness(1);
    const client = await cluster.connect();
    await add(client);
    c.start();
    await scheduler.run(1000);
    // It stops only if the witness gets to tell it.
    if (a.failure) expect(a.failure.message).toContain('has been used since');
    else expect(new Set(await add(client)), 'neither history is given up').toEqual(new Set([3]));
    expect(c.failure?.message ?? 'running', 'neither history is given up').toContain('has events that n1 lacks');
  });

  test('that lacks only what its node synced as a backup overwrites nothing', async () => {
    const { cluster, scheduler, a, c, add } = await withoutWitness(6);
    c.start();
    await scheduler.run(3000);
    expect(c.failure?.message ?? 'running', 'the good copy stays out').toContain('has events that n1 lacks');
    expect(a.failure?.message, 'a folder that handled no event is not in dispute').toBeUndefined();

    await recover(cluster, c);
    expect(new Set(await add(await cluster.connect())), 'acknowledged events are kept').toEqual(new Set([22]));
    await cluster.healthy();
    expect(cluster.running).toHaveLength(3);
  });

  test.each([
    ['has restarted', { restarts: 1 }],
    ['has restarted five times', { restarts: 5 }],
    ['has stopped', { stops: true }],
    ['lacks only the last batch', { rounds: 1 }],
    ['has no record of the incarnation that wrote them', { isWitnessNew: true }],
  ])('overwrites no better copy though its node %s', async (_, { restarts = 0, stops, rounds, isWitnessNew }) => {
    const afterCopy = async (cluster) => {
      if (!isWitnessNew) return;
      cluster.machines[2].kill();
      cluster.machines[2].start();
      await cluster.scheduler.run(3000);
      await cluster.healthy();
    };
    const { scheduler, a, c } = await withoutWitness(6, { rounds, afterCopy });
    for (let restart = 0; restart < restarts; restart++) {
      a.kill();
      a.start();
      await scheduler.run(3000);
    }
    if (stops) await scheduler.settle(a.stop());
    c.start();
    await scheduler.run(5000);
    const holders = c.host.topology?.inSync.filter((copies) => copies.includes(c.id)) ?? [];
    const isSafe = c.failure?.message.includes('has events that n1 lacks');
    expect(isSafe, `the good copy stays out, but is in sync for ${holders.length} slots`).toBe(true);
  });

  test('that leaves one voter of two has that one say so, and name the way out', async () => {
    const { cluster, scheduler, expectAdded, backUp } = await operated(2);
    const [a, b] = cluster.machines;
    await expectAdded(1);
    const backup = await backUp(b);
    await expectAdded(2);
    b.kill();
    b.folder = backup;
    b.start();
    await scheduler.run(3000);
    expect(a.host.status.waitingFor).toMatch(/votes of n2 .*recover --sole-voter/);
    await recover(cluster, a);
    await expectAdded(3);
    await cluster.healthy();
  });

  test('is not taken for the lost data that slots wait for, but is the best that is left of them', async () => {
    const { cluster, scheduler, client, expectAdded, notes } = await operated(3, {
      settings: { slots: 16, copies: 1 },
    });
    const b = cluster.machine('n2');
    await expectAdded(1);
    b.kill();
    const backup = await copyOf(b.folder);
    b.start();
    await expectAdded(2);
    const own = keys.filter((key) => cluster.latest.owners[slotOf(key, 16)] === b.id);
    for (const folder of [emptyFolder(cluster.random), backup]) {
      b.kill();
      b.folder = folder;
      b.start();
      await scheduler.until(() => b.serving);
    }
    expect(await notes()).toContain('waiting for the data that n2 had');
    await scheduler.settle(client.admin.command({ kind: 'leave', node: b.id, force: true, acceptLoss: true }));
    const totals = await scheduler.settle(Promise.all(own.map((key) => client.request(Add, { key }))));
    expect(new Set(totals)).toEqual(new Set([2]));
  });
});

test('a power cut during founding makes no folder pass for an older copy', async () => {
  const cluster = new SimulatedCluster(3, { app, settings: { slots: 16 } });
  const alarms: string[] = [];
  cluster.trace = (line) => line.includes('older copy') && alarms.push(line);
  const join = ['n1:7400', 'n2:7400', 'n3:7400'];
  for (const _ of join) cluster.add({ join, expect: 3 });
  await cluster.scheduler.until(() => cluster.latest);
  for (const machine of cluster.machines) machine.cutPower();
  for (const machine of cluster.machines) machine.start();
  await cluster.scheduler.run(3000);
  expect(alarms, 'no folder was put back').toEqual([]);
  await cluster.healthy();
});

describe('a founder whose folder was emptied', () => {
  test.each([
    [3, 0],
    [3, 5000],
    [4, 15_000],
  ])('rejoins its cluster of %i after %i ms', async (nodes, awayMs) => {
    const { cluster, scheduler, expectAdded } = await operated(nodes);
    const [a] = cluster.machines;
    await expectAdded(1);
    a.kill();
    await scheduler.run(awayMs);
    a.folder = emptyFolder(cluster.random);
    a.start();
    await scheduler.until(() => a.host.incarnation);
    expect(a.host.topology.cluster, 'there is one cluster').toBe(cluster.machine('n2').host.topology.cluster);
    await expectAdded(2);
  });

  test('while its cluster was down stops when that is back, and until then no client takes the two for one', async () => {
    const { cluster, scheduler, expectAdded, killAll } = await operated();
    const [a, ...others] = cluster.machines;
    await expectAdded(1);
    killAll();
    a.folder = emptyFolder(cluster.random);
    a.start();
    await scheduler.until(() => a.host.incarnation);
    cluster.network.partition(
      [a.address],
      others.map(({ address }) => address),
    );
    for (const other of others) other.start();
    await scheduler.until(() => others.every(({ host }) => host.incarnation));
    await expect(cluster.connect()).rejects.toThrow(/different clusters \(n1:7400 is in \w+, n2:7400 is in/);
    cluster.network.heal();
    await scheduler.until(() => a.failure, 3000, 'the second cluster stops');
    expect(a.failure.message).toContain('to join the other, start with an empty folder');
    await expectAdded(2);
  });
});

describe('an accepted loss', () => {
  async function lost(nodes) {
    const rig = await operated(nodes);
    const { cluster, scheduler, expectAdded } = rig;
    const [a, b] = cluster.machines.toReversed();
    await expectAdded(1);
    await scheduler.settle(b.stop());
    await scheduler.until(() => cluster.latest.inSync.every((copies) => !copies.includes(b.id)));
    const slots = [...cluster.latest.inSync.keys()].filter((slot) => cluster.latest.inSync[slot].join() === a.id);
    expect(slots).not.toEqual([]);
    a.kill();
    const leave = () =>
      scheduler.settle(rig.client.admin.command({ kind: 'leave', node: a.id, force: true, acceptLoss: true }));
    return { ...rig, a, b, slots, leave };
  }

  test('goes on from the best copy that is left, and names it', async () => {
    const { cluster, scheduler, client, expectAdded, a, b, slots, leave } = await lost(3);
    b.start();
    const hasHeard = ({ host }) => host.topology?.epoch === cluster.latest.epoch;
    await scheduler.until(() => b.serving && cluster.running.every(hasHeard));
    const survivors = await scheduler.settle(client.admin.survivors(a.id));
    expect(survivors).toEqual({ older: [{ node: b.id, slots }], empty: [], awaited: [] });
    await leave();
    await expectAdded(2);
  });

  test('waits for a node that is down and may have that copy', async () => {
    const { scheduler, expectAdded, notes, b, leave } = await lost(5);
    await scheduler.run(1000);
    await leave();
    await scheduler.run(3000);
    expect(await notes()).toContain(`waiting for ${b.id}, which may have an older copy`);
    b.start();
    await expectAdded(2);
  });

  test.each(['is back', 'is removed too'])('waits on, should that node die as it joins, until it %s', async (end) => {
    const { cluster, scheduler, client, addAll, notes, b, slots, leave } = await lost(5);
    await scheduler.run(1500);
    await leave();
    b.start();
    await scheduler.until(() => b.host.incarnation);
    b.kill();
    await scheduler.run(4000);
    const waiting = await notes();
    if (end === 'is back') b.start();
    else await scheduler.settle(client.admin.command({ kind: 'leave', node: b.id, force: true }));
    const isLost = (key) => end !== 'is back' && slots.includes(slotOf(key, 16));
    expect(await addAll(), 'no slot opens without the surviving copy').toEqual(
      keys.map((key) => (isLost(key) ? 1 : 2)),
    );
    expect(waiting).toContain(`waiting for ${b.id}, which may have an older copy`);
    await cluster.healthy();
    expect(cluster.latest.salvaged, 'a later failure is handled as any other').toEqual([]);
  });
});

test.each([1, 3])(
  'a folder is refused under another id, in a cluster of %i, and still starts under its own',
  async (nodes) => {
    const { cluster, scheduler, expectAdded } = await operated(nodes);
    const [a] = cluster.machines;
    await expectAdded(1);
    a.kill();
    a.start({ id: 'renamed' });
    await scheduler.until(() => a.failure, 3000, 'the folder is refused under another id');
    expect(a.failure.message).toContain('belongs to the node "n1"; start it with --id n1');
    a.start();
    await expectAdded(2);
  },
);
