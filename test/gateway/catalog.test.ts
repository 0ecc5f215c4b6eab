import { defineApp, event, unit } from 'slotmesh';
import { expect, onTestFinished, test } from 'vitest';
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
