import { importSource, pathOf } from '../harness/built.ts';
import { picker } from '../harness/load.ts';
import type { Scenario } from './scenario.ts';

type Holder = { readonly id: string; readonly capacity: number };
type Plan = { readonly owners: readonly string[] };

/** What is used here of the placement code, which the package does not export. */
interface Placement {
  found(slotCount: number, holders: readonly Holder[], seed: number): Plan;
  join(plan: Plan, holder: Holder, seed: number): Plan;
  leave(plan: Plan, ids: readonly string[], seed: number): Plan;
}

const nodeCount = 100;
const slotCount = 4096;
const capacityMax = 8;
const replacements = 200;

/** The slot table as a cluster grows to 100 nodes one by one, and then has nodes replaced. No processes run. */
export const balance: Scenario = {
  name: 'balance',
  async run() {
    const placement = await importSource<Placement>(pathOf('src/placement/plan.ts'));
    const pick = picker();
    const holderOf = (step: number): Holder => ({ id: `node-${step}`, capacity: 1 + pick(capacityMax) });
    const holders = [holderOf(0)];
    let plan = placement.found(slotCount, holders, 0);
    let furthest = 0;
    for (let step = 1; step < nodeCount + replacements; step++) {
      if (holders.length === nodeCount) plan = placement.leave(plan, [holders.splice(pick(nodeCount), 1)[0]!.id], step);
      holders.push(holderOf(step));
      plan = placement.join(plan, holders.at(-1)!, step);
      if (holders.length === nodeCount) furthest = Math.max(furthest, furthestOf(plan, holders));
    }
    return { 'furthest from its share, slots': furthest };
  },
};

function furthestOf({ owners }: Plan, holders: readonly Holder[]): number {
  const total = holders.reduce((sum, { capacity }) => sum + capacity, 0);
  const held = new Map<string, number>();
  for (const owner of owners) held.set(owner, (held.get(owner) ?? 0) + 1);
  return Math.max(...holders.map(({ id, capacity }) => Math.abs((held.get(id) ?? 0) - (slotCount * capacity) / total)));
}
