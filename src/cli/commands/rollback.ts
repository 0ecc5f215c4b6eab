import type { Command } from 'commander';
import { addDeployFlags, type DeployFlags, switchCode } from '../deployed.ts';

export function define(command: Command): void {
  addDeployFlags(command)
    .description('Switches the cluster back to the version that ran before this one. States are not rolled back.')
    .action(async (flags: DeployFlags) => {
      await switchCode(flags, (admin, options) => admin.rollback(options));
    });
}
