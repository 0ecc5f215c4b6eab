// What the topology remembers of the app itself, whether that is deployed or the nodes' own.
import type { Manifest } from '../app/manifest.ts';
import type { Renames } from '../app/renames.ts';
import type { Topology } from './topology.ts';

export const renamesKey = 'renames';
export const manifestKey = 'manifest';

export function renamesIn(topology: Topology | undefined): Renames {
  return (topology?.values.get(renamesKey) as Renames | undefined) ?? [];
}

/** Of the code that started last. Nothing in a cluster that has only run 0.1.0, or no code. */
export function manifestIn(topology: Topology): Manifest | undefined {
  return topology.values.get(manifestKey) as Manifest | undefined;
}

/** A restored cluster's data lies where the snapshot's cluster kept it, so its renames come first. */
export function restoredRenames(own: Renames, snapshot: Renames): Renames {
  const find = (kind: string, name: string) => snapshot.find((it) => it[0] === kind && it[1] === name);
  const others = own.filter(([kind, name]) => !find(kind, name));
  const moved = others.map(([kind, name, storedAs]) => [kind, name, find(kind, storedAs)?.[2] ?? storedAs] as const);
  return [...snapshot, ...moved.filter(([, name, storedAs]) => name !== storedAs)];
}
