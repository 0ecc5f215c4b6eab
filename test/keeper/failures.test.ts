import { expect, test } from 'vitest';
import { memberOf } from '../../src/topology/topology.ts';
import { MembershipCluster } from '../simulator/membership-cluster.ts';

const stateOf = (cluster, node) => memberOf(cluster.latest, node.identity.id)?.state;
const addresses = (nodes) => nodes.map((node) => node.address);

test.each([
  ['a follower', 'killed', true, 1350],
  ['a follower', 'unplugged', false, 1350],
  ['the keeper', 'killed', true, 2100],
  ['the keeper', 'unplugged', false, 2100],
])(
  'the slots of %s that is %s are served again in time, and the others never pause',
  async (who, _, reset, budgetMs) => {
    for (let seed = 1; seed <= 10; seed++) {
      const cluster = await MembershipCluster.of(3, {}, seed);
      await cluster.scheduler.run(1500 + 500 * cluster.random());
      const victim = who === 'the keeper' ? cluster.keeper : cluster.followers[0];
      victim.kill({ reset });
      const tookMs = await cluster.scheduler.until(() => {
        expect(cluster.running.every((node) => node.isServing)).toBe(true);
        return cluster.isAllServed();
      });
      expect(tookMs).toBeLessThan(budgetMs);
    }
  },
);

test("a failed node's slots are refused by their new owners for a quiet period, and then served", async () => {
  const cluster = await MembershipCluster.of(3);
  const [victim] = cluster.followers;
  const slot = cluster.latest.owners.indexOf(victim.identity.id);
  victim.clock.pause();
  await cluster.scheduler.until(() => stateOf(cluster, victim) === 'down');
  expect(cluster.latest.owners[slot]).not.toBe(victim.identity.id);
  expect(cluster.latest.quiet[0].slots).toContain(slot);
  expect(cluster.serversOf(slot).filter((node) => node !== victim)).toEqual([]);
  await cluster.scheduler.until(() => cluster.latest.quiet.length === 0);
  expect(victim.isServing).toBe(false);
  await cluster.scheduler.until(() => cluster.serversOf(slot).length === 1, 10);

  victim.clock.resume();
  await cluster.healthy();
  expect(victim.timesDown).toBe(1);
});

test("a new keeper's quiet outlasts the leases that the last one granted", async () => {
  const cluster = await MembershipCluster.of(5, {}, 2);
  await cluster.scheduler.run(1000);
  const victim = cluster.followers[0];
  await cluster.scheduler.until(() => victim.lease.untilMs - victim.clock.now() > 1070);
  victim.clock.pause();
  await cluster.scheduler.settle(cluster.keeper.stop());
  await cluster.scheduler.until(() => stateOf(cluster, victim) === 'down');
  expect(victim.isServing).toBe(true);
  await cluster.scheduler.until(() => cluster.latest.quiet.length === 0);
  expect(victim.isServing).toBe(false);
});

test('a node that restarts at once on the same address is a new incarnation, and its last incarnation is ignored', async () => {
  const cluster = await MembershipCluster.of(3);
  const [node] = cluster.followers;
  node.kill();
  node.start();
  const middleIncarnation = node.identity.incarnation;
  await cluster.scheduler.until(() => node.topology);
  // The middle incarnation's join is now on its way, and is held up until the next incarnation has joined.
  cluster.network.weather.delayMinMs = cluster.network.weather.delayMaxMs = 300;
  await cluster.scheduler.run(200);
  node.kill();
  cluster.network.weather.delayMinMs = cluster.network.weather.delayMaxMs = 0.2;
  node.start();
  await cluster.scheduler.run(1000);
  await cluster.healthy();
  expect(memberOf(cluster.latest, node.identity.id).incarnation).toBe(node.identity.incarnation);
  expect(node.timesDown).toBe(0);
  const stale = { kind: 'leaving', node: node.identity.id, incarnation: middleIncarnation };
  await expect(cluster.scheduler.settle(node.membership.request(stale))).rejects.toThrow('has ended');
});

test('after every node dies they say whom they wait for, and recover unaided', async () => {
  const cluster = await MembershipCluster.of(3);
  const { cluster: id } = cluster.latest;
  // A majority is enough to add the last voter, whose own vote may still be on its way to disk.
  await cluster.scheduler.run(100);
  for (const node of cluster.nodes) node.kill();
  const [first, second, third] = cluster.nodes;
  third.start();
  await cluster.scheduler.run(5000);
  const reason = 'n1 (n1:7400), n2 (n2:7400): 2 of the 3 voters must answer';
  expect(third.status).toMatchObject({ keeper: undefined, waitingFor: reason });
  expect(third.warnings).toEqual([`waiting for ${reason}`]);
  expect(third.isServing).toBe(false);

  second.start();
  await cluster.scheduler.until(() => cluster.isAllServed(), 5000);
  first.start();
  await cluster.healthy();
  expect(cluster.latest.cluster).toBe(id);
  expect(cluster.latest.births.every((epoch) => epoch === 1)).toBe(true);
});

test('nodes that all come back at new addresses find each other by their join name', async () => {
  let current = ['n1:7400', 'n2:7400', 'n3:7400'];
  const cluster = await MembershipCluster.of(3, { join: ['mesh:7400'], resolve: async () => current });
  current = current.map((address) => `new-${address}`);
  for (const node of cluster.nodes) {
    node.kill({ reset: false });
    node.identity = { ...node.identity, address: `new-${node.address}` };
    node.start();
  }
  await cluster.healthy();
  expect(cluster.latest.voters.map(({ address }) => address).sort()).toEqual(current);
});

