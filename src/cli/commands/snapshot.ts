import type { Command } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import type { SnapshotPart } from '../../client/snapshot.ts';
import { snapshotBytes, writeSnapshotFile } from '../../connectors/snapshot-file.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { onStopSignal, usageError } from '../exit.ts';
import { counted, note, printBytes } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Saves one consistent cut of the live cluster, with the events that are under way.')
    .argument('<file>', 'appears, or is replaced, only once the snapshot is whole; - is stdout')
    .action(snapshot);
}

function snapshot(file: string, flags: ClientFlags): Promise<void> {
  if (file === '-' && process.stdout.isTTY) throw usageError('a snapshot is not text; pipe it, or name a file');
  return withClient(flags, async (client, wait) => {
    // Failing, unlike dying, removes the unfinished file.
    const stopping = new AbortController();
    if (file !== '-') onStopSignal(() => stopping.abort());
    const parts = client.admin.snapshot({ ...wait, signal: stopping.signal });
    const bytes = await (file === '-' ? print(parts) : writeSnapshotFile(file, parts));
    note(`saved ${counted(bytes, 'byte')} to ${file === '-' ? 'stdout' : file}`);
  });
}

async function print(parts: AsyncIterable<SnapshotPart>): Promise<number> {
  let count = 0;
  for await (const bytes of snapshotBytes(parts)) {
    // Unlike a list after `| head`, part of a snapshot is of no use.
    if (!(await printBytes(bytes))) throw new SlotmeshError('CLOSED', 'stdout closed before the snapshot was whole');
    count += bytes.length;
  }
  return count;
}
