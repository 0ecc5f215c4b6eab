// The deployed code, as the topology names it. The bundles themselves are in the nodes' data folders.
import type { Topology } from './topology.ts';

export const releasesKey = 'releases';

/** How far `rollback` can go. Every node keeps the bundle of each. */
export const releasesMax = 10;

export interface Release {
  /** Rises with each deploy, and is never used twice. */
  readonly version: number;
  /** The bundle's SHA-256, in hex. */
  readonly hash: string;
  /** The app file's name. */
  readonly name: string;
  readonly bytes: number;
  /** When it was deployed, in epoch milliseconds. */
  readonly time: number;
}

export interface Releases {
  /** Counts deploys and rollbacks, so unlike the running version it only rises. */
  readonly switches: number;
  readonly lastVersion: number;
  /** The running one first, then those that `rollback` would return to. */
  readonly history: readonly Release[];
}

/** Nothing in a cluster that has never had a deploy. */
export function releasesOf(topology: Topology): Releases | undefined {
  return topology.values.get(releasesKey) as Releases | undefined;
}

export function switchesOf(topology: Topology): number {
  return releasesOf(topology)?.switches ?? 0;
}

/** Why a node that was given an app of its own cannot be in this cluster, if it cannot. */
export function ownAppConflict(topology: Topology): string | undefined {
  const running = releasesOf(topology)?.history[0];
  return (
    running &&
    `this node was given its own APP, but the cluster runs deployed code (${running.name}, version ${running.version}); ` +
      'start it without an APP, and it fetches that code itself'
  );
}
