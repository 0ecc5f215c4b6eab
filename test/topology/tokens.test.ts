import { expect, test } from 'vitest';
import { activeTokensMax, mergeTokens } from '../../src/topology/tokens.ts';

const token = (id: string, name = '', isRevoked = false) => ({ id, name, secret: 's', createdMs: 1, isRevoked });

test('merged lists revoke what either revokes, and give a name to one working token only', () => {
  const own = [token('1', 'a', true), token('2', 'b'), token('3', 'shop')];
  const others = [token('1', 'a'), token('2', 'b', true), token('4', 'shop'), token('5', 'e', true)];
  const merged = mergeTokens(own, others);
  expect(merged).toEqual([own[0], others[1], own[2], others[3], token('4', 'shop.4')]);
  expect(mergeTokens(merged, others)).toEqual(merged);
});

test('a full list still takes revocations', () => {
  const own = Array.from({ length: activeTokensMax }, (_, at) => token(`own ${at}`));
  expect(mergeTokens(own, [token('1'), token('2', '', true)])).toEqual([...own, token('2', '', true)]);
});
