import type { Command } from 'commander';
import { shown } from '../../app/name.ts';
import { idempotencyFlag } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { note } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Removes one key's state, in order with the key's events. Its timers stay, as after ctx.clear().")
    .argument('<unit>', "the unit's name")
    .argument('<key>', 'the key')
    .addOption(idempotencyFlag())
    .action((unit: string, key: string, flags: ClientFlags & { id?: string }) =>
      withClient(flags, async (client, wait) => {
        const { existed } = await client.admin.delete(unit, key, { ...wait, id: flags.id });
        note(`${existed ? 'deleted the' : 'there was no'} state of ${shown(key)} in unit "${unit}"`);
      }),
    );
}
