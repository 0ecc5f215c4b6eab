import type { Command } from 'commander';
import type { SnapshotHead } from '../../client/snapshot.ts';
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
    .option('--keep-tokens', "let the old cluster's tokens work, also any that were revoked after the snapshot")
    .action(async (file: string, { keepTokens, ...flags }: ClientFlags & { keepTokens?: boolean }) => {
      showProgress('checking the file');
      const head = await checkSnapshotFile(file);
      showProgress('restoring');
      await withClient(flags, (client, wait) =>
        client.admin.restore(readSnapshotFile(file), { ...wait, keepTokens, onWarning }),
      );
      showProgress('');
      note(`restored the snapshot of ${new Date(head.time).toISOString()}`);
      note(keepTokens ? unknownRevocations(head) : voidTokens(head));
    });
}

function onWarning(warning: string): void {
  note(`warning: ${warning}`);
}

function voidTokens({ tokens = [] }: SnapshotHead): string {
  const names = tokens.filter(({ name, isRevoked }) => name !== '' && !isRevoked).map(({ name }) => name);
  const among = names.length > 0 ? ` (the snapshot lists ${names.join(', ')})` : '';
  return `the old cluster's tokens are void here${among}; make new ones with slotmesh token`;
}

function unknownRevocations({ tokens }: SnapshotHead): string {
  const which = tokens ? 'after the snapshot' : 'in the old cluster (a snapshot of format 1 lists none)';
  return (
    `if this cluster has the old one's secret, tokens that were revoked ${which} work again; ` +
    'revoke them with slotmesh token --revoke, or rotate the secret if you cannot tell which they were'
  );
}
