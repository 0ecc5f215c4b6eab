import type { Survivors } from '../client/status.ts';
import { comparePositions, type Position } from '../storage/contract.ts';
import { isAlive, type Member, type NodeId, type Topology } from '../topology/topology.ts';

/** Asks the live members for their copies of the slots that would have none in sync without this node. */
export async function survivorsWithout(
  node: NodeId,
  { members, inSync, stranded, births }: Topology,
  positionsOn: (member: Member, slots: readonly number[]) => Promise<Position[]>,
): Promise<Survivors> {
  const alive = members.filter(isAlive);
  const isDown = !alive.some(({ id }) => id === node);
  const slots = [
    ...stranded.flatMap((it) => (it.node === node || it.isGivenUp ? it.slots : [])),
    ...[...inSync.keys()].filter((slot) => isDown && inSync[slot]!.join() === node),
  ].sort((a, b) => a - b);
  // A member that has only just died fails this, and the caller asks again until it counts as down.
  const positions = await Promise.all(alive.map((member) => positionsOn(member, slots)));
  const holders = slots.map((slot, at) => {
    const copies = alive.map(({ id }, index) => ({ id, position: positions[index]![at]! }));
    const [best] = copies.sort((a, b) => comparePositions(b.position, a.position));
    return best!.position.epoch >= births[slot]! ? best!.id : undefined;
  });
  const slotsOn = (id: NodeId | undefined): number[] => slots.filter((_, at) => holders[at] === id);
  return {
    older: alive.map(({ id }) => ({ node: id, slots: slotsOn(id) })).filter((it) => it.slots.length > 0),
    empty: slotsOn(undefined),
    awaited: slots.length > 0 ? members.filter((it) => !isAlive(it) && it.id !== node).map(({ id }) => id) : [],
  };
}
