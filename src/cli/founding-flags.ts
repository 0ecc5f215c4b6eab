import { type Command, Option } from 'commander';
import { defaultSettings, foundingSettings, givenSettings } from '../topology/settings.ts';
import type { Settings } from '../topology/topology.ts';
import { wholeNumber } from './flags.ts';

/** They have no defaults here, since a node that was given none joins a cluster with any. */
export function addFoundingFlags(command: Command): Command {
  const { slots, copies, minCopies, lookupHops, durability } = defaultSettings;
  return command
    .optionsGroup('Fixed when the cluster is founded:')
    .option('--slots <n>', `the parts into which keys are divided (${slots})`, wholeNumber(1))
    .option('--copies <n>', `the nodes that hold each slot (${copies})`, wholeNumber(1))
    .option('--min-copies <n>', `a slot with fewer copies pauses (${minCopies})`, wholeNumber(1))
    .option('--lookup-hops <n>', `the most hops that locate takes (${lookupHops})`, wholeNumber(2))
    .addOption(new Option('--durability <where>', `where data is kept (${durability})`).choices(['disk', 'memory']))
    .optionsGroup('Options:');
}

/** The founding flags alone, checked before anything is started. */
export function settingsOf(flags: Partial<Settings>, { isJoining = false } = {}): Partial<Settings> {
  const settings = givenSettings(flags);
  // A cluster that exists may have more copies than the default.
  foundingSettings(settings, isJoining ? { copies: settings.minCopies } : {});
  return settings;
}
