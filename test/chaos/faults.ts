import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { cp, rename, rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Random, shuffled } from '../../src/base/random.ts';
import { graceMs } from '../../src/leases/periods.ts';
import type { Cluster } from '../cluster/harness/cluster.ts';
import type { NodeProcess } from '../cluster/harness/node-process.ts';
import type { SlowDisks } from '../cluster/harness/slow-disks.ts';
import { until } from '../cluster/harness/until.ts';

export interface Fault {
  readonly name: string;
  /** How often it is chosen, against the others. */
  readonly weight: number;
  /** Starts again what it stopped, but most do not wait for the cluster to mend: the next fault may strike first. */
  strike(): Promise<unknown>;
}

/** Nodes that may join beyond the founders' number. */
const joinersMax = 2;

const backupOf = ({ data }: NodeProcess): string => `${data}.backup`;

/** Longer than a test's wait for health, since a whole node's bulky states may have to be copied first. */
export const mended = (cluster: Cluster): Promise<unknown> =>
  until('the cluster to mend', () => cluster.healthy(), 180_000);

/** The faults that fit the cluster as it is now. It never has fewer nodes than `nodesMin`. */
export function faultsOf(cluster: Cluster, nodesMin: number, random: Random, disks: SlowDisks | undefined): Fault[] {
  const [first, second] = shuffled(cluster.running, random) as [NodeProcess, NodeProcess];
  const size = cluster.running.length;
  const upTo = (ms: number): number => random() * ms;

  const kill = async (nodes: readonly NodeProcess[], awayMs: () => number): Promise<void> => {
    await Promise.all(nodes.map((node) => node.kill()));
    await Promise.all(nodes.map((node) => sleep(awayMs()).then(() => node.start())));
  };
  const freeze = async (node: NodeProcess): Promise<void> => {
    node.freeze();
    await sleep(upTo(3000));
    node.thaw();
  };
  const hangDisk = async ({ id }: NodeProcess): Promise<void> => {
    disks!.hang(id);
    await sleep(upTo(8000));
    disks!.mend(id);
  };
  const join = (id: string): Promise<unknown> => cluster.join(id, { env: { ...disks?.envOf(id) } });
  // A process that is still loading has no signal handler, and a node that has not joined cannot leave.
  const serving = ({ id }: NodeProcess): Promise<unknown> =>
    cluster.status(`${id} to serve`, ({ nodes }) => nodes.some((node) => node.id === id && node.handled !== undefined));
  const terminate = async (): Promise<void> => {
    await serving(first);
    assert.equal(await first.terminate(), 0, `${first.id} exits 0 on SIGTERM`);
    await sleep(upTo(1500));
    first.start();
  };
  const leave = async (meanwhile?: () => Promise<void>): Promise<void> => {
    await serving(first);
    await cluster.client.admin.command({ kind: 'leave', node: first.id });
    await meanwhile?.();
    await until(`${first.id} to leave`, () => !first.isRunning, 120_000);
    assert.deepEqual(first.ownEndings.splice(0), [0], `${first.id} exits 0 once it has left`);
  };
  const resize = async (): Promise<void> => {
    await serving(first);
    await cluster.client.admin.command({ kind: 'capacity', node: first.id, capacity: 1 + Math.floor(upTo(3)) });
  };
  const copyFolder = async (): Promise<void> => {
    await serving(first);
    await first.kill();
    await rm(backupOf(first), { recursive: true, force: true });
    await cp(first.data, backupOf(first), { recursive: true });
    first.start();
  };
  // From one healthy cluster to the next, so that no slot loses its last copy.
  const loseFolder = async (node: NodeProcess, replace: () => Promise<void>): Promise<void> => {
    await mended(cluster);
    await node.kill();
    await rm(node.data, { recursive: true });
    await replace();
    await sleep(soon());
    // The nodes that it first joined through may all have left.
    node.start('--join', cluster.running.map(({ address }) => address).join());
    await mended(cluster);
  };
  const backedUp = cluster.running.find((node) => existsSync(backupOf(node)));
  const soon = (): number => upTo(2500);

  return [
    { name: 'kill', weight: 4, strike: () => kill([first], soon) },
    { name: 'kill the keeper', weight: 2, strike: async () => kill([await cluster.keeper()], soon) },
    { name: 'kill and restart at once', weight: 2, strike: () => kill([first], () => 0) },
    { name: 'kill for long', weight: 0.5, strike: () => kill([first], () => graceMs + upTo(4000)) },
    { name: 'kill two', weight: 1, strike: () => kill([first, second], soon) },
    { name: 'kill all', weight: 1, strike: () => kill(cluster.running, soon) },
    { name: 'freeze', weight: 3, strike: () => freeze(first) },
    {
      name: 'freeze one and kill another',
      weight: 1,
      strike: () => Promise.all([freeze(first), kill([second], soon)]),
    },
    { name: 'hung disk', weight: disks ? 2 : 0, strike: () => hangDisk(first) },
    { name: 'SIGTERM', weight: 3, strike: terminate },
    { name: 'change a capacity', weight: 1, strike: resize },
    { name: 'copy a folder', weight: backedUp ? 0.5 : 2, strike: copyFolder },
    {
      name: 'put an older copy of a folder back',
      weight: backedUp ? 2 : 0,
      strike: () => loseFolder(backedUp!, () => rename(backupOf(backedUp!), backedUp!.data)),
    },
    { name: 'empty a folder', weight: 1, strike: () => loseFolder(first, async () => {}) },
    { name: 'join', weight: size < nodesMin + joinersMax ? 3 : 0, strike: () => join(`n${cluster.nodes.length}`) },
    { name: 'leave', weight: size > nodesMin ? 2 : 0, strike: () => leave() },
    {
      name: 'leave and kill another',
      weight: size > nodesMin ? 1 : 0,
      strike: () => leave(() => kill([second], soon)),
    },
  ];
}

export function choose(faults: readonly Fault[], random: Random): Fault {
  let left = random() * faults.reduce((sum, { weight }) => sum + weight, 0);
  return faults.find(({ weight }) => {
    left -= weight;
    return left < 0;
  })!;
}
