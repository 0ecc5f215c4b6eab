import { type MemberTraits, SimulatedDirectory } from '../simulator/directory.ts';

export const idsOf = (records: readonly { id: string }[]) => records.map(({ id }) => id).sort();
export const plain = { load: 0, freeMemoryBytes: 0, labels: {}, services: [] };

/** A settled tree of three nodes and so many members. */
export async function treeOf(count: number, hopLimit = 3, traits?: (at: number) => MemberTraits, seed = 1) {
  const tree = new SimulatedDirectory(seed, hopLimit);
  const { scheduler } = tree;
  await tree.grow(count, traits);
  await tree.settled();
  const asker = () => tree.nodes.at(-1)!.directory!;
  return {
    tree,
    scheduler,
    find: (filter = {}) => scheduler.settle(asker().find(filter)),
    locate: (id: string) => scheduler.settle(asker().locate(id)),
    all: () => idsOf([...tree.processes.values()]),
    /** The groups that members lead, and not nodes. */
    ledAt: (level: number) => tree.groups.filter((group) => group.level === level && group.route.id[0] === 'm'),
    processOf: ({ address }: { address: string }) => tree.processes.get(address)!,
  };
}
