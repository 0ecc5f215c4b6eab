import { isIPv6 } from 'node:net';
import { moreDescriptors } from '../base/advice.ts';
import { SlotmeshError } from '../base/errors.ts';
import { addressesOf } from './names.ts';

/** Where a node listens, and commands look for one, unless they are told otherwise. */
export const defaultAddress = '127.0.0.1:7400';

export interface Address {
  /** A name or an IP address, without brackets. */
  readonly host: string;
  readonly port: number;
}

const portMax = 65_535;
const shape = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[\w.-]+)):(?<port>\d+)$/;

/** Reads `HOST:PORT` or `[IPV6]:PORT`. Port 0, meaning any free port, makes sense only for a listener. */
export function parseAddress(text: string, { anyPort = false }: { anyPort?: boolean } = {}): Address {
  const { ipv6, name, port } = shape.exec(text)?.groups ?? {};
  const host = name ?? (ipv6 && isIPv6(ipv6) ? ipv6 : undefined);
  if (!host) {
    const isIPv6Meant = /^\[|:.*:/.test(text) && !text.includes('/');
    throw badAddress(text, `write HOST:PORT, as in ${isIPv6Meant ? '[::1]:7400' : '127.0.0.1:7400'}`);
  }
  const portMin = anyPort ? 0 : 1;
  if (Number(port) < portMin || Number(port) > portMax) {
    throw badAddress(text, `its port must be from ${portMin} to ${portMax}`);
  }
  return { host, port: Number(port) };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Checks addresses, given as a list or with commas between them, and returns each once. */
export function parseAddressList(list: string | readonly string[]): string[] {
  const texts = [list].flat().flatMap((item) => String(item).split(','));
  const addresses = texts.map((text) => text.trim()).filter(Boolean);
  if (addresses.length === 0) throw new SlotmeshError('BAD_SETTING', 'no address was given; write HOST:PORT,...');
  return [...new Set(addresses.map((text) => formatAddress(parseAddress(text))))];
}

/** Every `IP:PORT` that the address stands for now. Rejects with `UNREACHABLE` if there is none. */
export async function resolveAll(address: string): Promise<string[]> {
  const { host, port } = parseAddress(address);
  try {
    const found = await addressesOf(host);
    return [...new Set(found.map((each) => formatAddress({ host: each.address, port })))];
  } catch (error) {
    throw unreachable(address, reasonOf(error as Error));
  }
}

export function unreachable(address: string, reason: string, Kind = SlotmeshError): SlotmeshError {
  return new Kind('UNREACHABLE', `cannot reach ${address}: ${reason}`);
}

const reasons: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'the connection was refused; is a node running there?',
  ECONNRESET: 'the connection was cut',
  ETIMEDOUT: 'the connection timed out',
  EHOSTUNREACH: 'there is no route to that host',
  ENETUNREACH: 'there is no route to that network',
  ENOTFOUND: 'the name does not resolve',
  EAI_AGAIN: 'the name does not resolve at the moment',
  EADDRNOTAVAIL: 'that address is not available on this machine',
  EACCES: 'permission was denied',
  EMFILE: `this process has too many open files; ${moreDescriptors}`,
  ENFILE: 'this machine has too many open files',
};

/** A socket's error in plain words. */
export function reasonOf(error: NodeJS.ErrnoException): string {
  return reasons[error.code ?? ''] ?? error.code ?? error.message;
}

/** These say that the flag cannot work. Any other may pass, as when the network or its names are not up yet at boot. */
const settingCodes = ['EACCES', 'EPERM', 'EINVAL', 'EAFNOSUPPORT'];

export function cannotListen(address: string, flag: string, error: NodeJS.ErrnoException): SlotmeshError {
  if (error.code === 'EADDRINUSE') {
    return new SlotmeshError(
      'PORT_IN_USE',
      `${address} is in use; stop what listens there, or choose another with ${flag}`,
    );
  }
  const cause = `cannot listen on ${address}: ${reasonOf(error)}`;
  return settingCodes.includes(error.code ?? '')
    ? new SlotmeshError('BAD_SETTING', `${cause}; check ${flag}`)
    : new SlotmeshError('UNREACHABLE', `${cause}; start again once that has passed, or check ${flag}`, 'not-applied');
}

function badAddress(text: string, advice: string): SlotmeshError {
  return new SlotmeshError('BAD_SETTING', `${JSON.stringify(text)} is not an address; ${advice}`);
}
