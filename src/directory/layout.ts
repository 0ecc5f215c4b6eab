import { hashText } from '../base/hash.ts';
import { byPosition, type Position, positionOf } from './position.ts';
import { Tree } from './tree.ts';

export interface DirectoryMember {
  readonly id: string;
  readonly address: string;
  readonly capacity: number;
}

export interface Entry extends DirectoryMember, Position {}

export function entryOf({ id, address, capacity }: DirectoryMember): Entry {
  return { hash: positionOf(id).hash, id, address, capacity };
}

/**
 * The one tree for these members. A B-tree's shape depends on its history, which a late node has not seen, so every
 * node plays the same one: all listed members join, and then those that are down leave. A crash or a restart thus
 * changes only the groups around that node.
 */
export function layOut(alive: readonly DirectoryMember[], down: readonly string[], hopLimit: number): Tree<Entry> {
  const absent = down.map((id) => entryOf({ id, address: '', capacity: 0 })).sort(byPosition);
  const tree = new Tree<Entry>(hopLimit);
  tree.insert([...alive.map(entryOf), ...absent].sort(byTurn));
  for (const entry of absent) tree.remove(entry);
  return tree;
}

/** A checksum that two nodes share when `layOut` gives them the same tree. */
export function viewOf(alive: readonly DirectoryMember[], down: readonly string[]): number {
  const lines = alive.map(({ id, address, capacity }) => JSON.stringify([id, address, capacity]));
  return hashText(JSON.stringify([lines.sort(), down.toSorted()]));
}

/** Scrambled, because joins in the directory's own order would leave every group half empty. */
function byTurn(a: Position, b: Position): number {
  return Math.imul(a.hash, 0x9e3779b1) - Math.imul(b.hash, 0x9e3779b1) || byPosition(a, b);
}
