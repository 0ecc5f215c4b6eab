import type { Command } from 'commander';
import type { AppOutline } from '../../wire/calls.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { usageError } from '../exit.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { note, printValue } from '../output.ts';

interface EraseFlags extends ClientFlags {
  readonly unit?: string[];
}

export function define(command: Command): void {
  addClientFlags(command)
    .description(
      "Removes a key's states, windows, timers, waiting events, dead letters, kept replies and publications for good, " +
        "and returns once they are in no live node's data folder. Other keys' data and old snapshots stay. If it is interrupted, run it again.",
    )
    .argument('<key...>', 'the key; several share one clean-up of the data folders')
    .addOption(
      new OptionWithoutVariable('--unit <name>', 'only what this unit has of the key; may be repeated').argParser(
        (name, earlier: string[] = []) => [...earlier, name],
      ),
    )
    .action((keys: string[], flags: EraseFlags) =>
      withClient(flags, async (client, wait) => {
        if (keys.length > 1) refuseUnitAsKey(keys[0]!, await client.outline(wait));
        const erased = await client.admin.erase(keys, {
          ...wait,
          ...(flags.unit !== undefined && { units: flags.unit }),
        });
        await printValue(erased);
        const { away, ...counts } = erased;
        if (!Object.values(counts).some(Boolean)) note('nothing was found; check the key, unless it was erased before');
        for (const node of away) {
          note(
            `node ${node} is down; it erases when it returns, before it serves. If you remove it, delete its folder`,
          );
        }
      }),
    );
}

/** `get`, `set` and `delete` take a unit first. Typed so here, it would erase the key in every unit. */
function refuseUnitAsKey(first: string, { units }: AppOutline): void {
  if (!units.some(({ name }) => name === first)) return;
  throw usageError(`"${first}" is a unit, and erase takes keys; write --unit ${first}, or erase that key on its own`);
}
