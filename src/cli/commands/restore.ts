import type { Command } from 'commander';
import { checkSnapshotFile, readSnapshotFile } from '../../connectors/snapshot-file.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { note, showProgress } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description(
      'Fills an empty cluster of any size, with the same --slots, from a snapshot. The whole file is checked first. ' +
        'If a restore is interrupted, run it again.',
    )
    .argument('<file>', 'what slotmesh snapshot wrote')
    .action(async (file: string, flags: ClientFlags) => {
      showProgress('checking the file');
      const { time } = await checkSnapshotFile(file);
      showProgress('restoring');
      await withClient(flags, (client, wait) => client.admin.restore(readSnapshotFile(file), wait));
      showProgress('');
      note(`restored the snapshot of ${new Date(time).toISOString()}`);
    });
}
