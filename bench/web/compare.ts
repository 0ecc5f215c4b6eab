// npm run bench -- web
import { Command, InvalidArgumentError } from 'commander';
import { median } from '../harness/driver.ts';
import { positive, someOf, wholeNumber } from '../harness/flags.ts';
import { machine, plainFigure, table } from '../harness/table.ts';
import { complain, webTrial } from '../harness/trial.ts';
import { lightRate, steadyRate } from './crowd.ts';
import { installWorkerd } from './durable-objects.ts';
import type { WebFigures, WebOrder } from './parts.ts';
import { type RequestsFigures, type Shape, systems } from './requests.ts';
import { roomSize } from './rooms.ts';

const targets = { pages: 10_000, megabytes: 512, timesWorkerd: 10 };
const usualShapes = '64x64,128x16,1024x1,4x256,64x1,1x64,1x1';

interface Flags {
  readonly only: string[];
  readonly systems: string[];
  readonly shapes: Shape[];
  readonly rooms: number;
  readonly seconds: number;
  readonly rounds: number;
}

const parts: Record<string, (flags: Flags) => Promise<void>> = { crowd, requests, flood };

export async function compareWeb(args: readonly string[]): Promise<void> {
  const [partNames, systemNames] = [Object.keys(parts), Object.keys(systems)];
  const flags = new Command('npm run bench -- web')
    .description('Times pages: a crowd of them in rooms, their requests beside Durable Objects, and a flood.')
    .option('--only <names>', 'what to run, with commas between', someOf(partNames), partNames)
    .option('--systems <names>', 'what answers the requests', someOf(systemNames), systemNames)
    .option('--shapes <list>', `connections x requests in flight on each (${usualShapes})`, shapesOf)
    .option('--rooms <n>', `rooms of ${roomSize} pages in the crowd`, wholeNumber, targets.pages / roomSize)
    .option('--seconds <n>', 'length of each timed run; idling, steady rates and floods take twice that', positive, 2)
    .option('--rounds <n>', "times to run every system's requests, in turn; figures are medians", wholeNumber, 3)
    .parse(args, { from: 'user' })
    .opts<Flags>();
  console.log(machine);
  for (const part of flags.only) await parts[part]!({ ...flags, shapes: flags.shapes ?? shapesOf(usualShapes) });
}

async function crowd({ rooms, seconds }: Flags): Promise<void> {
  const pages = rooms * roomSize;
  const found = await run('crowd', { part: 'crowd', pages, seconds });
  if (!found) return;
  const { connecting, idle, light, steady, highest, reconnecting, leaves, peakMegabytes } = found;
  const phases = {
    connecting,
    idle,
    [`${plainFigure.format(lightRate)} deliveries a second`]: light,
    [`${plainFigure.format(steadyRate)} deliveries a second`]: steady,
    'as many as it can': highest,
    'from a kill until all have a new message': reconnecting,
  };
  const head = ['seconds', "node's cores", "pages' cores", "node's MB", 'deliveries/s', 'p50 ms', 'p99 ms'];
  const rows = Object.entries(phases).map(([name, phase]) => {
    const { perSecond = NaN, p50Ms = NaN, p99Ms = NaN } = phase as Partial<typeof steady>;
    return row(name, [phase.seconds, phase.nodeCores, phase.pagesCores, phase.megabytes, perSecond, p50Ms, p99Ms]);
  });
  console.log(table([`${plainFigure.format(pages)} pages`, ...head], rows));
  console.log(`${leaves} leaves were sent for pages that came back too late`);
  if (pages < targets.pages) return;
  verdict(peakMegabytes, ' MB at the peak', targets.megabytes, peakMegabytes < targets.megabytes);
  verdict(highest.perSecond, ' deliveries a second', steadyRate, highest.perSecond >= steadyRate);
}

async function requests({ systems, shapes, seconds, rounds }: Flags): Promise<void> {
  if (systems.includes('workerd')) installWorkerd();
  const found = new Map<string, RequestsFigures[]>(systems.map((system) => [system, []]));
  for (let round = 1; round <= rounds; round++) {
    for (const [system, trials] of found) {
      const figures = await run(`round ${round}: ${system}`, { part: 'requests', system, shapes, seconds });
      // One that failed once, perhaps on its totals, shows no figures at all.
      if (figures) trials.push(figures);
      else found.delete(system);
    }
  }

  const best = new Map<string, number>();
  const lone = shapes.findIndex(([connections, inFlightEach]) => connections * inFlightEach === 1);
  const rows = [...found].map(([system, trials]) => {
    const medianAt = (shape: number, figure: 'perSecond' | 'cpuMicros' | 'p50Ms'): number =>
      median(trials.map(({ runs }) => runs[shape]?.[figure] ?? NaN));
    const rates = shapes.map((_, shape) => medianAt(shape, 'perSecond'));
    best.set(system, Math.max(...rates));
    const cpuMicros = medianAt(rates.indexOf(best.get(system)!), 'cpuMicros');
    return row(trials[0]!.software, [...rates, cpuMicros, medianAt(lone, 'p50Ms')]);
  });
  const head = ['requests a second', ...shapes.map((shape) => shape.join(' × ')), 'CPU µs at best', 'lone p50 ms'];
  console.log(`connections × in flight on each; medians of ${rounds} × ${seconds} s\n${table(head, rows)}`);
  const ratio = best.get('pages')! / best.get('workerd')!;
  if (ratio > 0) verdict(ratio, '× Durable Objects', targets.timesWorkerd, ratio >= targets.timesWorkerd);
}

async function flood({ seconds }: Flags): Promise<void> {
  const found = await run('flood', { part: 'flood', seconds });
  if (!found) return;
  const head = ["another subject's flood", 'lone p50 ms', 'p99 ms', "node's cores", "node's MB", 'flood served/s'];
  const rows = found.map((it) => row(it.flood, [it.p50Ms, it.p99Ms, it.nodeCores, it.megabytes, it.servedPerSecond]));
  console.log(table(head, rows));
}

async function run<Order extends WebOrder>(what: string, order: Order): Promise<WebFigures[Order['part']] | undefined> {
  console.error(what);
  const report = await webTrial(order);
  complain(what, report);
  return 'failure' in report ? undefined : (report.web as WebFigures[Order['part']]);
}

/** A figure that was not measured is NaN. */
function row(name: string, figures: readonly number[]): string[] {
  return [name, ...figures.map((figure) => (Number.isNaN(figure) ? '' : plainFigure.format(figure)))];
}

function verdict(measured: number, unit: string, target: number, isMet: boolean): void {
  const [found, wanted] = [measured, target].map(plainFigure.format);
  console.log(`${found}${unit}; the target of ${wanted} is ${isMet ? 'met' : 'missed'}`);
}

function shapesOf(list: string): Shape[] {
  return list.split(',').map((shape) => {
    const counts = shape.split('x');
    if (counts.length !== 2) throw new InvalidArgumentError('Give pairs such as 64x16.');
    return [wholeNumber(counts[0]!), wholeNumber(counts[1]!)];
  });
}
