// One instance of an HTTP service. It joins the directory alone, so the cluster's topology hears nothing of it.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { joinDirectory } from 'slotmesh';

const [id, join] = process.argv.slice(2) as [string, string];
const server = createServer((_, response) => response.end(`hello from ${id}`)).listen(0, '127.0.0.1');
await once(server, 'listening');

const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
const member = await joinDirectory({ join, id, service: 'greeter', label: { url } });

// It ends with the process that started it.
process.stdin.resume().on('end', () => member.close().then(() => process.exit()));
