// A checkout: reserve each item, charge the card, and give everything back if any part fails.
import { defineApp, event, PermanentError, unit, workflow } from 'slotmesh';
import { charge, refund } from './provider.ts';

type Item = { sku: string; count: number };
type Order = { id: string; card: string; cents: number; items: Item[] };

export const Restock = event<Item>('restock', { key: 'sku' });
const Reserve = event<Item>('reserve', { key: 'sku' });
const Refund = event<{ id: string }>('refund', { key: 'id' });
export const Place = event<Order>('place', { key: 'id' }).returns<{ receipt: string }>();
export const Approved = event<{ id: string }>('approved', { key: 'id' });

export const stock = unit('stock', { state: () => ({ left: 0 }) })
  .on(Restock, ({ count }, ctx) => {
    ctx.state.left += count;
  })
  .on(Reserve, ({ sku, count }, ctx) => {
    if (ctx.state.left < count) throw new PermanentError(`only ${ctx.state.left} of ${sku} left`);
    ctx.state.left -= count;
  });

const refunds = unit('refunds', { attempts: 20 }).on(Refund, ({ id }) => refund(id));

export const checkout = workflow(
  'checkout',
  Place,
  async (order, work) => {
    for (const item of order.items) {
      await work.call(Reserve, item);
      work.undo(Restock, item);
    }
    if (order.cents > 100_000) await work.wait(Approved, { timeoutMs: 24 * 3_600_000 });
    // Before the step, since a charge whose answer was lost has still happened.
    work.undo(Refund, { id: order.id });
    const receipt = await work.step('charge', ({ id }) => charge(order, id), { attempts: 5, concurrency: 20 });
    return { receipt };
  },
  { waitsFor: [Approved] },
);

export default defineApp({ units: [checkout, stock, refunds] });
