// Run: npm run example:transfers
import { startNode } from 'slotmesh';
import app, { account, Deposit, Transfer } from './app.ts';

const { client, close } = await startNode({ app, listen: '127.0.0.1:0', durability: 'memory' });

await client.request(Deposit, { account: 'ada', cents: 100 });
// A payment that is repeated under its id gets the same receipt, and moves nothing.
for (const id of ['rent', 'rent', 'books']) {
  console.log(id, await client.request(Transfer, { from: 'ada', to: 'bob', cents: 70 }, { id }));
}
for (const name of ['ada', 'bob']) console.log(name, await client.get(account, name));

await close();
