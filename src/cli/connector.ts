// What the commands that run a source or a sink share.
import type { Command } from 'commander';
import type { Client } from '../client/client.ts';
import { connect } from '../client/connect.ts';
import { type ConnectorOptions, Run, type Totals } from '../connectors/run.ts';
import { addClientFlags, type ClientFlags } from './connection.ts';
import { exitStatus, onStopSignal } from './exit.ts';
import { noteHeldWindows } from './feed-status.ts';
import { counted, note } from './output.ts';

export interface ConnectorFlags extends ClientFlags {
  readonly name: string;
  readonly untilEnd?: boolean;
}

export const urlHelp = 'set SLOTMESH_URL instead to keep a password out of the list of processes';

export function addConnectorFlags(command: Command): Command {
  command
    .requiredOption('--name <name>', 'the position is kept under this name; a new name starts over')
    .option('--until-end', 'stop at what is there now, instead of waiting for more');
  return addClientFlags(command);
}

/** Waits for the cluster as for any outage, and runs the connector until it ends or a signal stops it. */
export async function runConnector(
  kind: 'source' | 'sink',
  { name, untilEnd, cluster, secretFile, token, timeout: timeoutMs }: ConnectorFlags,
  run: (client: Client, options: ConnectorOptions) => Promise<Totals>,
): Promise<void> {
  const stop = new AbortController();
  onStopSignal(() => stop.abort());
  const tell = (_fields: object, message: string): void => note(`slotmesh: ${message}`);
  const options = { name, follow: !untilEnd, signal: stop.signal, log: { info: tell, warn: tell } };
  let client: Client | undefined;
  await new Run(kind, options).persist(async () => {
    client = await connect(cluster, { secretFile, token, timeoutMs, signal: stop.signal });
    return 'done';
  });
  if (!client) return;
  try {
    const { accepted, rejected, gaps } = await run(client, options);
    note(`${kind} "${name}": ${counted(accepted, 'record')} committed, ${rejected} rejected, ${counted(gaps, 'gap')}`);
    // A service that is told to stop has not failed, whatever it met along the way.
    if (stop.signal.aborted) return;
    if (rejected + gaps > 0) process.exitCode = exitStatus.failure;
    await client.settled({ timeoutMs: timeoutMs ?? Number.POSITIVE_INFINITY, signal: stop.signal });
    if (kind === 'source') await noteHeldWindows(client, name, { timeoutMs, signal: stop.signal });
  } finally {
    await client.close({ timeoutMs: 0 });
  }
}
