import { expect, test } from 'vitest';
import { layOut } from '../../src/directory/layout.ts';
import { routeTables } from '../../src/directory/routes.ts';
import { defineApp } from '../../src/index.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

/** Three holders, and further members of capacity 0 that offer a service. */
async function clusterOf(count: number, lookupHops: number) {
  const cluster = await SimulatedCluster.of(3, {
    app: () => defineApp({ units: [] }),
    settings: { slots: 16, lookupHops },
  });
  const { scheduler } = cluster;
  const client = await cluster.connect();
  while (cluster.machines.length < count) cluster.add({ capacity: 0, services: ['greeter'], join: ['n1:7400'] });
  await scheduler.run(2000);
  await cluster.healthy();
  const routes = routeTables(layOut(cluster.latest!.members, [], lookupHops).top);
  return { cluster, scheduler, client, routes, top: routes.get('n1')!.top };
}

test('among 60 whole nodes on three levels, each is located within the limit, also after super nodes die', async () => {
  const { cluster, scheduler, client, routes, top } = await clusterOf(60, 4);
  const locateAll = () => scheduler.settle(Promise.all(cluster.running.map(({ id }) => client.locate(id))));
  expect(top.levels).toBe(3);
  expect(Math.max(...(await locateAll()).map(({ hops }) => hops))).toBe(4);
  await expect(scheduler.settle(client.locate('nobody'))).rejects.toMatchObject({ code: 'NOT_FOUND' });

  const groups = [top, ...routes.get(top.superNodes[0]!.id)!.children];
  const dead = groups
    .map(({ superNodes }) => cluster.machine(superNodes[0]!.id))
    .filter(({ id }) => !/^n[123]$/.test(id));
  expect(dead.length).toBeGreaterThan(0);
  for (const machine of dead) machine.cutPower();
  const found = client.find({ service: 'greeter' });
  expect(Math.max(...(await locateAll()).map(({ hops }) => hops))).toBeLessThanOrEqual(4);
  expect(await scheduler.settle(found)).toHaveLength(57 - dead.length);
  const { nodes } = await scheduler.settle(client.status());
  expect(nodes.filter(({ busy }) => busy !== undefined)).toHaveLength(60 - dead.length);
});
