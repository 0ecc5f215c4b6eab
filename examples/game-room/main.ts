// Starts three nodes and the site. Kill any one node while you play: the game pauses, and carries on.
// Run: npm run example:game-room
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import { connect } from 'slotmesh';
import { site } from './site.ts';

// The port comes first, since the nodes must be told the page's origin.
const server = createServer((_, response) => response.writeHead(503).end('the nodes are starting'));
await once(server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1'), 'listening');
const { port } = server.address() as AddressInfo;

async function start(id: string, ...join: string[]) {
  const execArgv = [...process.execArgv, '--import', 'jiti/register'];
  const child = fork(new URL('node.ts', import.meta.url), [id, String(port), ...join], { execArgv });
  const [{ address, url }] = await once(child, 'message');
  return { id, pid: child.pid, address, url };
}

const first = await start('a');
const nodes = [first, ...(await Promise.all([start('b', first.address), start('c', first.address)]))];
const client = await connect(nodes.map(({ address }) => address));
// A healthy cluster of three can lose any one node.
while (!(await client.status()).healthy) await sleep(100);

const urls = nodes.map(({ url }) => url);
server.removeAllListeners('request').on('request', getRequestListener(site(client, urls).fetch));

const { owner } = await client.where('lobby');
for (const { id, url, pid } of nodes) {
  console.log(`node ${id} at ${url}${id === owner ? ' holds the room' : ''}: kill -9 ${pid}`);
}
console.log(`open http://127.0.0.1:${port}, and in a private window too for a second player`);
