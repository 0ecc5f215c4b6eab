// Whole nodes, with their keeper and topology.
import { expect, test } from 'vitest';
import { silentLog } from '../../src/base/world.ts';
import { Member } from '../../src/directory/member.ts';
import { defineApp } from '../../src/index.ts';
import { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { SimulatedKeyring } from '../simulator/keyring.ts';

const clusterOf = (count: number) =>
  SimulatedCluster.of(count, { app: () => defineApp({ units: [] }), settings: { slots: 16 } });
const idsOf = (records: readonly { id: string }[]) => records.map(({ id }) => id).sort();

function join({ scheduler, network, random }: SimulatedCluster, id: string): Promise<Member> {
  const [address, clock] = [`${id}:7400`, new SimulatedClock(scheduler)];
  const endpoint = network.attach(address, clock);
  const { secrets } = new SimulatedKeyring(clock);
  return new Promise((resolve) => {
    const member: Member = new Member({
      world: { clock, random, network: endpoint, log: silentLog },
      self: { id, address, capacity: 1 },
      seeds: ['n2:7400'],
      mayLead: true,
      secrets: () => secrets,
      resources: () => ({ load: 0, freeMemoryBytes: 0, labels: {}, services: ['greeter'] }),
      onRenewal: (trouble) => trouble || resolve(member),
    });
    endpoint.listen('data', (link) => member.accept(link));
  });
}

test('members come and go without an epoch, and are found with the nodes, also after all of those restart', async () => {
  const cluster = await clusterOf(3);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  await scheduler.run(3000);
  const { epoch } = cluster.latest!;
  const ids = Array.from({ length: 30 }, (_, at) => `m${at + 10}`);
  const members = await scheduler.settle(Promise.all(ids.map((id) => join(cluster, id))));
  expect(idsOf(await scheduler.settle(client.find()))).toEqual([...ids, 'n1', 'n2', 'n3']);
  await scheduler.settle(members[0]!.leave());
  await expect(scheduler.settle(client.locate(ids.shift()!))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await scheduler.settle(client.locate('m11'))).toMatchObject({ kind: 'member', address: 'm11:7400' });
  expect(await scheduler.settle(client.locate('n3'))).toMatchObject({ kind: 'node', hasLease: true });
  expect(idsOf((await scheduler.settle(client.status())).nodes)).toEqual(['n1', 'n2', 'n3']);
  expect(cluster.latest!.epoch).toBe(epoch);

  for (const machine of cluster.machines) machine.cutPower();
  await scheduler.run(2000);
  for (const machine of cluster.machines) machine.start();
  expect(idsOf(await scheduler.settle(client.find({ service: 'greeter' })))).toEqual(ids);
});

test('a cluster that has never had a member answers from its topology while the top is lost', async () => {
  const cluster = await clusterOf(4);
  const { scheduler } = cluster;
  const [top, asked] = cluster.latest!.members.map(({ id }) => cluster.machine(id));
  top!.cutPower();
  const startMs = scheduler.nowMs;
  const { directory } = asked!.host;
  expect(idsOf(await scheduler.settle(directory!.find()))).toEqual(idsOf(cluster.running));
  await expect(scheduler.settle(directory!.locate('nobody'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(scheduler.nowMs - startMs).toBeLessThan(3000);
});
