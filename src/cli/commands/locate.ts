import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { nodeColumns } from '../node-columns.ts';
import { printRows } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Shows a node's or a member's record, and the hops through the directory that reached it.")
    .argument('<node>', 'its id')
    .action(async (id: string, flags: ClientFlags) => {
      const record = await withClient(flags, (client, wait) => client.locate(id, wait));
      await printRows([record], flags, (row) => ({ ...nodeColumns(row), hops: row.hops }));
    });
}
