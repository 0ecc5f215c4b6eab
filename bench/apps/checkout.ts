// The same workflow as bench/workflow/restate/service.mjs.
import { defineApp, event, unit, workflow } from 'slotmesh';
import type { Order, Receipt } from '../workflow/orders.ts';

export const Place = event<Order>('place', { key: 'id' }).returns<Receipt>();
const Reserve = event<{ sku: string; qty: number }>('reserve', { key: 'sku' }).returns<number>();
const Debit = event<{ account: string; cents: number }>('debit', { key: 'account' }).returns<number>();

export const stock = unit('stock', { state: () => ({ total: 0 }) }).on(Reserve, ({ qty }, ctx) => {
  ctx.state.total += qty;
  ctx.reply(ctx.state.total);
});

export const accounts = unit('accounts', { state: () => ({ total: 0 }) }).on(Debit, ({ cents }, ctx) => {
  ctx.state.total += cents;
  ctx.reply(ctx.state.total);
});

const checkout = workflow('checkout', Place, async ({ id, sku, qty, account, cents }, work) => {
  const reserved = await work.call(Reserve, { sku, qty });
  const spent = await work.call(Debit, { account, cents });
  const payment = await work.step('charge', async () => `paid ${id}`);
  return { reserved: reserved!, spent: spent!, payment };
});

export default defineApp({ units: [checkout, stock, accounts] });
