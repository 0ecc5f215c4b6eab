import { expect, test } from 'vitest';
import { defineApp } from '../../src/index.ts';
import { forecast, type Proposal } from '../../src/topology/forecast.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';

const options = { app: () => defineApp({ units: [] }), settings: { slots: 128 } };

test('a plan names the very slots that a join, a new capacity and a leave then move and copy', async () => {
  const cluster = await SimulatedCluster.of(4, options);
  const { admin } = await cluster.connect();
  const proposals: Proposal[] = [
    { kind: 'join', node: 'n5', capacity: 2, host: 'n5', zone: '' },
    { kind: 'capacity', node: 'n2', capacity: 0.5 },
    { kind: 'leave', node: 'n3' },
  ];
  for (const proposal of proposals) {
    const before = await cluster.scheduler.settle(admin.topology());
    const { moves, copies, nodes } = forecast(before, proposal);
    if (proposal.kind === 'join') cluster.add({ capacity: proposal.capacity });
    else await cluster.scheduler.settle(admin.command(proposal));
    await cluster.healthy();
    await cluster.scheduler.run(3000);

    const { owners, inSync } = cluster.latest!;
    const moved = owners.flatMap((to, slot) =>
      to === before.owners[slot] ? [] : `${slot} ${before.owners[slot]} ${to}`,
    );
    const copied = inSync.flatMap((ids, slot) =>
      ids.filter((id) => !before.inSync[slot]!.includes(id)).map((id) => `${slot} ${id}`),
    );
    expect(moved.length).toBeGreaterThan(5);
    expect(moves.flatMap(({ from, to, slots }) => slots.map((slot) => `${slot} ${from} ${to}`)).sort()).toEqual(
      moved.sort(),
    );
    expect(copies.flatMap(({ to, slots }) => slots.map((slot) => `${slot} ${to}`)).sort()).toEqual(copied.sort());
    for (const { id, slotsAfter } of nodes) expect(owners.filter((owner) => owner === id)).toHaveLength(slotsAfter);
  }
});

test('a plan refuses what the cluster would refuse', async () => {
  const { latest } = await SimulatedCluster.of(1, options);
  const join = { kind: 'join', capacity: 1, host: '', zone: '' } as const;
  expect(() => forecast(latest!, { kind: 'leave', node: 'n1' })).toThrow('no other node can hold them');
  expect(() => forecast(latest!, { kind: 'leave', node: 'n9' })).toThrow('no node is named');
  expect(() => forecast(latest!, { ...join, node: 'n1' })).toThrow('a member already');
  expect(() => forecast(latest!, { ...join, node: 'n2', capacity: -1 })).toThrow('a capacity is a number');
});
