import type { Command } from 'commander';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { printValue } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Prints one key's committed state as JSON. Fails if the key has none.")
    .argument('<unit>', "the unit's name")
    .argument('<key>', 'the key')
    .action((unit: string, key: string, flags: ClientFlags) =>
      withClient(flags, async (client, wait) => {
        const state = await client.get(unit, key, wait);
        if (state === undefined) throw new SlotmeshError('NOT_FOUND', `unit "${unit}" has no state for ${shown(key)}`);
        await printValue(state);
      }),
    );
}
