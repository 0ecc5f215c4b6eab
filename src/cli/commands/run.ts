import { constants } from 'node:os';
import { type Command, Option } from 'commander';
import { type App, unknownEvent, unknownName } from '../../app/app.ts';
import { checkOptions } from '../../app/options.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { closeWindows } from '../../client/close-windows.ts';
import { checkSources } from '../../connectors/files/index.ts';
import { outlineOf } from '../../engine/admin/outline.ts';
import { compileApp } from '../../node/deploy/compile-app.ts';
import { evaluateApp } from '../../node/deploy/load-app.ts';
import { type LogLevel, logLevels } from '../../node/log.ts';
import type { Settings } from '../../topology/topology.ts';
import { appArgument, jsonFlag } from '../common-flags.ts';
import { exitStatus, noteFailure, onStopSignal } from '../exit.ts';
import { addInputFlags, describeFed, type Fed, feed, type InputFlags, inputOf } from '../feed.ts';
import { wholeNumber } from '../flags.ts';
import { handledBy, settle } from '../follow-status.ts';
import { addFoundingFlags, settingsOf } from '../founding-flags.ts';
import { processesMax } from '../local/siblings.ts';
import { withTrialCluster } from '../local/trial-cluster.ts';
import {
  counted,
  flush,
  note,
  type OutputFlags,
  printRows,
  reserveStdout,
  showProgress,
  stdoutClosed,
} from '../output.ts';
import { allPublications } from '../publications.ts';
import { printStates } from '../sorted-states.ts';
import { denyExit, surviveStrayErrors } from '../stray-errors.ts';

interface RunFlags extends InputFlags, OutputFlags, Partial<Settings> {
  readonly event: string;
  readonly nodes: number;
  readonly dump?: string;
  readonly timeout?: number;
  readonly logLevel: LogLevel;
}

/** The cluster goes with the run, so its dead letters are shown; more than these would bury the summary. */
const lettersShown = 20;

export function define(command: Command): void {
  command
    .description(
      'Starts a local cluster of real processes, sends it every record of the files, prints the results and cleans ' +
        'up. The results are the publications, as {topic,key,value}, unless --dump is given.',
    )
    .addArgument(appArgument())
    .argument('<file...>', 'lines, CSV, NDJSON or JSON, which may be gzipped; - is stdin')
    .requiredOption('--event <name>', 'the event that each record becomes')
    .option('--nodes <n>', 'how many nodes to start', wholeNumber(1, processesMax), 3)
    .option('--dump <unit>', "print this unit's {key,state}, sorted by key")
    .addOption(jsonFlag())
    .option('--timeout <ms>', 'give up after this long without progress', wholeNumber(1))
    .addOption(new Option('--log-level <level>', 'what the nodes log on stderr').choices(logLevels).default('error'))
    .addHelpText('after', '\nExample:\n  slotmesh run app.ts book.txt --event line --dump tally');
  addFoundingFlags(addInputFlags(command)).action(run);
}

async function run(file: string, sources: string[], flags: RunFlags): Promise<void> {
  const options = { ...settingsOf(flags), logLevel: flags.logLevel, holdWindows: true };
  const compiled = await compileApp(file);
  reserveStdout();
  denyExit();
  // The nodes run the same top level, and they log what it leaves unhandled.
  surviveStrayErrors({ error: () => {} });
  const app = checkOptions(await evaluateApp(compiled));
  const outline = outlineOf(app).events.find(({ name }) => name === flags.event);
  if (!outline) throw unknownEvent(app, flags.event);
  if (flags.dump !== undefined) checkHasState(app, flags.dump);
  const input = inputOf(outline, flags);
  await checkSources(sources, input);

  const signal = interruption();
  showProgress(`starting ${counted(flags.nodes, 'node')}`);
  try {
    await withTrialCluster({ app: compiled, nodes: flags.nodes, options, signal }, async (client) => {
      const settled = new AbortController();
      const work = async (): Promise<Fed> => {
        const { event } = app.routes.get(flags.event)!;
        const fed = await feed(client, event, sources, { input, timeoutMs: flags.timeout ?? Number.POSITIVE_INFINITY });
        const failure = await settle(client, flags.timeout, (waiting) => closeWindows(client, app, waiting));
        if (failure?.code === 'BAD_APP') throw failure;
        // Any other failure is among the dead letters, which the summary shows.
        if (failure) process.exitCode = exitStatus.failure;
        settled.abort();
        return fed;
      };
      const topics = flags.dump === undefined ? [...app.topics.keys()] : [];
      const printing = topics.map((topic) => printRows(allPublications(client, topic, settled.signal), flags));
      const [fed] = await Promise.all([work(), ...printing]);
      if (flags.dump !== undefined) await printStates(client.scan(flags.dump, { onFailure: noteFailure }), flags);
      else if (topics.length === 0) note('the app has no topics; --dump UNIT prints the state of a unit');
      await summarise(client, fed);
    });
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

function checkHasState({ units }: App, name: string): void {
  if (!units.has(name)) throw unknownName('unit', name, units.keys());
  if (!units.get(name)!.state) throw new SlotmeshError('UNKNOWN_UNIT', `unit "${name}" has no state to dump`);
}

/** Aborts at Ctrl-C, which ends the command with the shell's usual status, or once nobody reads the results. */
function interruption(): AbortSignal {
  const interrupted = new AbortController();
  onStopSignal((name) => {
    process.exitCode = 128 + constants.signals[name];
    interrupted.abort();
  });
  stdoutClosed.addEventListener('abort', () => interrupted.abort());
  return interrupted.signal;
}

async function summarise(client: Client, fed: Fed): Promise<void> {
  const status = await client.status();
  const total = handledBy(status);
  await flush();
  note(`${describeFed(fed)}; ${counted(total, 'event')} handled in ${process.uptime().toFixed(1)} s`);
  for (const { id, slots, handled = 0 } of status.nodes) {
    note(
      `  ${id}: ${counted(handled, 'event')} (${Math.round((100 * handled) / (total || 1))}%), ${counted(slots, 'slot')}`,
    );
  }
  if (status.timers > 0) note(`${counted(status.timers, 'timer')} pending, which will not fire`);
  if (status.deadLetters === 0) return;
  process.exitCode = exitStatus.failure;
  note(`${counted(status.deadLetters, 'dead letter')}${status.deadLetters > lettersShown ? ', among them' : ''}:`);
  let shown = 0;
  for await (const { event, key, message } of client.deadLetters()) {
    note(`  ${event}${key ? ` ${JSON.stringify(key)}` : ''}: ${message}`);
    if (++shown === lettersShown) break;
  }
}
