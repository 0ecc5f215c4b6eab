import type { HistoryEntry } from '../../topology/history.ts';
import { isAlive, isUnderReplicated, type Topology } from '../../topology/topology.ts';

/** What the dashboard draws of one epoch. */
export interface Layout {
  /** Differs for any other epoch, and for any other cluster that comes to have this address. */
  readonly version: string;
  /** The node that tells it. */
  readonly node: string;
  readonly members: readonly string[];
  /** By slot: an index into `members`, or -1 while no live node owns it. */
  readonly owners: readonly number[];
  /** By slot: the member that it is to move to, or -1. The plan keeps a node that is down for a while, which gets none. */
  readonly targets: readonly number[];
  /** The slots that have fewer copies than they should. */
  readonly thin: readonly number[];
  readonly history: readonly HistoryEntry[];
}

export const versionOf = ({ cluster, epoch }: Topology): string => `${cluster}.${epoch}`;

export function layoutOf(node: string, topology: Topology, history: readonly HistoryEntry[]): Layout {
  const { members, owners, plan } = topology;
  const indexes = new Map(members.map((member, index) => [member.id, isAlive(member) ? index : -1]));
  const indexOf = (id: string): number => indexes.get(id) ?? -1;
  return {
    version: versionOf(topology),
    node,
    history,
    members: members.map(({ id }) => id),
    owners: owners.map(indexOf),
    targets: plan.owners.map((id, slot) => (id === owners[slot] ? -1 : indexOf(id))),
    thin: [...owners.keys()].filter((slot) => isUnderReplicated(topology, slot)),
  };
}
