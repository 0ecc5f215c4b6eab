import { expect, test } from 'vitest';
import { decode, encode } from '../../src/base/codec.ts';
import { defineApp, event, unit } from '../../src/index.ts';
import type { Ledger } from '../../src/keeper/ledger.ts';
import { decodeTopology, encodeTopology } from '../../src/topology/encoding.ts';
import { isSettled } from '../../src/topology/health.ts';
import { isUnderReplicated, type Topology } from '../../src/topology/topology.ts';
import { simulate } from '../promises/simulation.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { scatter } from './scatter.ts';

const Add = event<{ key: string }>('add', { key: 'key' }).returns<number>();
const counter = unit('counter', { state: () => ({ n: 0 }) }).on(Add, (_, ctx) => ctx.reply(++ctx.state.n));
const keys = Array.from({ length: 150 }, (_, at) => `key${at}`);

async function eightNodes() {
  const cluster = await SimulatedCluster.of(8, { app: () => defineApp({ units: [counter] }), settings: { slots: 64 } });
  const client = await cluster.connect();
  const addAll = () => cluster.scheduler.settle(Promise.all(keys.map((key) => client.request(Add, { key }))));
  await addAll();
  return { cluster, addAll };
}

function peerCounts({ members, owners, inSync }: Topology): number[] {
  return members.map(({ id }) => new Set(inSync.filter((_, slot) => owners[slot] === id).flat()).size - 1);
}

/** Stops every node, and has the plan in the voters' folders spread each node's backups over all others. */
function planScattered(cluster: SimulatedCluster): void {
  for (const machine of cluster.machines) machine.kill();
  for (const { durable } of cluster.machines.map(({ folder }) => folder)) {
    const kept = decode<Ledger['kept']>(durable.bytes!);
    const value = kept.vote.accepted?.value;
    if (!value) continue;
    const topology = decodeTopology(value.bytes);
    Object.assign(value, {
      bytes: encodeTopology({ ...topology, backups: scatter(topology.plan, topology.members, 2) }),
    });
    durable.bytes = Buffer.from(encode(kept));
  }
}

test('a cluster whose backups lie on all nodes gathers them by itself, and is never short of a copy', async () => {
  const { cluster, addAll } = await eightNodes();
  await cluster.scheduler.run(500);
  planScattered(cluster);

  const { plan } = cluster.latest!;
  const seen: Topology[] = [];
  cluster.onStart = ({ host }) => host.watchers.add((topology) => seen.push(topology));
  for (const machine of cluster.machines) machine.start();
  await cluster.scheduler.until(() => seen.some((it) => isSettled(it) && Math.min(...peerCounts(it)) > 3));
  let total = 1;
  while (Math.max(...peerCounts(cluster.latest!)) > 2 && total++ < 100) {
    expect(await addAll()).toEqual(keys.map(() => total));
  }
  await cluster.healthy();
  expect(total, 'it served meanwhile').toBeGreaterThan(1);
  expect(peerCounts(cluster.latest!)).toEqual(Array(8).fill(2));
  expect(cluster.latest!.plan).toEqual(plan);
  expect(seen.filter((it) => it.owners.some((_, slot) => isUnderReplicated(it, slot)))).toEqual([]);
  cluster.machine('n3').cutPower();
  expect(await addAll()).toEqual(keys.map(() => total + 1));
});

test("a failed node's two peers take its slots, and soon after the grace period all nodes are even again", async () => {
  const { cluster, addAll } = await eightNodes();
  const counts = () =>
    cluster.running.map(({ id }) => cluster.latest!.owners.filter((it) => it === id).length).sort((a, b) => a - b);
  cluster.machines.find(({ id }) => id !== cluster.latest!.keeper)!.cutPower();
  expect(await addAll()).toEqual(keys.map(() => 2));
  expect(counts()).toEqual([8, 8, 8, 8, 8, 12, 12]);
  expect(await cluster.healthy()).toBeLessThan(11_000);
  expect(counts()).toEqual([9, 9, 9, 9, 9, 9, 10]);
  expect(await addAll()).toEqual(keys.map(() => 3));
});

test('the promises hold on eight nodes that join, leave and die', async () => {
  const faults = ['join', 'leave', 'capacity', 'kill'];
  expect((await simulate(1, { nodes: 8, faults, feeds: false })).calls).toBeGreaterThan(5);
});
