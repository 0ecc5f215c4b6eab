import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { feedColumns } from '../feed-status.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { note, printRows, showsTables } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Lists the sources, named feeds and bulk sends, and how far each lets its windows and joins go.')
    .addOption(
      new OptionWithoutVariable('--forget <name>', 'let go of one that will not return; its windows can close'),
    )
    .action(feeds);
}

function feeds({ forget, ...flags }: ClientFlags & { forget?: string }): Promise<void> {
  return withClient(flags, async (client, wait) => {
    if (forget !== undefined) {
      await client.admin.forgetFeed(forget, wait);
      return note(`the feed ${JSON.stringify(forget)} is forgotten`);
    }
    const count = await printRows((await client.status(wait)).feeds, flags, feedColumns);
    if (count === 0 && showsTables(flags)) note('there are no feeds');
  });
}
