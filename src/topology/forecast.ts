import { SlotmeshError } from '../base/errors.ts';
import { apply } from './apply.ts';
import type { Change, Command } from './change.ts';
import { checkCapacity } from './commands.ts';
import { type Identity, memberOf, type NodeId, type Topology, wantedCopies } from './topology.ts';

export type Proposal =
  | Extract<Command, { kind: 'capacity' | 'leave' }>
  | ({ readonly kind: 'join'; readonly node: NodeId } & Pick<Identity, 'capacity' | 'host' | 'zone'>);

/** Where the cluster would come to rest, counted from where its slots are now. */
export interface Forecast {
  /** The epoch from which it was worked out. After another change, other backups may be chosen. */
  readonly epoch: number;
  /** Slots that change owner. `from` is null for a slot that has none now. */
  readonly moves: readonly { readonly from: NodeId | null; readonly to: NodeId; readonly slots: readonly number[] }[];
  /** Slots whose data must be sent to a node that has no copy of them, as owner or as backup. */
  readonly copies: readonly { readonly to: NodeId; readonly slots: readonly number[] }[];
  readonly nodes: readonly { readonly id: NodeId; readonly slotsBefore: number; readonly slotsAfter: number }[];
}

/** What the change would move, by the very steps that the keeper would take. Throws if the keeper would refuse it. */
export function forecast(before: Topology, proposal: Proposal): Forecast {
  const after = apply(before, changeOf(before, proposal));
  const moves = new Map<string, { from: NodeId | null; to: NodeId; slots: number[] }>();
  const copies = new Map<NodeId, { to: NodeId; slots: number[] }>();
  for (const [slot, from] of before.owners.entries()) {
    const wanted = wantedCopies(after, slot);
    const [owner] = wanted;
    if (owner !== undefined && owner !== from) {
      entryOf(moves, `${from} ${owner}`, { from: from || null, to: owner, slots: [] }).slots.push(slot);
    }
    for (const to of wanted)
      if (!before.inSync[slot]!.includes(to)) entryOf(copies, to, { to, slots: [] }).slots.push(slot);
  }
  const ids = new Map([...before.members, ...after.members].map(({ id }) => [id, id]));
  const held = (owners: readonly NodeId[], id: NodeId): number => owners.filter((owner) => owner === id).length;
  return {
    epoch: before.epoch,
    moves: inOrder(moves),
    copies: inOrder(copies),
    nodes: inOrder(ids).map((id) => ({
      id,
      slotsBefore: held(before.owners, id),
      slotsAfter: held(after.plan.owners, id),
    })),
  };
}

function changeOf(topology: Topology, proposal: Proposal): Change {
  if (proposal.kind !== 'join') return { kind: 'command', id: 'forecast', command: proposal };
  const { node: id, capacity, host, zone } = proposal;
  if (id === '') throw new SlotmeshError('BAD_INPUT', "a node's id cannot be empty");
  if (memberOf(topology, id)) throw new SlotmeshError('REFUSED', `"${id}" is a member already; name a new node`);
  checkCapacity(capacity);
  const unknown = { incarnation: 'forecast', folder: 'forecast', copy: 'forecast', address: '' };
  return { kind: 'join', identity: { id, capacity, host, zone, ...unknown }, replaces: undefined };
}

function entryOf<Entry>(entries: Map<string, Entry>, name: string, empty: Entry): Entry {
  if (!entries.has(name)) entries.set(name, empty);
  return entries.get(name)!;
}

function inOrder<Entry>(entries: ReadonlyMap<string, Entry>): Entry[] {
  return [...entries].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true })).map(([, entry]) => entry);
}
