import type { Command } from 'commander';
import { bundleApp } from '../../node/deploy/bundle-app.ts';
import { appArgument } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { printDeployed } from '../deployed.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description(
      'Bundles an app with its packages and switches the cluster to it, under load. ' +
        'A bundle that fails to load on any node is refused, and the old one runs on.',
    )
    .addArgument(appArgument())
    .action(async (file: string, flags: ClientFlags) => {
      const bundle = await bundleApp(file);
      await printDeployed(await withClient(flags, (client, wait) => client.admin.deploy(bundle, wait)), flags);
    });
}
