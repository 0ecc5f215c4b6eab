import { expect, test } from 'vitest';
import { foundingSettings } from '../../src/topology/settings.ts';

test('a cluster is not founded with a misspelt durability, under which lost slots would restart empty', () => {
  expect(foundingSettings({ durability: 'memory' }).durability).toBe('memory');
  expect(() => foundingSettings({ durability: 'Disk' as never })).toThrow('--durability must be disk or memory: Disk');
});
