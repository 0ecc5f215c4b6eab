import { expect, test } from 'vitest';
import { autoCapacity, measureCapacity, parseCapacity } from '../../src/placement/capacity.ts';

const gibibyte = 2 ** 30;
const machine = { cores: 4, memoryBytes: 8 * gibibyte, processes: 1 };

function steppingClock(stepMs: number) {
  let nowMs = 0;
  return { now: () => (nowMs += stepMs) };
}

test('a capacity is given, derived or measured', () => {
  expect(['2', '0', '.5', 1e-6, 'auto', 'measure'].map(parseCapacity)).toEqual([2, 0, 0.5, 1e-6, 'auto', 'measure']);
});

test.each(['', ' ', '-1', 'fast', '0x10', '1e99', '2 cores', Number.NaN, Infinity])(
  'capacity %j is refused',
  (given) => {
    expect(() => parseCapacity(given)).toThrow(/capacity must be "auto", "measure"/);
  },
);

test('a process counts one core at most, and less where cores or memory are short', () => {
  expect(autoCapacity(machine)).toBe(1);
  expect(autoCapacity({ ...machine, processes: 8 })).toBe(0.5);
  expect(autoCapacity({ ...machine, memoryBytes: gibibyte / 8 })).toBe(0.25);
  expect(autoCapacity({ ...machine, cores: 0.0001 })).toBeGreaterThan(0);
});

test('a core half as fast measures half, and a small difference measures the same', () => {
  const [fast, alike, slow] = [1.6, 1.7, 3.2].map((roundMs) => measureCapacity(machine, steppingClock(roundMs)));
  expect(alike).toBe(fast);
  expect(slow! / fast!).toBeCloseTo(0.5, 1);
});
