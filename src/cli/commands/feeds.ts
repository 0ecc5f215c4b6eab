import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { feedColumns } from '../feed-status.ts';
import { choosing } from '../flags.ts';
import { note, printRows, showsTables } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Lists the sources, named feeds and bulk sends, and how far each lets its windows and joins go.')
    .addOption(choosing('--forget <name>', 'let go of one that will not return, so that its windows can close'))
    .action(feeds);
}

function feeds({ forget, ...flags }: ClientFlags & { forget?: string[] }): Promise<void> {
  return withClient(flags, async (client, wait) => {
    if (forget !== undefined) {
      for (const name of new Set(forget)) {
        await client.admin.forgetFeed(name, wait);
        note(`the feed ${JSON.stringify(name)} is forgotten`);
      }
      return;
    }
    const count = await printRows((await client.status(wait)).feeds, flags, feedColumns);
    if (count === 0 && showsTables(flags)) note('there are no feeds');
  });
}
