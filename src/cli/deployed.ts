import type { Command } from 'commander';
import { lossRefusal } from '../app/manifest.ts';
import type { Admin } from '../client/admin.ts';
import type { Deployed, DeployOptions } from '../client/deploying.ts';
import { acceptLossFlag } from './common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from './connection.ts';
import { counted, note, printable, printLine, printValue, showsTables } from './output.ts';

export type DeployFlags = ClientFlags & Pick<DeployOptions, 'dryRun' | 'acceptLoss'>;

export function addDeployFlags(command: Command): Command {
  return addClientFlags(command)
    .option('--dry-run', 'name what the code would strand or misread, and do not switch to it')
    .addOption(acceptLossFlag());
}

/** Runs `deploy` or `rollback`, and prints its result. A dry run ends as the real one would. */
export async function switchCode(
  flags: DeployFlags,
  work: (admin: Admin, options: DeployOptions) => Promise<Deployed>,
): Promise<void> {
  const { dryRun, acceptLoss } = flags;
  const deployed = await withClient(flags, ({ admin }, wait) => work(admin, { ...wait, dryRun, acceptLoss }));
  const { version, name, nodes, changed, losses, warnings } = deployed;
  const isRefused = dryRun && !acceptLoss && losses.length > 0;
  for (const warning of isRefused ? warnings : [...losses, ...warnings]) note(`warning: ${warning}`);
  const verb = dryRun ? 'loads' : changed ? 'runs' : 'was running already';
  const line = `version ${version} (${name}) ${verb} on ${counted(nodes.length, 'node')}`;
  if (!showsTables(flags)) await printValue(deployed);
  else if (!isRefused) await printLine(printable(dryRun ? `${line}; nothing was changed` : line));
  if (isRefused) throw lossRefusal(losses);
}
