// Two devices, one of which falls silent, and a webhook that fails twice.
// Run: npm run example:device-alerts
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { startNode } from 'slotmesh';
import { deviceAlerts, Heartbeat } from './app.ts';

const statuses = [503, 503, 200];
const receiver = createServer(async (request, response) => {
  const body = await text(request);
  response.writeHead(statuses.shift() ?? 200).end();
  console.log(`webhook: ${response.statusCode} for ${body}`);
});
await once(receiver.listen(0, '127.0.0.1'), 'listening');

const webhook = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;
const app = deviceAlerts({ webhook, silenceMs: 1000 });
const { client, close } = await startNode({ app, listen: '127.0.0.1:0', durability: 'memory' });

await client.send(Heartbeat, { device: 'freezer' });
for (; statuses.length > 0; await sleep(100)) await client.send(Heartbeat, { device: 'boiler' });

await close();
receiver.close();
