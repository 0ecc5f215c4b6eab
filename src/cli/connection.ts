// What the commands that talk to a running cluster share.
import type { Command } from 'commander';
import type { Client } from '../client/client.ts';
import { connect } from '../client/connect.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { defaultAddress } from '../wire/address.ts';
import { jsonFlag, secretFileFlag } from './common-flags.ts';
import { wholeNumber } from './flags.ts';
import type { OutputFlags } from './output.ts';

export interface ClientFlags extends OutputFlags {
  readonly cluster: string;
  readonly secretFile?: string;
  readonly token?: string;
  readonly timeout?: number;
}

export function addClientFlags(command: Command): Command {
  return command
    .option('--cluster <addr,...>', "any of the cluster's nodes", defaultAddress)
    .addOption(secretFileFlag())
    .option('--token <token>', 'instead of the secret; a token can send and read, but not administer')
    .option('--timeout <ms>', 'how long to wait for an answer (30000)', wholeNumber(1))
    .addOption(jsonFlag());
}

/** Connects, does the work and disconnects. `wait` carries `--timeout` to the client's calls. */
export async function withClient<Result>(
  { cluster, secretFile, token, timeout }: ClientFlags,
  work: (client: Client, wait: WaitOptions) => Promise<Result>,
): Promise<Result> {
  const wait = { timeoutMs: timeout };
  const client = await connect(cluster, { secretFile, token, ...wait });
  try {
    return await work(client, wait);
  } finally {
    await client.close({ timeoutMs: 0 });
  }
}
