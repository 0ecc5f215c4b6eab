import type { Command } from 'commander';
import { bundleApp } from '../../node/deploy/bundle-app.ts';
import { appArgument } from '../common-flags.ts';
import { addDeployFlags, type DeployFlags, switchCode } from '../deployed.ts';

export function define(command: Command): void {
  addDeployFlags(command)
    .description(
      'Bundles an app with its packages and switches the cluster to it, under load. ' +
        'A bundle that fails to load on any node, or would strand data, is refused, and the old one runs on.',
    )
    .addArgument(appArgument())
    .action(async (file: string, flags: DeployFlags) => {
      const bundle = await bundleApp(file);
      await switchCode(flags, (admin, options) => admin.deploy(bundle, options));
    });
}
