// One instance of an HTTP service. It joins with capacity 0, so it holds no slots and is a member only to be found.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { startNode } from 'slotmesh';

const [id, join] = process.argv.slice(2);
const server = createServer((_, response) => response.end(`hello from ${id}`)).listen(0, '127.0.0.1');
await once(server, 'listening');

await startNode({
  id,
  join,
  listen: '127.0.0.1:0',
  durability: 'memory',
  capacity: 0,
  service: 'greeter',
  label: { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
});

// It ends with the process that started it.
process.stdin.resume().on('end', () => process.exit());
