import { expect, test } from 'vitest';
import { toJson } from '../../src/base/json.ts';
import { tableOf } from '../../src/cli/output.ts';
import { sortedLines } from '../../src/cli/sorted-states.ts';

test('JSON has a form for everything that a state may hold', () => {
  const value = [new Set([1n]), new Map([[{ a: 1 }, new Date(0)]]), Buffer.from('hi'), Uint8Array.of(0, 1).subarray(1)];
  expect(toJson(value)).toBe('[["1"],[[{"a":1},"1970-01-01T00:00:00.000Z"]],"aGk=","AQ=="]');
  expect([toJson(undefined), toJson(Buffer.from('hi'))]).toEqual(['null', '"aGk="']);
});

test("a table shows the control characters in users' text instead of obeying them", async () => {
  const table = await tableOf([{ 'a\x07': 'x\x1b[2J\ny', b: { c: '\x9b' } }]);
  expect(table).toContain('x\\u001b[2J\\ny');
  expect(table.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
});

test('states that do not fit in memory are sorted as those that do', async () => {
  const states = Array.from({ length: 1009 }, (_, n) => ({ key: `é\n${(n * 271) % 1009}`, state: n }));
  const rows = [];
  for await (const line of sortedLines(states, 3000)) rows.push(JSON.parse(line));
  expect(rows).toEqual(states.toSorted((one, other) => (one.key < other.key ? -1 : 1)));
});
