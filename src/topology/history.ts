import type { Member, NodeId, Topology } from './topology.ts';

export interface HistoryEntry {
  /** When this node learned of it. */
  readonly wallMs: number;
  readonly epoch: number;
  readonly node: NodeId;
  /** Reads on from the node's id: `joined`, `is down`. */
  readonly what: string;
}

/** A few screens of a dashboard. */
const entriesMax = 500;

/** What has happened to the members lately, oldest first, as told by the topologies that one node saw. */
export class History {
  #entries: readonly HistoryEntry[] = [];
  #last: Topology | undefined;

  get entries(): readonly HistoryEntry[] {
    return this.#entries;
  }

  /** Returns the entries that this topology adds. */
  record(topology: Topology, wallMs: number): HistoryEntry[] {
    const added = [...differences(this.#last, topology)].map(([node, what]) => {
      return { wallMs, epoch: topology.epoch, node, what };
    });
    this.#last = topology;
    if (added.length > 0) this.#entries = [...this.#entries, ...added].slice(-entriesMax);
    return added;
  }
}

function* differences(before: Topology | undefined, after: Topology): Generator<[NodeId, string]> {
  const earlier = new Map(before?.members.map((member) => [member.id, member]));
  for (const member of after.members) {
    const old = earlier.get(member.id);
    earlier.delete(member.id);
    for (const what of before ? changesOf(old, member) : [`is ${member.state}`]) yield [member.id, what];
  }
  for (const id of earlier.keys()) yield [id, 'was removed'];
  if (before?.keeper !== after.keeper) yield [after.keeper, 'is the keeper'];
  const votes = (topology: Topology | undefined, folder: string): boolean =>
    topology?.voters.some((voter) => voter.folder === folder) ?? false;
  for (const { id, folder } of before?.voters ?? []) if (!votes(after, folder)) yield [id, 'votes no more'];
  for (const { id, folder } of after.voters) if (!votes(before, folder)) yield [id, 'is a voter'];
}

function* changesOf(old: Member | undefined, member: Member): Generator<string> {
  const isSameIncarnation = old?.incarnation === member.incarnation;
  if (!isSameIncarnation) yield !old ? 'joined' : old.copy === member.copy ? 'returned' : 'returned without its data';
  if (member.departing && !old?.departing) yield 'is to be removed';
  if (member.state !== (isSameIncarnation ? old.state : 'quiet')) yield `is ${member.state}`;
  if (member.retired && !old?.retired) yield 'left the plan';
  if (old && old.capacity !== member.capacity) yield `has capacity ${member.capacity}`;
}
