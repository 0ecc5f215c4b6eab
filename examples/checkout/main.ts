import { startNode } from 'slotmesh';
import app, { Place, Restock, stock } from './app.ts';
import { charges } from './provider.ts';

const { client, close } = await startNode({ app, durability: 'memory', listen: '127.0.0.1:0' });
await client.send(Restock, { sku: 'kettle', count: 2 });

for (const [at, card] of ['flaky', 'declined', 'unreachable', 'good', 'good'].entries()) {
  const order = { id: `order-${at + 1}`, card, cents: 3900, items: [{ sku: 'kettle', count: 1 }] };
  console.log(await client.request(Place, order).catch((error) => error.message));
}

console.log(await client.get(stock, 'kettle'), [...charges.values()]);
await close();
