#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { type Command, CommanderError } from 'commander';
import { packageFile } from '../base/installation.ts';
import { exit, exitStatus, report } from './exit.ts';
import { CommandWithVariables } from './flags.ts';

/** A file under `commands/`. It adds its arguments, flags and action, which sets `process.exitCode` or throws to fail. */
interface CommandFile {
  define(command: Command): void;
}

type Entry = readonly [summary: string, load: () => Promise<CommandFile>];

/** Only the command that is asked for is loaded, so none pays for another's imports. */
const groups: Readonly<Record<string, Readonly<Record<string, Entry>>>> = {
  'Run an app:': {
    init: ['write a small app to start from', () => import('./commands/init.ts')],
    run: [
      'feed files to an app on a temporary local cluster, and print the results',
      () => import('./commands/run.ts'),
    ],
    dev: ['run an app on a local cluster, and reload it on save', () => import('./commands/dev.ts')],
    node: ['run one node, or several with --processes', () => import('./commands/node.ts')],
  },
  'Send and read:': {
    send: ['send JSON, or the records of files or stdin, as events', () => import('./commands/send.ts')],
    request: ['send one event and print its reply', () => import('./commands/request.ts')],
    get: ["print one key's state", () => import('./commands/get.ts')],
    dump: ["print every key's state, sorted by key", () => import('./commands/dump.ts')],
    select: ['find keys by an index of their state', () => import('./commands/select.ts')],
    subscribe: ["print a topic's publications as they come", () => import('./commands/subscribe.ts')],
  },
  'Repair a key:': {
    set: ["replace one key's state", () => import('./commands/set.ts')],
    delete: ["remove one key's state", () => import('./commands/delete.ts')],
    cancel: ["fail a workflow's run, and undo it", () => import('./commands/cancel.ts')],
    timers: ["list a key's timers and schedules", () => import('./commands/timers.ts')],
  },
  'Connect other systems:': {
    source: ['feed events from a followed file, Redis or NATS', () => import('./commands/source.ts')],
    sink: ['write a topic to PostgreSQL', () => import('./commands/sink.ts')],
  },
  'Look after a cluster:': {
    deploy: ['switch the cluster to new code, under load', () => import('./commands/deploy.ts')],
    rollback: ['switch back to the code that ran before', () => import('./commands/rollback.ts')],
    status: ['show the nodes, their slots and what is waiting', () => import('./commands/status.ts')],
    plan: ['show what a join, leave or new capacity would move', () => import('./commands/plan.ts')],
    dashboard: ['print a link that opens the dashboard', () => import('./commands/dashboard.ts')],
    token: ['make, list or revoke tokens', () => import('./commands/token.ts')],
    where: ["show a key's slot and the nodes that hold it", () => import('./commands/where.ts')],
    locate: ["show a node's record", () => import('./commands/locate.ts')],
    find: ['list the nodes that match', () => import('./commands/find.ts')],
    capacity: ["change a node's capacity", () => import('./commands/capacity.ts')],
    leave: ['remove a node for good', () => import('./commands/leave.ts')],
    'dead-letters': ['list, retry or drop the events that failed', () => import('./commands/dead-letters.ts')],
    erase: ["remove all of a key's data, also from the nodes' files", () => import('./commands/erase.ts')],
    feeds: ['list the feeds that windows wait for, or forget one', () => import('./commands/feeds.ts')],
    snapshot: ['save one consistent cut of the cluster to a file', () => import('./commands/snapshot.ts')],
    restore: ['fill an empty cluster from a snapshot, or put some states back', () => import('./commands/restore.ts')],
    recover: ['regain a quorum after most voters are lost for good', () => import('./commands/recover.ts')],
  },
};

const { version, description } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8'));
const program = new CommandWithVariables('slotmesh')
  .description(description)
  .version(version)
  .enablePositionalOptions()
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, 'slotmesh:')) })
  .addHelpText('after', '\nExit status: 0; 1 for a failure, a rejected record or a dead letter; 2 for wrong usage.');

try {
  const [first, second] = process.argv.slice(2);
  for (const [group, entries] of Object.entries(groups)) {
    for (const [name, [summary, load]] of Object.entries(entries)) {
      const command = program.command(name).summary(summary).description(summary).helpGroup(group);
      if (name !== (first === 'help' ? second : first)) continue;
      (await load()).define(command);
    }
  }
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : exitStatus.usage;
  else process.exitCode = report(error);
}
await exit();
