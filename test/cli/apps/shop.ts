// Orders by user. Some items make the handler misbehave.
import { existsSync } from 'node:fs';
import { defineApp, event, topic, unit } from 'slotmesh';
import { z } from 'zod';

const Order = event('order', {
  key: 'user',
  schema: z.object({ user: z.string(), item: z.string(), qty: z.number() }),
});
const Ship = event<{ item: string }>('ship', { key: 'item' });
const Totals = topic<number>('totals');

const basket = unit('basket', {
  state: () => ({ qty: 0, items: new Set<string>() }),
  indexes: { qty: ({ qty }) => qty },
}).on(Order, (order, ctx) => {
  ctx.state.qty += order.qty;
  ctx.state.items.add(order.item);
  if (order.item === 'throw') throw new Error('out of stock');
  if (order.item === 'exit') process.exit(3);
  if (order.item === 'print') console.log('a handler printed this');
  if (order.item === 'reject') void Promise.reject(new Error('nobody awaits this'));
  if (order.item === 'late') setImmediate(() => process.exit(3));
  if (order.item === 'timer') ctx.timer('later', 3_600_000, Ship, { item: 'later' });
  ctx.publish(Totals, ctx.state.qty);
  ctx.emit(Ship, { item: order.item });
  ctx.reply(ctx.state.qty as never);
});

const shipping = unit('shipping').on(Ship, ({ item }) => {
  if (item.endsWith('.file') && !existsSync(item)) throw new Error(`${item} is missing`);
});

export default defineApp({ units: [basket, shipping], topics: [Totals] });
