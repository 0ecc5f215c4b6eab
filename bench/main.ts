import { availableParallelism, constants, cpus } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { Workload } from './harness/contender.ts';
import type { Run } from './harness/driver.ts';
import { figuresOf, type Result, ratiosOf, tablesOf } from './harness/results.ts';
import { trial } from './harness/trial.ts';
import { contenders } from './peers/index.ts';

const names = contenders.map(({ name }) => name);

function knownNames(list: string): string[] {
  const unknown = list.split(',').find((name) => !names.includes(name));
  if (unknown !== undefined) throw new InvalidArgumentError(`Choose from ${names.join(', ')}.`);
  return list.split(',');
}

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

const { only, workload, seconds, rounds, json } = new Command('npm run bench --')
  .description('Runs a keyed counter and a word count on Slotmesh and its peers, three nodes each, on loopback.')
  .option('--only <names>', `contenders, with commas between: ${names.join(', ')}`, knownNames)
  .addOption(new Option('--workload <name>', 'one workload only').choices(['counter', 'words']))
  .option('--seconds <n>', 'length of each timed run', positive, 2)
  .option('--rounds <n>', 'times to run every contender, in turn; figures are medians', positive, 1)
  .option('--json', 'print the results as JSON')
  .parse()
  .opts<{ only?: string[]; workload?: Workload; seconds: number; rounds: number; json?: true }>();

// Exiting, unlike dying of the signal, lets the running trial clean up.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const entries = contenders
  .filter(({ name }) => only?.includes(name) ?? true)
  .map(({ name, keptOn, workloads }) => ({
    result: { name, keptOn } as Result,
    runs: new Map(workloads.filter((each) => each === (workload ?? each)).map((each) => [each, [] as Run[]])),
  }))
  .filter(({ runs }) => runs.size > 0);

// Rounds are the outer loop, so that a slow minute of the machine does not fall on one contender.
for (let round = 1; round <= Math.ceil(rounds); round++) {
  for (const { result, runs } of entries) {
    for (const [each, soFar] of runs) {
      if (result.failure) break;
      console.error(`round ${round}: ${result.name}, ${each}`);
      const report = await trial(result.name, each, seconds);
      if ('failure' in report) {
        result.failure = report.failure;
        console.error(`${result.name} failed: ${report.failure}`);
        process.exitCode = 1;
      } else {
        soFar.push(...report.runs);
        result.software = report.software;
        result[each] = figuresOf(soFar);
      }
    }
  }
}

// A contender that failed once, perhaps on its totals, shows no figures at all.
const results = entries.map(({ result }): Result => {
  const { name, keptOn, failure } = result;
  return failure ? { name, keptOn, failure } : result;
});
const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
if (json) console.log(JSON.stringify({ machine, seconds, rounds, results, ratios: ratiosOf(results) }));
else console.log(`${machine}; medians of ${rounds} × ${seconds} s\n${tablesOf(results)}`);
