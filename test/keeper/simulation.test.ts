import { expect, test } from 'vitest';
import { memberOf } from '../../src/topology/topology.ts';
import { MembershipCluster } from '../simulator/membership-cluster.ts';

const firstSeed = Number(process.env.SEED ?? 1);
const seeds = Number(process.env.SEEDS ?? (process.env.SEED ? 1 : 100));

/** Random faults for some seconds, then none. The cluster checks safety at each step. */
async function simulate(seed) {
  const cluster = new MembershipCluster(seed);
  const { scheduler, network, random } = cluster;
  const pick = (items) => items[Math.floor(random() * items.length)];
  const later = (task) => scheduler.after(random() * 3000, task);
  const restart = (node) => node.isRunning || node.isRemoved || node.start();
  cluster.driftMax = 0.04;
  Object.assign(network.weather, { delayMaxMs: pick([0.5, 5, 40]), loss: pick([0, 0.002, 0.02]) });
  cluster.addFounders(pick([1, 2, 3, 3, 4, 5, 6]));
  for (const node of cluster.nodes) node.durable.syncMaxMs = pick([2, 2, 50, 400]);
  await scheduler.until(() => cluster.latest);

  const ask = (node, command) => void node.membership.request(command).catch(() => {});
  const faults = [
    (node) => {
      node.kill({ reset: random() < 0.5 });
      later(() => restart(node));
    },
    (node) => {
      node.kill();
      node.start();
    },
    (node) => void node.stop().then(() => later(() => restart(node))),
    ({ clock }) => {
      clock.pause();
      later(() => clock.resume());
    },
    (node) => network.cut(node.address, pick(cluster.nodes).address),
    () => {
      const all = cluster.nodes.map(({ address }) => address);
      const side = all.filter(() => random() < 0.5);
      network.partition(
        side,
        all.filter((address) => !side.includes(address)),
      );
    },
    () => network.heal(),
    () => network.heal(),
    (node) => node.endpoint.resetLinks(),
    (node) => node.clock.jumpWall((random() - 0.5) * 1e7),
    () => {
      const join = cluster.nodes.map(({ address }) => address);
      if (join.length < 8) cluster.add(`n${join.length + 1}`, { join, identity: { capacity: pick([0, 1, 2]) } });
    },
    // The first node stays, so that every join list keeps a member.
    (node) => ask(node, { kind: 'leave', node: pick(cluster.nodes.slice(1))?.identity.id ?? 'nobody' }),
    (node) => ask(node, { kind: 'capacity', node: pick(cluster.nodes).identity.id, capacity: pick([0, 1, 3]) }),
  ];
  for (let count = 0; count < 16; count++) {
    await scheduler.run(random() * random() * 2000);
    const node = random() < 0.3 ? cluster.keeper : pick(cluster.nodes);
    if (node.isRunning) pick(faults)(node);
  }

  network.heal();
  network.weather.loss = 0;
  await scheduler.run(8000);
  await cluster.healthy(60_000);
  expect(cluster.isAllServed()).toBe(true);
  expect(cluster.nodes.filter((node) => node.failure).map((node) => node.failure)).toEqual([]);
  expect(cluster.nodes.flatMap((node) => node.warnings).filter((line) => line.includes('differs'))).toEqual([]);
  for (const node of cluster.nodes)
    expect(memberOf(cluster.latest, node.identity.id) === undefined).toBe(node.isRemoved);
  expect(cluster.latest.births.every((epoch) => epoch === 1)).toBe(true);
  return cluster;
}

test(
  'under random faults there is one topology per epoch and one server per slot, and healing restores all',
  async () => {
    for (let seed = firstSeed; seed < firstSeed + seeds; seed++) {
      await simulate(seed).catch((cause) => {
        throw new Error(`replay with SEED=${seed}: ${cause.message}`, { cause });
      });
    }
  },
  60_000 + seeds * 1000,
);

test('a seed replays exactly', async () => {
  const [one, other] = [await simulate(7), await simulate(7)];
  expect(other.scheduler.steps).toBe(one.scheduler.steps);
  expect(other.latest).toEqual(one.latest);
});
