// Nodes that differ from their cluster: in their clock, their code or where they keep data.
import { describe, expect, test } from 'vitest';
import { earliestWall } from '../../src/base/world.ts';
import { releasesKey } from '../../src/topology/releases.ts';
import { Add, Added, AddLater, counter, keys, operated, Pass } from './operator.ts';
import { collect } from './workload.ts';

const dayMs = 86_400_000;

describe('a wrong clock', () => {
  async function loaded(nodes) {
    const rig = await operated(nodes);
    const { scheduler, client, addAll } = rig;
    await addAll({ id: 'once' });
    await scheduler.settle(Promise.all(keys.map((key) => client.send(AddLater, { key, delayMs: 3_600_000 }))));
    const expectUntouched = async () => {
      expect(await addAll({ id: 'once' }), 'a used id runs nothing').toEqual(keys.map(() => 1));
      const states = await scheduler.settle(Promise.all(keys.map((key) => client.get(counter, key))));
      expect(states, 'no timer fires early, and no key goes idle').toEqual(keys.map(() => ({ n: 1 })));
      const kept = await scheduler.settle(collect(client.subscribe(Added, { from: 'start', follow: false })));
      expect(kept, 'publications are kept for their retention').toHaveLength(keys.length);
    };
    return { ...rig, expectUntouched };
  }

  test.each([
    [3, 'n1'],
    [3, 'n2'],
    [2, 'n2'],
  ])('among %i, on %s, expires and fires nothing, and status names it', async (nodes, id) => {
    const { cluster, scheduler, notes, expectUntouched } = await loaded(nodes);
    const { clock } = cluster.machine(id);
    clock.jumpWall(2 * dayMs);
    await scheduler.run(3000);
    await expectUntouched();
    expect(await notes()).toContain(`the clock of ${id} is 172800 s ahead of the cluster's`);
    clock.jumpWall(-2 * dayMs);
    await scheduler.run(500);
    expect(await notes()).not.toContain('clock');
  });

  test('does no harm either when the whole cluster starts with it', async () => {
    for (const wrong of [0, 1, 2]) {
      const { cluster, scheduler, killAll, expectUntouched } = await loaded(3);
      killAll();
      const [first, second, last] = cluster.machines.toSpliced(wrong, 1).toSpliced(0, 0, cluster.machines[wrong]);
      first.start();
      first.clock.jumpWall(2 * dayMs);
      second.start();
      await scheduler.run(4000);
      last.start();
      await cluster.healthy();
      await expectUntouched();
    }
  });

  test.each([
    ['behind', -2 * dayMs],
    ['ahead', 2 * dayMs],
  ])('that is %s cuts short nothing that is written while no majority agrees', async (_, skewMs) => {
    const { cluster, scheduler, killAll } = await operated();
    const [wrong, right, last] = cluster.machines;
    await scheduler.run(500);
    killAll();
    // The cluster was down for so long that either clock could be right.
    const start = (machine, offMs) => {
      machine.start();
      machine.clock.jumpWall(3 * dayMs + offMs);
    };
    start(wrong, skewMs);
    start(right, 0);
    await scheduler.run(4000);
    const client = await cluster.connect();
    const forAll = (call) => scheduler.settle(Promise.all(keys.map(call)), 60_000);
    await forAll((key) => client.request(Add, { key }, { id: 'once' }));
    await forAll((key) => client.send(AddLater, { key, delayMs: 3_600_000 }));
    start(last, 0);
    await cluster.healthy();
    await scheduler.run(2000);
    await forAll((key) => client.request(Add, { key }, { id: 'once' }));
    const states = await forAll((key) => client.get(counter, key));
    expect(states, 'no used id runs again, and no timer fires early').toEqual(keys.map(() => ({ n: 1 })));
  });

  test.each([
    ['n1', 'n2'],
    ['n2', 'n1'],
  ])('on %s is not believed by a new keeper that has yet to hear %s', async (...ids) => {
    const { cluster, scheduler, killAll, expectUntouched } = await loaded(3);
    const [wrong, right] = ids.map((id) => cluster.machine(id));
    killAll();
    wrong.start();
    wrong.clock.jumpWall(2 * dayMs);
    right.start();
    await scheduler.run(4000);
    const expectNoneAhead = () => {
      for (const { host } of [wrong, right]) {
        if (earliestWall(host.clock) > right.clock.wall() + dayMs) expect.fail('a node would expire things early');
      }
    };
    for (let changes = 0; changes < 4; changes++) {
      cluster.network.partition([wrong.address], [right.address]);
      await scheduler.until(() => !wrong.host.status.keeper && !right.host.status.keeper);
      await scheduler.run(1000);
      cluster.network.heal();
      for (let ms = 0; ms < 2000; ms++) {
        await scheduler.run(1);
        expectNoneAhead();
      }
    }
    await expectUntouched();
  });

  test('that was reset to before the last agreed time holds no timer up', async () => {
    const { cluster, scheduler, client, killAll } = await operated();
    const [wrong, right] = cluster.machines;
    await scheduler.settle(Promise.all(keys.map((key) => client.send(AddLater, { key, delayMs: 3000 }))));
    killAll();
    wrong.start();
    right.start();
    wrong.clock.jumpWall(-3650 * dayMs);
    await scheduler.run(6000);
    const states = await scheduler.settle(Promise.all(keys.map((key) => client.get(counter, key))));
    expect(states, 'timers fire by the clock that can be right').toEqual(keys.map(() => ({ n: 1 })));
  });

  test('that is behind dates nothing, so what it wrote does not expire when it is set right', async () => {
    const { cluster, scheduler, client, addAll } = await operated();
    const startMs = cluster.machine('n1').clock.wall();
    cluster.machine('n2').clock.jumpWall(-2 * dayMs);
    await addAll();
    cluster.machine('n2').clock.jumpWall(2 * dayMs);
    await scheduler.run(3000);
    const kept = await scheduler.settle(collect(client.subscribe(Added, { from: 'start', follow: false })));
    expect(kept.map(({ value }) => Math.abs(value - startMs) < 1000)).toEqual(keys.map(() => true));
  });

  test('is told from a correction, which most clocks make together', async () => {
    const { cluster, scheduler, client } = await loaded(3);
    for (const id of ['n1', 'n2']) cluster.machine(id).clock.jumpWall(7_200_000);
    await scheduler.run(2000);
    const states = await scheduler.settle(Promise.all(keys.map((key) => client.get(counter, key))));
    expect(states).toEqual(keys.map(() => ({ n: 2 })));
  });
});

