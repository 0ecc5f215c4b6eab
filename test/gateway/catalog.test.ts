import { defineApp, event, unit } from 'slotmesh';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { startGateway } from './rig.ts';

test('a gateway that has the app sends an event with a key function straight to its slot', async () => {
  const Visit = event<{ user: string }>('visit', { key: ({ user }) => user.toLowerCase() }).returns<string>();
  const app = defineApp({ units: [unit('visits').on(Visit, (_, ctx) => ctx.reply(ctx.id))] });
  const { node, caller } = await startGateway({ app });
  onTestFinished(node.close);
  for (const user of ['Ann', 'Bo', 'Cy', 'Di']) {
    // An event that a node has passed on has an id of that node's, and a client's starts with a c.
    expect((await caller.post('visit', { user })).body).toMatch(/^c/);
  }
});

test('a gateway on a node with no app keeps the order of calls whose schema changes the key', async () => {
  const Put = event('put', { key: 'key', schema: z.object({ key: z.string().toLowerCase(), n: z.number() }) });
  const journal = unit('journal', { state: (): number[] => [] }).on(Put, ({ n }, ctx) => void ctx.state.push(n));
  const holder = await startGateway({ app: defineApp({ units: [journal] }) });
  onTestFinished(holder.node.close);
  const { node, caller } = await startGateway({ id: 'b', app: undefined, capacity: 0, join: [holder.node.address] });
  onTestFinished(node.close);
  const numbers = Array.from({ length: 20 }, (_, n) => n);
  const bodies = numbers.map((n) => JSON.stringify({ key: ['ANN', 'ann', 'Ann'][n % 3], n }));
  for (const body of bodies) await caller.post('put', body, { prefer: 'respond-async' });
  await caller.post('put', bodies.join('\n'), { 'content-type': 'application/x-ndjson' });
  expect(await node.client.get(journal, 'ann')).toEqual([...numbers, ...numbers]);
});
