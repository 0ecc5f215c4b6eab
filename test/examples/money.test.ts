import { expect, test } from 'vitest';
import { billing, Invoices, Open, SetPlan, Used } from '../../examples/billing/app.ts';
import shop, { Approved, checkout, Place, Restock, stock } from '../../examples/checkout/app.ts';
import { charges } from '../../examples/checkout/provider.ts';
import { day, hour, minute, start } from '../app/rig.ts';

test('checkout: only the orders that succeed keep their stock and their money', async () => {
  const { client, advance } = await start(shop);
  await client.send(Restock, { sku: 'kettle', count: 10 });
  const orders = {
    good: {},
    flaky: {},
    declined: {},
    unreachable: {},
    approved: { cents: 200_000 },
    ignored: { cents: 200_000 },
  };
  orders.greedy = { items: [1, 99].map((count) => ({ sku: 'kettle', count })) };
  for (const [id, own] of Object.entries(orders)) {
    await client.send(Place, { id, card: id, cents: 3900, items: [{ sku: 'kettle', count: 1 }], ...own });
  }
  await advance(23 * hour);
  await client.send(Approved, { id: 'approved' });
  await advance(hour - minute);
  const keysOf = async (eq) => (await client.select(checkout, { by: 'status', eq })).rows.map(({ key }) => key);
  expect(await keysOf('done')).toEqual(['approved', 'flaky', 'good']);
  expect(await keysOf('failed')).toEqual(['declined', 'greedy', 'unreachable']);
  await advance(minute);
  expect((await client.get(checkout, 'ignored')).error).toMatch(/the wait for "approved" timed out/);
  expect(await client.get(stock, 'kettle')).toEqual({ left: 7 });
  expect([...charges.values()].map(({ order }) => order).sort()).toEqual(['approved', 'flaky', 'good']);
});

test("billing: a month ends at the customer's midnight, and a card that fails leaves the next month's invoice alone", async () => {
  const keys = new Set();
  const app = billing(async ({ id }, key) => {
    keys.add(key);
    if (id === 'lima 2030-01') throw new Error('no funds');
  });
  const { client, advance, published } = await start(app, { now: new Date('2030-01-31T12:00Z') });
  await client.send(SetPlan, { plan: 'pro', centsPerCall: 2 });
  await client.send(Open, { customer: 'tokyo', plan: 'pro', timeZone: 'Asia/Tokyo' });
  await client.send(Open, { customer: 'lima', plan: 'pro', timeZone: 'America/Lima' });
  for (const calls of [1, 10, 100]) {
    for (const customer of ['tokyo', 'lima']) await client.send(Used, { customer, calls });
    await advance(12 * hour);
  }
  await advance(30 * day);
  expect((await published(Invoices)).map(({ value }) => `${value.id}: ${value.cents} ${value.status}`)).toEqual([
    'tokyo 2030-01: 2 paid',
    'lima 2030-01: 22 unpaid',
    'tokyo 2030-02: 220 paid',
    'lima 2030-02: 200 paid',
  ]);
  expect(keys.size).toBe(4);
});
