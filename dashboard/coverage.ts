// The topology changes only by agreement. Without a keeper it goes on listing dead nodes as up, and as owners.
import type { ClusterStatus, NodeStatus } from '../src/client/status.ts';

/** Listed as a live member, and yet it serves nothing, as far as this node can tell. */
export const isIdle = ({ silent, hasLease }: NodeStatus): boolean => silent || hasLease === false;

/** Whether the figures leave out slots, because their owners are down or gave no answer. */
export function isPartial({ nodes, slots }: ClusterStatus): boolean {
  return nodes.reduce((sum, node) => sum + (node.state === 'down' || node.silent ? 0 : node.slots), 0) < slots;
}

/** "Nothing" is true only of the slots that were heard from. */
export function nothing(status: ClusterStatus, claim: string): string {
  return isPartial(status) ? `${claim}, in the slots that answer.` : `${claim}.`;
}