describe('a node without the app', () => {
  const passAll = ({ scheduler, client }) =>
    scheduler.settle(
      Promise.all(keys.map((key, at) => client.send(Pass, { key, to: keys.at(at - 1) }))).then(() => client.settled()),
    );

  test.each(['joins', 'restarts'])('takes no slots when it %s, and status and its log say why', async (how) => {
    const rig = await operated(3, { hasOwnApp: true });
    const { cluster, expectAdded, notes } = rig;
    const lines: string[] = [];
    cluster.trace = (line) => void lines.push(line);
    const node = how === 'joins' ? cluster.add({ hasOwnApp: false }) : cluster.machine('n2');
    if (how === 'restarts') {
      node.kill();
      node.start({ hasOwnApp: false });
    }
    await passAll(rig);
    await cluster.healthy();
    await passAll(rig);
    await expectAdded(3);
    expect(cluster.latest.inSync.flat()).not.toContain(node.id);
    expect(await notes()).toContain(`${node.id} was started without the APP`);
    expect(lines.filter((line) => line.includes('without the APP'))).toEqual([expect.stringContaining(`${node.id}: `)]);
  });

  test('keeps timers and waiting events for the first deploy', async () => {
    const { cluster, scheduler, client, killAll, expectAdded } = await operated(3, { hasOwnApp: true });
    await scheduler.settle(Promise.all(keys.map((key) => client.send(AddLater, { key, delayMs: 1000 }))));
    killAll();
    for (const machine of cluster.machines) machine.start({ hasOwnApp: false });
    await scheduler.run(2000);
    await cluster.healthy();
    await scheduler.run(2000);
    expect(await scheduler.settle(collect(client.deadLetters())), 'no event fails for want of code').toEqual([]);
    const value = { switches: 1, lastVersion: 1, history: [{ version: 1, hash: '', name: 'app', bytes: 0, time: 0 }] };
    await scheduler.settle(client.admin.command({ kind: 'set', key: releasesKey, expected: undefined, value }));
    await scheduler.run(200);
    await expectAdded(2);
  });
});

test('a node that would write the data of a memory cluster to disk is refused', async () => {
  const { cluster, scheduler } = await operated(1, { settings: { slots: 16, durability: 'memory' } });
  const node = cluster.add({ settings: {} });
  await scheduler.until(() => node.failure, 3000, 'data that is to stay in memory reaches no disk');
  expect(node.failure.message).toContain('give it --durability memory');
});
