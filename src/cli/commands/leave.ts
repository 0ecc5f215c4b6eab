import type { Command } from 'commander';
import type { ClusterStatus, Survivors } from '../../client/status.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { usageError } from '../exit.ts';
import { OptionWithoutVariable } from '../flags.ts';
import { followStatus } from '../follow-status.ts';
import { counted, note, printValue, showsTables } from '../output.ts';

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
    .addOption(new OptionWithoutVariable('--force', 'remove a node that is down at once'))
    .addOption(
      new OptionWithoutVariable(
        '--accept-loss',
        'with --force: go on from older copies, or empty, where it had the last up-to-date one',
      ),
    )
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
    const survivors = acceptLoss ? await client.admin.survivors(node, wait) : undefined;
    await client.admin.command({ kind: 'leave', node, force, acceptLoss }, wait);
    if (survivors) tellLoss(survivors);
    if (survivors && !showsTables(flags)) await printValue(survivors);
    await followStatus(client, { timeoutMs: flags.timeout, progress });
  });
  note(`${node} has left the cluster`);
}

function tellLoss({ older, empty, awaited }: Survivors): void {
  for (const { node, slots } of older) {
    const missing = 'whatever was acknowledged for them after that copy fell out of sync is missing';
    note(`${counted(slots.length, 'slot')} can go on from the older copy on ${node}; ${missing}`);
  }
  if (empty.length > 0) note(`no live node has any data of ${counted(empty.length, 'slot')}; their keys start empty`);
  if (awaited.length === 0) return;
  const remedy = 'start each, or remove it with leave --force';
  note(`first those slots wait for ${awaited.join(' and ')}, where there may be a better copy; ${remedy}`);
}
