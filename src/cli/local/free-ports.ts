import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { formatAddress, parseAddress } from '../../wire/address.ts';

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
