import type { ClusterStatus, NodeStatus } from '../src/client/status.ts';

const keptMs = 5 * 60_000;
/** Samples come a second apart, or two while a node is silent. */
const gapMs = 3500;

export interface Sample {
  readonly wallMs: number;
  /** None for a time in which the page heard nothing, so that no line or mean reaches across it. */
  readonly nodes: readonly NodeStatus[];
}

export function withSample(samples: readonly Sample[], { nodes }: ClusterStatus, wallMs: number): Sample[] {
  const lastMs = samples.at(-1)?.wallMs ?? wallMs;
  const gap = wallMs - lastMs > gapMs ? [{ wallMs: lastMs + 1, nodes: [] }] : [];
  const recent = (sample: Sample): boolean => sample.wallMs <= wallMs && sample.wallMs > wallMs - keptMs;
  return [...samples, ...gap, { wallMs, nodes }].filter(recent);
}

/** The mean time of the nodes' commits between two samples, if there were any. */
export function commitMs(nodes: readonly NodeStatus[], before: Sample | undefined): number | undefined {
  let [commits, totalMs] = [0, 0];
  for (const node of nodes) {
    const earlier = before?.nodes.find(({ id }) => id === node.id);
    // A node that has restarted counts from nothing again.
    if (earlier?.commits === undefined || !(node.commits! > earlier.commits)) continue;
    commits += node.commits! - earlier.commits;
    totalMs += Math.max(0, node.commitMs! - earlier.commitMs!);
  }
  return commits > 0 ? totalMs / commits : undefined;
}
