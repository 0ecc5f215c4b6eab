import { expect, test } from 'vitest';
import { verdictsOf } from '../../bench/harness/targets.ts';

test('of several figures for a target, the worst counts', () => {
  const figures = { 'throughput kept': [0.7, 0.6], '10× keys: peak MB a node': [480, 530, 500] };
  const measured = verdictsOf([], { 'many-keys': { figures } }).filter(({ measured }) => measured !== null);
  expect(measured).toMatchObject([
    { measured: 0.6, isMet: true, isHeadline: true },
    { measured: 530, isMet: false, isHeadline: true },
  ]);
});
