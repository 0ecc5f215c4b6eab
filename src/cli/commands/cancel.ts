import type { Command } from 'commander';
import { shown } from '../../app/name.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { note } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description("Fails a workflow's run. Its undos follow, once the calls and attempts that it has begun have ended.")
    .argument('<workflow>', "the workflow's name")
    .argument('<key>', "the run's key")
    .addOption(new OptionWithoutVariable('--force', 'wait for none of them: what they go on to do may stay done'))
    .action((workflow: string, key: string, flags: ClientFlags & { force?: boolean }) =>
      withClient(flags, async (client, wait) => {
        const wasRunning = await client.cancel(workflow, key, { ...wait, force: flags.force });
        note(wasRunning ? `cancelled the run of ${shown(key)}` : `${shown(key)} has no run under way`);
      }),
    );
}
