import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { noteFailure } from '../exit.ts';
import { printStates } from '../sorted-states.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Prints a unit's {key,state}, sorted by key. Each is committed, but they are not all of one instant.")
    .argument('<unit>', "the unit's name")
    .action((unit: string, flags: ClientFlags) =>
      withClient(flags, (client, wait) => printStates(client.scan(unit, { ...wait, onFailure: noteFailure }), flags)),
    );
}
