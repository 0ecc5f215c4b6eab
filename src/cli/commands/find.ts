import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { amount, labels } from '../flags.ts';
import { nodeColumns } from '../node-columns.ts';
import { printRows } from '../output.ts';

interface FindFlags extends ClientFlags {
  readonly label?: Record<string, string>;
  readonly service?: string;
  readonly maxLoad?: number;
  readonly minFreeMemory?: number;
}

export function define(command: Command): void {
  addClientFlags(command)
    .description('Lists the live nodes and members that meet every condition, least loaded first.')
    .option('--label <key=value>', 'has this label; may be repeated', labels)
    .option('--service <name>', 'offers this service')
    .option('--max-load <cores>', 'uses at most this part of a core, such as 0.5', amount)
    .option('--min-free-memory <bytes>', 'has at least this much memory free', amount)
    .action(async (flags: FindFlags) => {
      const { label, service, maxLoad, minFreeMemory } = flags;
      const filter = { labels: label, service, maxLoad, minFreeMemoryBytes: minFreeMemory };
      await printRows(await withClient(flags, (client, wait) => client.find(filter, wait)), flags, nodeColumns);
    });
}