test('in a split the minority stops serving, and rejoins by itself once it heals', async () => {
  const cluster = await MembershipCluster.of(5);
  const minority = [cluster.keeper, cluster.followers[0]];
  const majority = cluster.followers.slice(1);
  cluster.network.partition(addresses(minority), addresses(majority));
  await cluster.scheduler.run(4000);
  expect(minority.map((node) => [node.isServing, stateOf(cluster, node)])).toEqual(Array(2).fill([false, 'down']));
  expect(minority[0].status.waitingFor).toContain('3 of the 5 voters');
  expect(majority.map((node) => [node.isServing, node.timesDown])).toEqual(Array(3).fill([true, 0]));
  cluster.network.heal();
  await cluster.healthy(5000);
});

test('a keeper that can send but not hear is replaced', async () => {
  const cluster = await MembershipCluster.of(3);
  const { keeper, followers } = cluster;
  for (const node of followers) cluster.network.cut(node.address, keeper.address);
  await cluster.scheduler.until(() => stateOf(cluster, keeper) === 'down', 4000);
  expect(followers.map((node) => node.timesDown)).toEqual([0, 0]);
});

test('a voter that cannot reach the keeper does not unseat it', async () => {
  const cluster = await MembershipCluster.of(3);
  const { keeper, followers } = cluster;
  cluster.network.partition([keeper.address], [followers[0].address]);
  await cluster.scheduler.until(() => cluster.keeper !== keeper || cluster.scheduler.nowMs > 8000);
  expect(cluster.keeper).toBe(keeper);
  expect(stateOf(cluster, followers[0])).toBe('down');
});

test('renewals are stamped by the monotonic clock of their receiver, so a wall clock that jumps changes nothing', async () => {
  const cluster = await MembershipCluster.of(3);
  const { epoch } = cluster.latest;
  for (const node of cluster.nodes) {
    for (const hours of [1, -2]) {
      node.clock.jumpWall(hours * 3_600_000);
      await cluster.scheduler.run(1500);
    }
  }
  expect(cluster.latest.epoch).toBe(epoch);
  expect(cluster.isAllServed()).toBe(true);
});

test('a keeper that was paused does not evict others for its own deafness', async () => {
  const cluster = new MembershipCluster();
  const keeper = cluster.add('n1');
  await cluster.healthy();
  const gateway = cluster.add('gateway', { identity: { capacity: 0 } });
  await cluster.healthy();
  keeper.clock.pause();
  await cluster.scheduler.run(5000);
  keeper.clock.resume();
  await cluster.scheduler.run(3000);
  expect([keeper.timesDown, gateway.timesDown]).toEqual([0, 0]);
  expect(cluster.isAllServed()).toBe(true);
});

test('nobody is evicted by slow disks and processes that are starved of CPU', async () => {
  const cluster = await MembershipCluster.of(5);
  for (const node of cluster.nodes) node.durable.syncMaxMs = 3000;
  const { scheduler, random, nodes } = cluster;
  const starve = (node) => {
    node.clock.pause();
    scheduler.after(random() * 250, () => {
      node.clock.resume();
      scheduler.after(5 + random() * 50, () => starve(node));
    });
  };
  nodes.forEach(starve);
  for (let capacity = 2; capacity < 12; capacity++) {
    await scheduler.settle(nodes[1].membership.request({ kind: 'capacity', node: 'n1', capacity }).catch(() => {}));
    await scheduler.run(2000);
  }
  expect(memberOf(cluster.latest, 'n1').capacity).toBeGreaterThan(5);
  expect(nodes.map((node) => node.timesDown)).toEqual([0, 0, 0, 0, 0]);
});

test('after the grace period a dead node leaves the plan and its vote goes to another', async () => {
  const cluster = await MembershipCluster.of(4);
  const victim = cluster.followers.find((node) => node.status.voters.includes(node.identity.id));
  const { id } = victim.identity;
  victim.kill();
  await cluster.scheduler.run(9000);
  expect(cluster.latest.plan.owners).toContain(id);
  await cluster.healthy();
  expect(cluster.latest.plan.owners).not.toContain(id);
  expect(cluster.keeper.status.voters).toHaveLength(3);
  expect(cluster.keeper.status.voters).not.toContain(id);
  expect(stateOf(cluster, victim)).toBe('down');

  victim.start();
  await cluster.healthy();
  expect(cluster.latest.owners).toContain(id);
});

test('a dead node that holds nothing is forgotten after an hour', async () => {
  const cluster = await MembershipCluster.of(1);
  const gateway = cluster.add('gateway', { identity: { capacity: 0 } });
  await cluster.healthy();
  gateway.kill();
  const tookMs = await cluster.scheduler.until(() => cluster.latest.members.length === 1, 3_700_000);
  expect(tookMs).toBeGreaterThan(3_600_000);
});

test('failure never shrinks the quorum: one of two nodes waits for the other', async () => {
  const cluster = await MembershipCluster.of(2);
  const { keeper } = cluster;
  cluster.followers[0].kill();
  await cluster.scheduler.run(20_000);
  expect(keeper.isServing).toBe(false);
  expect(keeper.status.waitingFor).toContain('2 of the 2 voters');
  const command = keeper.membership.request({ kind: 'capacity', node: 'n1', capacity: 2 });
  await expect(cluster.scheduler.settle(command)).rejects.toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
});
