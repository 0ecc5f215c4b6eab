import fc from 'fast-check';
import { expect, test } from 'vitest';
import { seededRandom, shuffled } from '../../src/base/random.ts';
import { type Entry, entryOf, layOut } from '../../src/directory/layout.ts';
import { orderFor, regroupSize } from '../../src/directory/order.ts';
import { byPosition } from '../../src/directory/position.ts';
import { contactsOf, nextStep, routeTables } from '../../src/directory/routes.ts';
import { type Group, Tree } from '../../src/directory/tree.ts';

/** Neighbours share a hash, as two ids sometimes do. */
const at = (number: number): Entry => ({ hash: number >> 1, id: `n${number}`, address: '', capacity: number % 5 });
const members = (count: number) =>
  Array.from({ length: count }, (_, number) => ({ id: `n${number}`, address: `a${number}`, capacity: number % 7 }));
const shape = (group: Group<Entry>): unknown[] => [
  group.members.map(({ id }) => id).join(),
  ...group.children.map(shape),
];

function levelsOf(group: Group<Entry>, order: number, isTop = true): number {
  const { length } = group.members;
  if (length > order - 1 || (!isTop && length < Math.ceil(order / 2) - 1)) throw new Error(`a group of ${length}`);
  if (group.children.length === 0) return 1;
  const below = new Set(group.children.map((child) => levelsOf(child, order, false)));
  if (below.size > 1 || group.children.length !== length + 1) throw new Error('a lopsided group');
  return 1 + [...below][0]!;
}

/** The most hops to any member, each hop using only its own routes. */
function worstHops(tree: Tree<Entry>) {
  const tables = routeTables(tree.top);
  const hopsTo = (target: Entry, group = tables.get(target.id)!.top): number => {
    const step = nextStep(tables.get(contactsOf(group, target.hash)[0]!.id)!, target);
    return step.kind === 'group' ? 1 + hopsTo(target, step.group) : step.kind === 'member' ? 2 : Infinity;
  };
  return Math.max(...tree.members().map((member) => hopsTo(member)));
}

test('the order follows from the hop limit and the size, also at exact powers', () => {
  expect([248, 249].map((size) => orderFor(size, 4))).toEqual([9, 11]);
  expect([orderFor(25_000, 5), orderFor(55_000, 6), orderFor(1, 3), orderFor(9, 2)]).toEqual([21, 15, 3, 11]);
  expect(regroupSize(9, 4)).toBe(249);
});

test('under any joins and leaves the tree is a B-tree that holds what a sorted list holds', () => {
  const steps = fc.array(fc.tuple(fc.nat(4), fc.nat(90)), { maxLength: 300, size: 'max' });
  fc.assert(
    fc.property(fc.integer({ min: 2, max: 7 }), steps, (hopLimit, drawn) => {
      const tree = new Tree<Entry>(hopLimit);
      const present = new Set<number>();
      const drain = drawn.map(([, number]) => [0, number] as const);
      for (const [kind, number] of [...drawn, ...drain]) {
        if (kind < 2) tree.remove(at(number));
        else tree.insert([at(number)]);
        present[kind < 2 ? 'delete' : 'add'](number);
        const ids = (list: Entry[]) => list.map(({ id }) => id).join();
        if (ids(tree.members()) !== ids([...present].map(at).sort(byPosition))) return false;
        if (tree.size !== present.size || levelsOf(tree.top, tree.order) >= hopLimit) return false;
      }
      return true;
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('a full group splits at its middle; a leave borrows, merges, or promotes a neighbour', () => {
  const tree = new Tree<Entry>(9);
  tree.insert([1, 2, 3, 4].map(at));
  expect(shape(tree.top)).toEqual(['n2', ['n1'], ['n3,n4']]);
  tree.remove(at(1));
  expect(shape(tree.top)).toEqual(['n3', ['n2'], ['n4']]);
  tree.insert([at(1)]);
  tree.remove(at(3));
  expect(shape(tree.top)).toEqual(['n2', ['n1'], ['n4']]);
  tree.remove(at(4));
  expect(shape(tree.top)).toEqual(['n1,n2']);
});

test.each([2, 3, 4, 5, 6])('no lookup takes over %i hops after joins in id order, nor after heavy churn', (limit) => {
  const tree = new Tree<Entry>(limit);
  for (const entry of members(700).map(entryOf).sort(byPosition)) {
    tree.insert([entry]);
    expect(levelsOf(tree.top, tree.order)).toBeLessThan(limit);
  }
  expect(worstHops(tree)).toBeLessThanOrEqual(limit);
  const random = seededRandom(limit);
  for (let round = 0; round < 8; round++) {
    for (const entry of shuffled(tree.members(), random).slice(tree.size >> 2)) tree.remove(entry);
    expect(worstHops(tree)).toBeLessThanOrEqual(limit);
    for (let count = 0; count < 600; count++)
      tree.insert([entryOf({ id: `${round}-${count}`, address: '', capacity: 1 })]);
    expect(worstHops(tree)).toBeLessThanOrEqual(limit);
  }
});

test('super nodes have the highest capacity, a large network has several, and routes stay within 2M', () => {
  const tree = layOut(members(2000), [], 3);
  const tables = routeTables(tree.top);
  const { top } = tables.get('n0')!;
  const highest = tree.top.members.map((member) => member.capacity).sort((a, b) => b - a);
  expect(contactsOf(top, 0).map((member) => member.capacity)).toEqual(highest.slice(0, 5));
  expect(new Set([0, 1, 2, 3].map((spread) => contactsOf(top, spread)[0])).size).toBe(4);
  const sizes = [...tables.values()].map((routes) => routes.members.length + routes.children.length + 1);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(2 * tree.order);
});

test('the same members in any order give the same tree, and a crash changes only the groups around it', () => {
  const all = members(500);
  const crashed = layOut(all.slice(2), ['n0', 'n1'], 3);
  expect(layOut(shuffled(all.slice(2), seededRandom(1)), ['n1', 'n0'], 3).top).toEqual(crashed.top);
  expect(crashed.size).toBe(498);
  const before = new Set(shape(layOut(all, [], 3).top).flat());
  expect(
    shape(crashed.top)
      .flat()
      .filter((group) => !before.has(group)).length,
  ).toBeLessThanOrEqual(5);
});
