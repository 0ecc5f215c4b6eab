// A node that comes back says where its log ends, and the topology keeps that for the nodes that share its slots. One of
// them that was away can then tell whether the others went on from a log that is shorter than it had seen.
import { type Member, memberOf, type NodeId, type Topology } from './topology.ts';

/** What a node finds in its log at start-up. Batch numbers are by the incarnation that wrote them. */
export interface LogAtStart {
  /** Its own latest incarnations from before this process. */
  readonly written: ReadonlyMap<string, number>;
  readonly backedUp: ReadonlyMap<string, number>;
}

export interface LogEnd {
  readonly node: NodeId;
  /** In which the node came back. */
  readonly epoch: number;
  /** The one that wrote the log's end, and its own last batch. */
  readonly incarnation: string;
  readonly written: number;
  readonly peers: readonly LogPeer[];
}

/** A node that was in sync for some of the same slots, such as `slot`, and the last of its batches in the log. */
export interface LogPeer {
  readonly node: NodeId;
  readonly incarnation: string;
  readonly slot: number;
  readonly backedUp: number;
}

/** For each node. One that restarts more often than this while a peer is away has its earliest log taken on trust. */
const logEndsMax = 8;

/** Notes the log of a member that is admitted again. */
export function withLogEnd(topology: Topology, before: Member, log: LogAtStart | undefined): Topology {
  const { id: node, incarnation } = before;
  const written = log?.written.get(incarnation);
  if (!log || written === undefined) return topology;
  const shared = new Map<NodeId, number>();
  for (const [slot, copies] of topology.inSync.entries()) {
    if (copies.includes(node)) for (const peer of copies) if (peer !== node) shared.set(peer, slot);
  }
  const peers = [...shared].map(([peer, slot]): LogPeer => {
    const theirs = memberOf(topology, peer)!.incarnation;
    return { node: peer, incarnation: theirs, slot, backedUp: log.backedUp.get(theirs) ?? 0 };
  });
  const awaited = (topology.logEnds ?? []).filter((end) => isAwaited(topology, end));
  const own = [
    ...awaited.filter((end) => end.node === node),
    { node, epoch: topology.epoch, incarnation, written, peers },
  ];
  return { ...topology, logEnds: [...awaited.filter((end) => end.node !== node), ...own.slice(-logEndsMax)] };
}

/** Whether a peer may be away, and not have seen it. One that counts as alive may have died in the same outage. */
function isAwaited(topology: Topology, { peers }: LogEnd): boolean {
  return peers.some((peer) => {
    const member = memberOf(topology, peer.node);
    return member !== undefined && (member.incarnation === peer.incarnation || member.state !== 'up');
  });
}
