import { expect, onTestFinished, test, vi } from 'vitest';
import { configOf } from '../../src/node/config.ts';

const config = (options) => configOf({ secret: 's'.repeat(32), ...options }, 'silent');

test("a node's options have the names of its flags", async () => {
  const flags = { id: 'a', join: '127.0.0.1:1,[::1]:2', service: 'shop', copies: 3, minCopies: 2, stuckMs: 5000 };
  expect(await config(flags)).toMatchObject({
    join: ['127.0.0.1:1', '[::1]:2'],
    services: ['shop'],
    settings: { copies: 3, minCopies: 2 },
    stuckMs: 5000,
  });
});

test.each([
  { label: { tier: 'gold', racks: '1,2' } },
  { label: 'tier=gold,racks=1,2' },
  { label: ['tier=gold', 'racks=1,2'] },
  { labels: { tier: 'gold', racks: '1,2' } },
])('labels can be written as %j', async (options) => {
  expect((await config(options)).labels).toEqual({ tier: 'gold', racks: '1,2' });
});

test.each([['gold'], ['=gold'], [{ rack: 1 }], [[7]], [7]])('the label %j is refused', async (label) => {
  await expect(config({ label })).rejects.toThrow(/a label is KEY=VALUE/);
});

test("the memory for state follows a control group's limit, and the nodes that share it", async () => {
  const limit = vi.spyOn(process, 'constrainedMemory');
  onTestFinished(() => limit.mockRestore());
  limit.mockReturnValue(512 * 2 ** 20);
  expect((await config({})).stateMemoryMb).toBe(160);
  limit.mockReturnValue(1536 * 2 ** 20);
  expect((await config({})).stateMemoryMb).toBe(256);
  expect((await config({ processes: 3 })).stateMemoryMb).toBe(160);
});

test.each([0, -1, 1.5, Number.NaN, 'many'])('%s processes are refused', async (processes) => {
  await expect(config({ processes })).rejects.toThrow(/processes must be a whole number/);
});

test('the memory for state is a number of megabytes, and not a uselessly small one', async () => {
  expect((await config({ stateMemoryMb: 2048 })).stateMemoryMb).toBe(2048);
  for (const stateMemoryMb of [1, '1GB', Number.NaN])
    await expect(config({ stateMemoryMb })).rejects.toThrow(/16 MB or more/);
});
