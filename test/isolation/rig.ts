import type { Client } from 'slotmesh';
import type { SimulatedCluster } from '../simulator/cluster.ts';

/** One key for each slot, and where it is. */
export async function placesOf(cluster: SimulatedCluster, client: Client, prefix: string) {
  const bySlot = new Map<number, Awaited<ReturnType<Client['where']>>>();
  for (let index = 0; bySlot.size < cluster.latest!.owners.length; index++) {
    const place = await cluster.scheduler.settle(client.where(`${prefix}${index}`));
    if (!bySlot.has(place.slot)) bySlot.set(place.slot, place);
  }
  return [...bySlot.values()];
}

export async function keysOf(cluster: SimulatedCluster, client: Client, prefix: string): Promise<string[]> {
  return (await placesOf(cluster, client, prefix)).map(({ key }) => key);
}

/** Starts the call for each key at every period, answered or not. The result stops that, and gives the longest wait. */
export function keepCalling<Key>(
  cluster: SimulatedCluster,
  keys: readonly Key[],
  periodMs: number,
  call: (key: Key) => Promise<unknown>,
): () => Promise<number> {
  const { scheduler } = cluster;
  const waitsMs: Promise<number>[] = [];
  const round = (): void => {
    const startMs = scheduler.nowMs;
    for (const key of keys) waitsMs.push(call(key).then(() => scheduler.nowMs - startMs));
    cancel = scheduler.after(periodMs, round);
  };
  let cancel = scheduler.after(0, round);
  return async () => {
    cancel();
    return Math.max(...(await scheduler.settle(Promise.all(waitsMs), 60_000)));
  };
}

/** SIGTERM, and a new start once the process has ended. */
export async function restart(cluster: SimulatedCluster, id: string): Promise<void> {
  await cluster.scheduler.settle(cluster.machine(id).stop(), 10_000);
  cluster.machine(id).start();
}
