import { expect, test } from 'vitest';
import { defaultStateMemoryMb } from '../../src/node/state-memory.ts';

const machineOf = (memoryMb: number, cores: number, processes: number) => ({
  memoryBytes: memoryMb * 2 ** 20,
  cores,
  processes,
});

test.each([
  [256, 1, 160],
  [512, 1, 160],
  [1024, 1, 160],
  [2048, 1, 384],
  [4096, 1, 896],
  [4096, 2, 384],
  [65_536, 1, 1024],
])('under a limit of %i MB for %i nodes, each takes %i MB for state', (limitMb, processes, mb) => {
  expect(defaultStateMemoryMb(machineOf(limitMb, 64, processes), true)).toBe(mb);
});

test.each([
  [512, 1, 1, 160],
  [16_384, 8, 1, 384],
  [16_384, 8, 8, 384],
  [16_384, 2, 8, 384],
  [24_576, 2, 3, 1024],
  [131_072, 64, 1, 384],
])('on a machine of %i MB and %i cores, each of %i nodes takes %i MB for state', (memoryMb, cores, processes, mb) => {
  expect(defaultStateMemoryMb(machineOf(memoryMb, cores, processes), false)).toBe(mb);
});
