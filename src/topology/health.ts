import { isAlive, type NodeId, type Topology, wantedCopies } from './topology.ts';

/** What one node knows of the cluster's ability to agree. */
export interface MembershipStatus {
  /** The keeper, while this node hears from it. */
  readonly keeper: NodeId | undefined;
  readonly voters: NodeId[];
  /** No change of voters is due, and a cluster of three or more could lose any one of them now. */
  readonly votersInPlace: boolean;
  /** While there is no keeper: a sentence that says whom this node waits for. */
  readonly waitingFor: string | undefined;
}

/** Every slot is served, where the plan wants it and fully copied, on sound disks, and the voters are in place. */
export function isHealthy(topology: Topology, status: MembershipStatus): boolean {
  if (status.keeper === undefined || !status.votersInPlace || topology.quiet.length > 0) return false;
  return isSettled(topology);
}

/** A topology never changes, and going through its slots again and again is much of what an idle keeper would do. */
const settled = new WeakMap<Topology, boolean>();

/** Every live member is up on a sound disk, and every slot is where the plan wants it and fully copied. */
export function isSettled(topology: Topology): boolean {
  if (!settled.has(topology)) settled.set(topology, checkSettled(topology));
  return settled.get(topology)!;
}

function checkSettled(topology: Topology): boolean {
  const alive = topology.members.filter(isAlive);
  if (alive.some(({ state, disk = 'ok' }) => state !== 'up' || disk !== 'ok')) return false;
  const up = new Set(alive.map(({ id }) => id));
  return topology.owners.every((owner, slot) => {
    const wanted = wantedCopies(topology, slot);
    const inSync = topology.inSync[slot]!;
    const isCopied = inSync.length === wanted.length && wanted.every((node) => up.has(node) && inSync.includes(node));
    return owner === wanted[0] && isCopied && wanted.length >= topology.settings.minCopies;
  });
}
