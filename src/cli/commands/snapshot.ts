import type { Command } from 'commander';
import { writeSnapshotFile } from '../../connectors/snapshot-file.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { onStopSignal } from '../exit.ts';
import { counted, note } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Saves one consistent cut of the live cluster, with the events that are under way.')
    .argument('<file>', 'appears, or is replaced, only once the snapshot is whole')
    .action((file: string, flags: ClientFlags) =>
      withClient(flags, async (client, wait) => {
        // Failing, unlike dying, removes the unfinished file.
        const stopping = new AbortController();
        onStopSignal(() => stopping.abort());
        const bytes = await writeSnapshotFile(file, client.admin.snapshot({ ...wait, signal: stopping.signal }));
        note(`saved ${counted(bytes, 'byte')} to ${file}`);
      }),
    );
}
