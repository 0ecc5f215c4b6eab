import type { Command } from 'commander';
import { shown } from '../../app/name.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { note, printRows, showsTables } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Prints {unit,name,event,dueAt,cron?} for each timer and schedule that a key has set, earliest first.')
    .argument('<key>', 'the key')
    .action(async (key: string, flags: ClientFlags) => {
      const timers = await withClient(flags, (client, wait) => client.admin.timers(key, wait));
      await printRows(timers, flags, (timer) => ({ ...timer, dueAt: new Date(timer.dueAt).toJSON() ?? timer.dueAt }));
      if (timers.length === 0 && showsTables(flags)) note(`${shown(key)} has no timers`);
    });
}
