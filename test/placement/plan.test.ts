import { expect, test } from 'vitest';
import { decode, encode } from '../../src/base/codec.ts';
import { slotOf } from '../../src/base/hash.ts';
import { seededRandom } from '../../src/base/random.ts';
import { found, join, leave, movedSlots, type Plan, planFromRows, resize, swap } from '../../src/placement/plan.ts';

const holders = (...capacities: number[]) => capacities.map((capacity, at) => ({ id: `n${at}`, capacity }));
const rowOf = (plan: Plan, id: string) => plan.rows.find((row) => row.id === id)!;
const held = (plan: Plan) => Object.fromEntries(plan.rows.map((row) => [row.id, row.slots.length]));

/** Checks that the load table is true and sorted, and returns the largest distance from a share. */
function audit(plan: Plan) {
  const total = plan.rows.reduce((sum, row) => sum + row.capacity, 0);
  const distances = plan.rows.map((row) => Math.abs(row.slots.length - (plan.owners.length * row.capacity) / total));
  expect(distances.every((distance, at) => at === 0 || distance <= distances[at - 1]! + 1e-9)).toBe(true);
  expect(plan.rows.every((row) => row.slots.every((slot) => plan.owners[slot] === row.id))).toBe(true);
  expect(plan.rows.reduce((sum, row) => sum + row.slots.length, 0)).toBe(plan.owners.length);
  return distances[0]!;
}

test('founding serves nodes their share, by capacity, in shuffled order', () => {
  const plan = found(1000, holders(1, 3, 4, 2, 0), 7);
  expect(held(plan)).toEqual({ n0: 100, n1: 300, n2: 400, n3: 200, n4: 0 });
  expect(new Set(plan.owners.slice(0, 100)).size).toBe(4);
  expect(audit(plan)).toBe(0);
});

test('one look in the slot table spreads keys by capacity', () => {
  const { owners } = found(4096, holders(1, 3), 1);
  const keys = Array.from({ length: 20_000 }, (_, at) => `key-${at}`);
  expect(keys.filter((key) => owners[slotOf(key, 4096)] === 'n1').length / keys.length).toBeCloseTo(0.75, 1);
});

test('the same seed gives the same tables in any order of holders, and after storage', () => {
  const given = holders(0.1, 0.7, 0.3, 0.3, 1.9);
  const plan = found(256, given, 5);
  expect(found(256, given.toReversed(), 5)).toEqual(plan);
  expect(found(256, given, 6).owners).not.toEqual(plan.owners);
  expect(planFromRows(256, decode<Plan>(encode(plan)).rows.toReversed())).toEqual(plan);
});

test.each([
  [2, 8],
  [20, 60],
])('through churn among %i to %i nodes, all stay within 1.1 slots and nothing else moves', (fewest, most) => {
  const random = seededRandom(most);
  const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)]!;
  const capacity = () => pick([0.5, 1, 1, 2, 3, 8]);
  let plan = found(1024, holders(...Array.from({ length: fewest }, capacity)), 1);
  for (let step = 0; step < 1000; step++) {
    const before = plan;
    const roll = random();
    let moves: (slot: number) => boolean;
    if (roll < 0.15) {
      const row = pick(plan.rows);
      plan = resize(plan, row.id, capacity(), step);
      const grew = rowOf(plan, row.id).capacity > row.capacity;
      moves = (slot) => (grew ? plan : before).owners[slot] === row.id;
    } else if (plan.rows.length < fewest + 2 || (roll < 0.7 && plan.rows.length < most)) {
      plan = join(plan, { id: `j${step}`, capacity: capacity() }, step);
      moves = (slot) => plan.owners[slot] === `j${step}`;
    } else {
      const ids = [pick(plan.rows).id, pick(plan.rows).id];
      plan = leave(plan, ids, step);
      moves = (slot) => ids.includes(before.owners[slot]!);
    }
    expect(movedSlots(before, plan).every(moves)).toBe(true);
    expect(audit(plan)).toBeLessThanOrEqual(1.1);
  }
});

test('no step changes the plan that it was given', () => {
  const plan = found(64, holders(1, 2, 3), 1);
  const copy = structuredClone(plan);
  join(plan, { id: 'new', capacity: 2 }, 1);
  leave(plan, ['n1'], 1);
  resize(plan, 'n2', 0, 1);
  swap(plan, [[rowOf(plan, 'n0').slots[0]!, rowOf(plan, 'n1').slots[0]!]]);
  expect(plan).toEqual(copy);
});

test('capacity 0 holds nothing, the last holder may leave, and a first may join', () => {
  const drained = resize(found(16, holders(1, 1), 1), 'n0', 0, 1);
  expect(held(drained)).toEqual({ n0: 0, n1: 16 });
  expect(movedSlots(drained, join(drained, { id: 'gateway', capacity: 0 }, 1))).toEqual([]);
  for (const empty of [leave(drained, ['n1'], 1), resize(drained, 'n1', 0, 1), found(16, [], 1)]) {
    expect(empty.owners).toEqual(Array(16).fill(''));
    expect(join(empty, { id: 'first', capacity: 2 }, 1).owners).toEqual(Array(16).fill('first'));
  }
});

test('a swap exchanges two owners and keeps every count', () => {
  const plan = found(64, holders(1, 3), 1);
  const [a, b] = [rowOf(plan, 'n0').slots[2]!, rowOf(plan, 'n1').slots[5]!];
  const swapped = swap(plan, [[a, b]]);
  expect(new Set(movedSlots(plan, swapped))).toEqual(new Set([a, b]));
  expect(audit(swapped)).toBe(0);
  expect(swap(swapped, [[a, b]])).toEqual(plan);
});

test('among 1,000 nodes a join rebuilds nothing and shares the untouched lists', () => {
  const plan = found(65_536, holders(...Array.from({ length: 1000 }, (_, at) => 1 + (at % 4))), 1);
  const joined = join(plan, { id: 'new', capacity: 2 }, 2);
  const lists = new Set(plan.rows.map((row) => row.slots));
  expect(joined.rows.filter((row) => lists.has(row.slots)).length).toBeGreaterThan(940);
  expect(audit(joined)).toBeLessThanOrEqual(1.1);
});
