import { randomUUID } from 'node:crypto';
import { systemClock, systemRandom } from '../base/system.ts';
import { silentLog } from '../base/world.ts';
import { parseAddressList } from '../wire/address.ts';
import { tlsNetwork } from '../wire/network.ts';
import { followSecrets } from '../wire/secret.ts';
import { Client } from './client.ts';
import type { WaitOptions } from './deadline.ts';
import { tracerIf } from './tracing.ts';

export interface ConnectOptions extends WaitOptions {
  /** By default from `SLOTMESH_SECRET`, `SLOTMESH_SECRET_FILE` or the user's config folder. A list is tried in order. */
  readonly secret?: string | readonly string[] | undefined;
  readonly secretFile?: string | undefined;
  /** Instead of the secret. A token can send and read, within any scopes that it has, but not administer. */
  readonly token?: string | undefined;
  /** Makes the active OpenTelemetry span the parent of the flows that start in it. */
  readonly tracing?: boolean | undefined;
}

/**
 * Connects to a cluster through any of its nodes. The client learns of the others by itself.
 *
 * @example
 * const client = await connect(['127.0.0.1:7400']);
 */
export async function connect(addresses: string | readonly string[], options: ConnectOptions = {}): Promise<Client> {
  const seeds = parseAddressList(addresses);
  const network = tlsNetwork(options.token === undefined ? followSecrets(options) : { token: options.token });
  const tracer = await tracerIf(options.tracing);
  const world = { clock: systemClock, random: systemRandom, log: silentLog, network, tracer };
  return Client.open(world, seeds, options, options.token === undefined ? undefined : randomUUID());
}
