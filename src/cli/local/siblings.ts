// The options of several nodes on one machine, from those of the first.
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

export function reachable(listen: string): string {
  return listen.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:');
}
