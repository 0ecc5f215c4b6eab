import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { amount } from '../flags.ts';
import { note } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Changes a node's weight in the sharing of slots. They move in the background.")
    .argument('<node>', "the node's id")
    .argument('<capacity>', 'a number; at 0 the node holds no slots', amount)
    .action(async (node: string, capacity: number, flags: ClientFlags) => {
      await withClient(flags, (client, wait) => client.admin.command({ kind: 'capacity', node, capacity }, wait));
      note(`${node} has capacity ${capacity}; slotmesh status shows the slots moving`);
    });
}
