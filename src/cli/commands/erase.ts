import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { note, printValue } from '../output.ts';

interface EraseFlags extends ClientFlags {
  readonly unit?: string[];
}

export function define(command: Command): void {
  addClientFlags(command)
    .description(
      "Removes a key's states, windows, timers, waiting events, dead letters, kept replies and publications for good, " +
        "and returns once they are in no live node's data folder. If it is interrupted, run it again.",
    )
    .argument('<key...>', 'the key; several share one clean-up of the data folders')
    .addOption(
      new OptionWithoutVariable('--unit <name>', 'only what this unit has of the key; may be repeated').argParser(
        (name, earlier: string[] = []) => [...earlier, name],
      ),
    )
    .action((keys: string[], flags: EraseFlags) =>
      withClient(flags, async (client, wait) => {
        const erased = await client.admin.erase(keys, { ...wait, units: flags.unit });
        await printValue(erased);
        for (const node of erased.away) note(`node ${node} is down; it erases when it returns, before it serves`);
      }),
    );
}
