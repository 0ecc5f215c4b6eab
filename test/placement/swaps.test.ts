import { expect, test } from 'vitest';
import { seededRandom } from '../../src/base/random.ts';
import { allowances, chooseSwaps } from '../../src/placement/swaps.ts';

const limits = { pairsMax: 8, isResting: () => false, gainMin: 0.01 };

test('on steady figures, no round raises the highest load, and the rounds end even if no slot rests', () => {
  let swaps = 0;
  for (let seed = 0; seed < 200; seed++) {
    const random = seededRandom(seed);
    const work = Array.from({ length: 120 }, (_, slot) => ({ slot, busy: random() ** 8, events: 1e6 }));
    const owners = work.map(({ slot }) => slot % 5);
    const allowed = [1, 1, 1, 1, 0.5 + random() / 2];
    const nodes = () =>
      allowed.map((allowance, at) => ({
        id: `n${at}`,
        allowance,
        slots: work.filter(({ slot }) => owners[slot] === at),
      }));
    const highest = () => Math.max(...nodes().map((n) => n.slots.reduce((sum, s) => sum + s.busy, 0) / n.allowance));
    for (let round = 0, pairs = chooseSwaps(nodes(), limits); pairs.length > 0; pairs = chooseSwaps(nodes(), limits)) {
      const before = highest();
      expect(new Set(pairs.flat()).size).toBe(2 * pairs.length);
      for (const [hot, cold] of pairs) [owners[hot], owners[cold]] = [owners[cold]!, owners[hot]!];
      expect(highest()).toBeLessThanOrEqual(before);
      expect(++round, `seed ${seed}`).toBeLessThan(20);
      swaps += pairs.length;
    }
  }
  expect(swaps).toBeGreaterThan(200);
});

test("a node's hottest slot stays, as does a resting one, and figures from a few events move nothing", () => {
  const nodes = (events) =>
    [
      [0.3, 0.2, 0.1],
      [0.02, 0.01, 0],
    ].map((row, at) => ({
      id: `n${at}`,
      allowance: 1,
      slots: row.map((busy, n) => ({ slot: 3 * at + n, busy, events })),
    }));
  expect(chooseSwaps(nodes(1000), limits).map(([hot]) => hot)).toEqual([1, 2]);
  expect(chooseSwaps(nodes(1000), { ...limits, isResting: (slot) => slot === 1 })).toEqual([[2, 5]]);
  expect(chooseSwaps(nodes(2), limits)).toEqual([]);
});

test('slowness is allowed for only as far as a lower capacity declares it', () => {
  const node = (capacity, costMs) => ({ capacity, eventsPerSecond: 100, busy: costMs / 10 });
  expect(allowances([node(2, 1), node(1, 1), node(1, 2), node(1, 8)])).toEqual([1, 0.5, 1, 1]);
  expect(allowances([node(1, 1), node(1, 3), { capacity: 1, eventsPerSecond: 0, busy: 0 }])).toEqual([1, 1, 1]);
});
