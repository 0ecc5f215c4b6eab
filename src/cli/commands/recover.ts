import type { Command } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import { recoverQuorum } from '../../keeper/recovery.ts';
import { dataFolderId, openDataFolder } from '../../storage/data-folder.ts';
import { jsonFlag } from '../common-flags.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { note, type OutputFlags, printRows } from '../output.ts';

interface RecoverFlags extends OutputFlags {
  readonly data: string;
  readonly soleVoter?: boolean;
}

export function define(command: Command): void {
  command
    .description(
      'The way back when a majority of the voters is lost for good, or folders disagree about the past. Stop every node first. Without --sole-voter it ' +
        'only shows what a folder knows: use the survivor with the highest epoch.',
    )
    .requiredOption('--data <dir>', "a stopped voter's data folder")
    .addOption(
      new OptionWithoutVariable(
        '--sole-voter',
        'make it the only voter; the lost nodes must never start with their old folders',
      ),
    )
    .addOption(jsonFlag())
    .action(recover);
}

async function recover({ data, soleVoter = false, ...flags }: RecoverFlags): Promise<void> {
  if ((await dataFolderId(data)) === undefined)
    throw new SlotmeshError('NOT_FOUND', `there is no data folder ${data}; check the path`);
  const folder = await openDataFolder(data);
  try {
    const known = await recoverQuorum(folder.durable('membership'), folder.id, { writes: soleVoter });
    await printRows([known], flags);
    note(
      soleVoter
        ? `${known.node} is the only voter now. Start the survivors, then run for each lost node: slotmesh leave NODE --force`
        : 'nothing was changed; add --sole-voter on the one survivor with the highest epoch',
    );
  } finally {
    await folder.close();
  }
}
