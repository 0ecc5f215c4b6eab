import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { printRows } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .argument('<key>', 'the key')
    .action(async (key: string, flags: ClientFlags) => {
      const place = await withClient(flags, (client, wait) => client.where(key, wait));
      await printRows([place], flags, (row) => ({ ...row, backups: row.backups.join(', ') }));
    });
}
