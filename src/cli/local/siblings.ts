// The options of several nodes on one machine, from those of the first.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { formatAddress, parseAddress } from '../../wire/address.ts';
import { usageError } from '../exit.ts';
import type { PlainOptions } from '../serve.ts';

/** More than any machine has cores. */
export const processesMax = 1024;

/** Nodes `ID-1` to `ID-N`, with the data folders `DATA/1` to `DATA/N`. Without `join` they found a cluster together. */
export function siblingsOf(options: PlainOptions, addresses: readonly string[]): PlainOptions[] {
  const { id, data, advertise, http, join: seeds } = options;
  const nodes = addresses.map((listen, index) => ({
    ...options,
    id: id === undefined ? undefined : `${id}-${index + 1}`,
    listen,
    advertise: advertise === undefined ? undefined : portsFrom(advertise, addresses.length)[index],
    http: http === undefined || http.endsWith(':0') ? http : portsFrom(http, addresses.length)[index],
    data: data === undefined ? undefined : join(data, String(index + 1)),
    processes: addresses.length,
  }));
  const own = nodes.map(({ listen, advertise }) => advertise ?? reachable(listen));
  const meeting = seeds ? { join: [seeds, own].flat() } : { join: own, expect: options.expect ?? own.length };
  return nodes.map((node) => ({ ...node, ...meeting }));
}

/** The address, and those on the ports after it. */
export function portsFrom(address: string, count: number): string[] {
  const { host, port } = parseAddress(address);
  if (port + count - 1 > 65_535) throw usageError(`${count} ports from ${address} do not fit below 65536`);
  return Array.from({ length: count }, (_, index) => formatAddress({ host, port: port + index }));
}

/** Loopback addresses that were free a moment ago. */
export async function freeAddresses(count: number): Promise<string[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const addresses = servers.map((server) => `127.0.0.1:${(server.address() as AddressInfo).port}`);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return addresses;
}

/** The address with the port that it would be bound to now, or nothing if that is taken. */
export async function ifFree(address: string): Promise<string | undefined> {
  const { host, port } = parseAddress(address, { anyPort: true });
  const server = createServer().listen(port, host);
  try {
    await once(server, 'listening');
  } catch {
    return undefined;
  }
  const bound = formatAddress({ host, port: (server.address() as AddressInfo).port });
  await once(server.close(), 'close');
  return bound;
}

export function reachable(listen: string): string {
  return listen.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:');
}
