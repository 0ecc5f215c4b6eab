// Two months of billing, on the test kit's clock.
import { testApp } from 'slotmesh/testing';
import app, { Invoices, Open, SetPlan, Used } from './app.ts';

const { client, advance, published, close } = await testApp(app, { now: new Date('2030-01-15T00:00Z') });
await client.send(SetPlan, { plan: 'pro', centsPerCall: 2 });
await client.send(Open, { customer: 'tokyo', plan: 'pro', timeZone: 'Asia/Tokyo' });
await client.send(Open, { customer: 'lima', plan: 'pro', timeZone: 'America/Lima' });

for (let day = 0; day < 46; day++) {
  for (const customer of ['tokyo', 'lima']) await client.send(Used, { customer, calls: 100 });
  await advance(24 * 3_600_000);
}

console.table((await published(Invoices)).map(({ value }) => value));
await close();
