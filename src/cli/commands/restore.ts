import type { Command } from 'commander';
import type { SnapshotReader } from '../../client/restore-states.ts';
import type { SnapshotHead } from '../../client/snapshot.ts';
import { checkSnapshot, readOpenSnapshot, readSnapshotFile } from '../../connectors/snapshot-file.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { noteFailure, usageError } from '../exit.ts';
import { choosing } from '../flags.ts';
import { counted, note, showProgress } from '../output.ts';
import { unnamedFile } from '../unnamed-file.ts';

interface RestoreFlags extends ClientFlags {
  readonly unit?: string[];
  readonly key?: string[];
  readonly keepTokens?: boolean;
}

export function define(command: Command): void {
  command
    .description(
      'Fills an empty cluster of any size, with the same --slots, from a snapshot. With --unit it puts states back ' +
        'into a live one instead. The whole snapshot is checked first. If a restore is interrupted, run it again.',
    )
    .argument('<file>', 'what slotmesh snapshot wrote; - is stdin')
    .addOption(choosing('--unit <name>', "replace this unit's states with the snapshot's"))
    .addOption(choosing('--key <key>', 'with --unit: only this key'))
    .option('--keep-tokens', "let the old cluster's tokens work, also any that were revoked after the snapshot");
  addClientFlags(command).action(restore);
}

async function restore(file: string, flags: RestoreFlags): Promise<void> {
  if (flags.key && !flags.unit) throw usageError('--key needs --unit');
  if (file === '-' && process.stdin.isTTY) throw usageError('pipe a snapshot to restore -, or name a file');
  showProgress('checking the snapshot');
  // A stream can be read only once, and nothing may change until its end has shown that it is whole.
  const copy = file === '-' ? await unnamedFile('keep the snapshot', process.stdin) : undefined;
  const read: SnapshotReader = () => (copy ? readOpenSnapshot('stdin', copy) : readSnapshotFile(file));
  try {
    await (flags.unit ? restoreStates(read, flags.unit, flags) : restoreAll(read, flags));
  } finally {
    showProgress('');
    await copy?.close();
  }
}

async function restoreStates(read: SnapshotReader, unit: string[], flags: RestoreFlags): Promise<void> {
  const { restored, time } = await withClient(flags, (client, wait) => {
    showProgress('restoring');
    return client.admin.restoreStates(read, {
      ...wait,
      unit,
      ...(flags.key !== undefined && { key: flags.key }),
      onFailure: noteFailure,
    });
  });
  note(`restored ${counted(restored, 'state')} from the snapshot of ${new Date(time).toISOString()}`);
}

async function restoreAll(read: SnapshotReader, { keepTokens, ...flags }: RestoreFlags): Promise<void> {
  const head = await checkSnapshot(read());
  showProgress('restoring');
  await withClient(flags, (client, wait) => client.admin.restore(read(), { ...wait, keepTokens, onWarning }));
  note(`restored the snapshot of ${new Date(head.time).toISOString()}`);
  note(keepTokens ? unknownRevocations(head) : voidTokens(head));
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
