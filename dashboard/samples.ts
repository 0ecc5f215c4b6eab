import type { ClusterStatus, NodeStatus } from '../src/client/status.ts';

/** Five minutes of them. */
const samplesMax = 300;

export interface Sample {
  readonly wallMs: number;
  readonly status: ClusterStatus;
}

export function withSample(samples: readonly Sample[], status: ClusterStatus): Sample[] {
  return [...samples, { wallMs: Date.now(), status }].slice(-samplesMax);
}

/** The mean time of the nodes' commits between two samples, if there were any. */
export function commitMs(nodes: readonly NodeStatus[], before: Sample | undefined): number | undefined {
  let [commits, totalMs] = [0, 0];
  for (const node of nodes) {
    const earlier = before?.status.nodes.find(({ id }) => id === node.id);
    // A node that has restarted counts from nothing again.
    if (earlier?.commits === undefined || !(node.commits! > earlier.commits)) continue;
    commits += node.commits! - earlier.commits;
    totalMs += Math.max(0, node.commitMs! - earlier.commitMs!);
  }
  return commits > 0 ? totalMs / commits : undefined;
}
