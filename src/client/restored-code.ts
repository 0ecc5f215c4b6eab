import { checkApart, compare, placed } from '../app/manifest.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { manifestIn, renamesIn, restoredRenames } from '../topology/declared.ts';
import type { Topology } from '../topology/topology.ts';
import type { SnapshotHead } from './snapshot.ts';

/** Warnings of what the cluster's code would not find in the snapshot, or misread. Throws if it would mix data. */
export function checkCodeFor(topology: Topology, { manifest: theirs = [], renames = [] }: SnapshotHead): string[] {
  const own = manifestIn(topology);
  if (!own) return [];
  const all = restoredRenames(renamesIn(topology), renames);
  try {
    checkApart(own, all);
  } catch (error) {
    throw new SlotmeshError('BAD_INPUT', `after this restore, ${messageOf(error)}`);
  }
  const { risks } = compare(theirs, placed(own, all));
  return risks.map(({ change, remedy }) => `since the snapshot, ${change}; if that strands data, ${remedy}`);
}
