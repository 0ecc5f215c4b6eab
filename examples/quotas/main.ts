// Run: npm run example:quotas
import { serve } from '@hono/node-server';
import { startNode } from 'slotmesh';
import { api, app } from './api.ts';

const { PORT = '3000', JOIN } = process.env;
const node = await startNode({ app, listen: '127.0.0.1:0', join: JOIN, durability: 'memory' });

const server = serve({ fetch: api(node.client).fetch, hostname: '127.0.0.1', port: Number(PORT) }, ({ port }) => {
  console.log(`try this six times: curl -i -H 'X-Api-Key: ada' http://127.0.0.1:${port}/hello`);
  console.log(`a second server that shares the quotas: PORT=0 JOIN=${node.address} npm run example:quotas`);
});

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close(() => void node.close()));
