import { hashText } from '../base/hash.ts';
import type { Topology } from './topology.ts';

/** The entry of the topology's `values` that says where the cluster's data came from. */
export const originKey = 'origin';

export interface Origin {
  /** The tags of the clusters that held the data before, oldest first. */
  readonly ancestors: readonly number[];
  readonly isRestored: boolean;
}

/** Data and cursors of format 1 name no cluster, so all that wrote it count as one. */
export const format1Tag = 0;

export const upgradedOrigin: Origin = { ancestors: [format1Tag], isRestored: false };

/** Every cursor lists them, at seven characters each. */
const ancestorsMax = 8;

/** Short enough for a cursor. Part of the stored format. */
const tagOf = (cluster: string): number => hashText(cluster) || 1;

/** The past that the cluster's topics continue. `clusters` ends with its own tag. */
export function lineageOf({ cluster, rewoundAt, values }: Topology): {
  clusters: number[];
  rewoundAt: number;
  hasForked: boolean;
} {
  const { ancestors = [], isRestored = false } = (values.get(originKey) as Origin | undefined) ?? {};
  return { clusters: [...ancestors, tagOf(cluster)], rewoundAt, hasForked: isRestored || rewoundAt > 0 };
}

/** For a cluster that is filled from a snapshot of the last of `clusters`. */
export function restoredOrigin(cluster: string, clusters: readonly number[] = [format1Tag]): Origin {
  return { ancestors: clusters.filter((tag) => tag !== tagOf(cluster)).slice(-ancestorsMax), isRestored: true };
}
