// npm run bench -- workflow
import { Command } from 'commander';
import { median, type Run } from '../harness/driver.ts';
import { positive, someOf, wholeNumber } from '../harness/flags.ts';
import { machine, plainFigure, table } from '../harness/table.ts';
import { complain, workflowTrial } from '../harness/trial.ts';
import { requireNamespaces } from './namespace.ts';
import { installRestate } from './restate.ts';
import { shops } from './shops.ts';

/** Times Restate's best rate. */
const target = 20;

interface Flags {
  readonly only: string[];
  readonly widths: number[];
  readonly seconds: number;
  readonly rounds: number;
}

interface Found {
  software?: string;
  readonly runs: Run[];
}

export async function compareWorkflows(args: readonly string[]): Promise<void> {
  const names = Object.keys(shops);
  const command = new Command('npm run bench -- workflow')
    .description('Runs a workflow of two calls and a step on Slotmesh and on Restate, each cut off from the network.')
    .option('--only <names>', 'what to run, with commas between', someOf(names), names)
    .option(
      '--widths <list>',
      'runs in flight',
      (list) => list.split(',').map(wholeNumber),
      [1, 64, 256, 1024, 4096, 8192],
    )
    .option('--seconds <n>', 'length of each timed run', positive, 3)
    .option('--rounds <n>', 'times to run every system, in turn; figures are medians', wholeNumber, 1);
  const { only, widths, seconds, rounds } = command.parse(args, { from: 'user' }).opts<Flags>();
  requireNamespaces();
  if (only.includes('restate')) installRestate();

  const found = new Map<string, Found>(only.map((shop) => [shop, { runs: [] }]));
  for (let round = 1; round <= rounds; round++) {
    for (const [shop, { runs }] of found) {
      console.error(`round ${round}: ${shop}`);
      const report = await workflowTrial({ shop, seconds, widths });
      complain(shop, report);
      // One that failed once, perhaps on its totals, shows no figures at all.
      if ('failure' in report) found.delete(shop);
      else found.set(shop, { software: report.software, runs: [...runs, ...report.runs] });
    }
  }

  const figures = new Map([...found].map(([shop, each]) => [shop, figuresOf(each, widths)]));
  const head = ['runs a second, in flight', ...widths.map(String), 'CPU µs at best', 'lone p50 ms'];
  const rows = [...figures.values()].map(({ software, rates, cpuMicros, loneMs }) => [
    software!,
    ...[...rates, cpuMicros, loneMs].map((figure) => (Number.isNaN(figure) ? '' : plainFigure.format(figure))),
  ]);
  console.log(`${machine}\nmedians of ${rounds} × ${seconds} s\n${table(head, rows)}`);
  const [ours, theirs] = [figures.get('slotmesh'), figures.get('restate')];
  if (!ours || !theirs) return;
  const ratio = ours.best / theirs.best;
  console.log(
    `${plainFigure.format(ratio)}× Restate; the target of ${target}× is ${ratio >= target ? 'met' : 'missed'}`,
  );
}

/** A figure that was not measured is NaN. */
function figuresOf({ software, runs }: Found, widths: readonly number[]) {
  const medianAt = (width: number, figure: 'perSecond' | 'cpuMicros' | 'p50Ms'): number =>
    median(runs.filter(({ inFlight }) => inFlight === width).map((run) => run[figure]!));
  const rates = widths.map((width) => medianAt(width, 'perSecond'));
  const best = Math.max(...rates);
  const cpuMicros = medianAt(widths[rates.indexOf(best)]!, 'cpuMicros');
  return { software, rates, best, cpuMicros, loneMs: medianAt(1, 'p50Ms') };
}
