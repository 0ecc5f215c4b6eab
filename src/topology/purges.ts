// All that a cluster remembers of erasures: the epoch at which it last asked its nodes to purge their data folders.
import type { Topology } from './topology.ts';

const purgeKey = 'purge';

export function purgeEpochOf({ values }: Topology): number {
  return (values.get(purgeKey) as number | undefined) ?? 0;
}

export function withPurge(topology: Topology): Topology {
  return { ...topology, values: new Map(topology.values).set(purgeKey, topology.epoch) };
}
