import type { Command } from 'commander';
import type { ClusterStatus } from '../../client/status.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { usageError } from '../exit.ts';
import { followStatus } from '../follow-status.ts';
import { counted, note } from '../output.ts';

interface LeaveFlags extends ClientFlags {
  readonly force?: boolean;
  readonly acceptLoss?: boolean;
}

export function define(command: Command): void {
  addClientFlags(command)
    .description(
      "Moves a node's slots and copies to the others, and waits until it is removed. Its process then exits.",
    )
    .argument('<node>', "the node's id")
    .option('--force', 'remove a node that is down at once')
    .option('--accept-loss', 'with --force: restart empty the slots of which it had the last copy')
    .action(leave);
}

async function leave(node: string, flags: LeaveFlags): Promise<void> {
  const { force, acceptLoss } = flags;
  if (acceptLoss && !force) throw usageError('--accept-loss needs --force');
  const progress = ({ nodes }: ClusterStatus): string | undefined => {
    const member = nodes.find(({ id }) => id === node);
    return (
      member && `${node} is ${member.state}, owns ${counted(member.slots, 'slot')} and has the data of ${member.copies}`
    );
  };
  await withClient(flags, async (client, wait) => {
    await client.admin.command({ kind: 'leave', node, force, acceptLoss }, wait);
    await followStatus(client, { timeoutMs: flags.timeout, progress });
  });
  note(`${node} has left the cluster`);
}
