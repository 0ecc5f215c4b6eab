import { constants } from 'node:os';
import { type BarPanel, writeBars } from './chart.ts';
import { matrixTable, runMatrix } from './features/matrix.ts';
import { importSource, pathOf } from './harness/built.ts';
import type { Workload } from './harness/contender.ts';
import { contest } from './harness/contest.ts';
import { type Operations, operationTablesOf, ratiosOf, tablesOf } from './harness/results.ts';
import { machine, plainFigure } from './harness/table.ts';
import { targetsTable, verdictsOf } from './harness/targets.ts';
import { complain, operationTrial } from './harness/trial.ts';
import { scenarios } from './operations/index.ts';
import { readOptions } from './options.ts';
import { contenders } from './peers/index.ts';
import { compareWeb } from './web/compare.ts';
import { compareWorkflows } from './workflow/compare.ts';

// Exiting, unlike dying of the signal, lets the running trial clean up.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

if (process.argv[2] === 'nexmark') {
  const { run } = await importSource<typeof import('./nexmark/measure.ts')>(pathOf('bench/nexmark/measure.ts'));
  await run(process.argv.slice(3));
  process.exit();
}

if (process.argv[2] === 'workflow') {
  await compareWorkflows(process.argv.slice(3));
  process.exit();
}

if (process.argv[2] === 'web') {
  await compareWeb(process.argv.slice(3));
  process.exit();
}

const options = readOptions();
const { chosen, isPlain, keys, layouts, nodes, restarts, seconds, rounds, kills, minutes, scale, json, chart } =
  options;
const sizes = { keys, layouts, nodes, restarts, seconds, kills, minutes, scale };
const isChosen = ({ name }: { name: string }): boolean => chosen.includes(name);

const results = await contest(contenders.filter(isChosen), options);
const operations: Operations = {};
for (const { name } of scenarios.filter(isChosen)) {
  console.error(name);
  operations[name] = await operationTrial(name, sizes);
  complain(name, operations[name]);
}
const features = chosen.includes('features') ? await runMatrix(options) : {};

const ratios = ratiosOf(results);
// A plain run shows even the targets whose trial failed. Whoever asked for a part is not told of all the rest.
const targets = verdictsOf(ratios, operations).filter(
  ({ measured, isHeadline }) => measured !== null || (isPlain && isHeadline),
);
if (json)
  console.log(JSON.stringify({ machine, seconds, rounds, results, ratios, sizes, operations, features, targets }));

const print = json ? console.error : console.log;
print(keys === undefined ? machine : `${machine}; --keys ${plainFigure.format(keys)}`);
if (results.length > 0) print(`medians of ${rounds} × ${seconds} s\n${tablesOf(results)}`);
if (Object.keys(operations).length > 0) print(operationTablesOf(operations));
if (Object.keys(features).length > 0) print(matrixTable(features));
if (targets.length > 0) print(targetsTable(targets));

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
