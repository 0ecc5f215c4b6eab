import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { printDeployed } from '../deployed.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Switches the cluster back to the version that ran before this one. States are not rolled back.')
    .action(async (flags: ClientFlags) => {
      await printDeployed(await withClient(flags, (client, wait) => client.admin.rollback(wait)), flags);
    });
}
