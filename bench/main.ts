import { availableParallelism, constants, cpus } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { type BarPanel, writeBars } from './chart.ts';
import { caseNames } from './features/index.ts';
import type { Workload } from './harness/contender.ts';
import type { Run } from './harness/driver.ts';
import {
  figuresOf,
  type Operations,
  operationTablesOf,
  plainFigure,
  type Result,
  ratiosOf,
  tablesOf,
} from './harness/results.ts';
import { targetsTable, verdictsOf } from './harness/targets.ts';
import { operationTrial, trial } from './harness/trial.ts';
import { nexmark } from './nexmark/start.ts';
import { scenarios } from './operations/index.ts';
import type { Sizes } from './operations/scenario.ts';
import { contenders } from './peers/index.ts';

if (process.argv[2] === 'nexmark') await nexmark(process.argv.slice(3));

const groups: Record<string, string[]> = {
  contenders: contenders.map(({ name }) => name),
  operations: scenarios.filter(({ isLong }) => !isLong).map(({ name }) => name),
};
const names = [...Object.keys(groups), ...[...contenders, ...scenarios].map(({ name }) => name)];

function knownNames(list: string): string[] {
  const unknown = list.split(',').find((name) => !names.includes(name));
  if (unknown !== undefined) throw new InvalidArgumentError(`Choose from ${names.join(', ')}.`);
  return list.split(',').flatMap((name) => groups[name] ?? name);
}

function knownCases(list: string): string[] {
  if (list.split(',').every((name) => caseNames.includes(name))) return list.split(',');
  throw new InvalidArgumentError(`Choose from ${caseNames.join(', ')}.`);
}

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

const { only, workload, seconds, rounds, json, chart, ...sizes } = new Command('npm run bench --')
  .description(
    'Runs a keyed counter and a word count on Slotmesh and its peers, three nodes each, on loopback. ' +
      'Then measures Slotmesh through failures, joins and growth.',
  )
  .option('--only <names>', `with commas between (contenders,operations): ${names.join(', ')}`, knownNames)
  .option('--cases <names>', `only these features, beside the plain counter: ${caseNames.join(', ')}`, knownCases)
  .addOption(
    new Option('--workload <name>', 'one workload only, and by default no operations').choices(['counter', 'words']),
  )
  .option('--seconds <n>', 'length of each timed run; a feature takes half', positive, 2)
  .option('--rounds <n>', 'times to run every contender, in turn; figures are medians', positive, 1)
  .option(
    '--keys <n>',
    'keys for join, restart, timers and keys, entries for collection; many-keys goes to 10 times this',
    positive,
    1_000_000,
  )
  .option('--kills <n>', 'times that failover kills the keeper, and as often another node', positive, 3)
  .option('--minutes <n>', 'length of saturation', positive, 10)
  .option('--json', 'print the results as JSON, and the tables on stderr')
  .option('--chart', 'draw the counter and the word count in docs/images/speed.svg')
  .parse()
  .opts<{ only?: string[]; workload?: Workload; seconds: number; rounds: number; json?: true; chart?: true } & Sizes>();
const chosen = sizes.cases
  ? [...(only ?? []), 'features']
  : (only ?? knownNames(workload ? 'contenders' : 'contenders,operations'));

// Exiting, unlike dying of the signal, lets the running trial clean up.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const entries = contenders
  .filter(({ name }) => chosen.includes(name))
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

const operations: Operations = {};
for (const { name } of scenarios.filter(({ name }) => chosen.includes(name))) {
  console.error(name);
  const report = await operationTrial(name, { ...sizes, seconds });
  if ('failure' in report) {
    console.error(`${name} failed: ${report.failure}`);
    process.exitCode = 1;
  }
  operations[name] = report;
}

const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
const ratios = ratiosOf(results);
const targets = verdictsOf(ratios, operations);
if (json) console.log(JSON.stringify({ machine, seconds, rounds, results, ratios, sizes, operations, targets }));

const print = json ? console.error : console.log;
print(machine);
if (results.length > 0) print(`medians of ${rounds} × ${seconds} s\n${tablesOf(results)}`);
if (Object.keys(operations).length > 0)
  print(`--keys ${plainFigure.format(sizes.keys)}\n${operationTablesOf(operations)}`);
// Whoever asked for a part is not told of all the rest.
const shown = targets.filter(({ measured }) => measured !== null || !(only || workload || sizes.cases));
if (shown.length > 0) print(targetsTable(shown));

if (chart) {
  const panels = [panelOf('counter', 'Counter, events a second'), panelOf('words', 'Word count, words a second')];
  const filled = panels.filter(({ bars }) => bars.length > 0);
  if (filled.length > 0) writeBars('speed', filled);
  else console.error('no chart was drawn, since no contender has a figure');
}

function panelOf(each: Workload, title: string): BarPanel {
  const bars = results.flatMap(({ name, keptOn, [each]: figures }) =>
    figures ? { label: `${name} (${keptOn})`, value: figures.best.perSecond, isOurs: name.startsWith('slotmesh') } : [],
  );
  return { title, bars };
}
