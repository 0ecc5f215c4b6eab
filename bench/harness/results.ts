import { type Contender, ordinaryLoads, type Workload } from './contender.ts';
import { median, type Run } from './driver.ts';
import { slowNetwork, slowSyncMs } from './slow-disk.ts';
import { compactFigure, plainFigure, table } from './table.ts';
import type { OperationReport } from './trial.ts';

/** A workload's figures: the medians over rounds for each number in flight, and the fastest of those. */
export interface Figures {
  readonly best: Run;
  readonly runs: readonly Run[];
}

export interface Result extends Pick<Contender, 'name' | 'keptOn'>, Partial<Record<Workload, Figures>> {
  software?: string;
  failure?: string;
}

export function figuresOf(allRounds: readonly Run[]): Figures {
  const runs = [...new Set(allRounds.map((run) => run.inFlight))].map((inFlight) => {
    const rounds = allRounds.filter((run) => run.inFlight === inFlight);
    const middle = (field: Exclude<keyof Run, 'inFlight'>): number => median(rounds.map((run) => run[field]!));
    const p50Ms = rounds[0]!.p50Ms === undefined ? undefined : middle('p50Ms');
    return { inFlight, perSecond: middle('perSecond'), cpuMicros: middle('cpuMicros'), p50Ms };
  });
  return { best: runs.reduce((best, run) => (run.perSecond > best.perSecond ? run : best)), runs };
}

const peakMeasures = {
  'counter/s': (result: Result) => result.counter?.best.perSecond,
  'CPU µs': (result: Result) => result.counter?.best.cpuMicros,
  'lone p50 ms': (result: Result) => result.counter?.runs.find((run) => run.inFlight === 1)?.p50Ms,
  'words/s': (result: Result) => result.words?.best.perSecond,
};
const measures = {
  ...peakMeasures,
  'few/s': (result: Result) => result.few?.best.perSecond,
  'fleet/s': (result: Result) => result.fleet?.best.perSecond,
  '1kB/s': (result: Result) => result['1kB']?.best.perSecond,
  '10kB/s': (result: Result) => result['10kB']?.best.perSecond,
  'slow-disk/s': (result: Result) => result['slow-disk']?.best.perSecond,
};
type Measure = keyof typeof measures;

const comparisons: readonly (readonly [measure: Measure, of: string, to: string])[] = [
  ['counter/s', 'slotmesh', 'valkey'],
  ['counter/s', 'slotmesh', 'valkey-disk'],
  ['counter/s', 'slotmesh', 'moleculer'],
  ['counter/s', 'slotmesh', 'floor'],
  ['counter/s', 'slotmesh-bulk', 'valkey-bare'],
  ['counter/s', 'slotmesh-memory', 'valkey'],
  ['counter/s', 'slotmesh-memory', 'floor-memory'],
  ['counter/s', 'slotmesh-memory-bulk', 'valkey-bare'],
  ['words/s', 'slotmesh', 'valkey'],
  ['words/s', 'slotmesh', 'moleculer'],
  ['words/s', 'slotmesh-memory', 'valkey'],
  ['CPU µs', 'slotmesh', 'valkey'],
  ['lone p50 ms', 'slotmesh', 'floor'],
  ['lone p50 ms', 'slotmesh-memory', 'floor-memory'],
  ...ordinaryLoads.flatMap((load) =>
    ['valkey', 'valkey-disk', 'floor'].map((to) => [`${load}/s`, 'slotmesh', to] as const),
  ),
];

export interface Ratio {
  readonly measure: Measure | 'slow-disk p50 ms';
  readonly of: string;
  readonly to: string;
  readonly ratio: number;
}

/** The comparisons for which both sides ran. */
export function ratiosOf(results: readonly Result[]): Ratio[] {
  const ratios = comparisons.flatMap(([measure, of, to]) => {
    const [ours, theirs] = [of, to].map(
      (name) => results.filter((each) => each.name === name).map(measures[measure])[0],
    );
    return ours && theirs ? { measure, of, to, ratio: ours / theirs } : [];
  });
  const p50Ms = results.find(({ name }) => name === 'slotmesh')?.['slow-disk']?.best.p50Ms;
  if (p50Ms === undefined) return ratios;
  // A request goes to its owner and on to a backup, and the two sync at the same time.
  const leastMs = slowSyncMs + 2 * slowNetwork().roundTripMs;
  return [
    ...ratios,
    { measure: 'slow-disk p50 ms', of: 'slotmesh', to: 'a sync and two round trips', ratio: p50Ms / leastMs },
  ];
}

export function tablesOf(results: readonly Result[]): string {
  const peaks = results
    .filter(({ counter, words, failure }) => counter ?? words ?? failure)
    .map((result) => [
      result.name,
      result.software ?? 'failed',
      result.keptOn,
      result.counter?.best.inFlight ?? '',
      ...Object.values(peakMeasures).map((measure) => shown(measure(result))),
    ]);
  const ordinary = ordinaryLoads.flatMap((load) =>
    results.flatMap(({ name, keptOn, [load]: figures }) =>
      (figures?.runs ?? []).map(({ inFlight, perSecond, cpuMicros, p50Ms }) => [
        load,
        name,
        keptOn,
        inFlight,
        ...[perSecond, cpuMicros, p50Ms].map(shown),
      ]),
    ),
  );
  const ratios = ratiosOf(results).map(({ measure, of, to, ratio }) => [measure, of, to, `${ratio.toFixed(2)}×`]);
  const tables: [head: string[], rows: (string | number)[][]][] = [
    [['contender', 'software', 'kept on', 'in flight', ...Object.keys(peakMeasures)], peaks],
    [['load', 'contender', 'kept on', 'in flight', 'events/s', 'CPU µs', 'p50 ms'], ordinary],
    [['measure', 'of', 'to', 'ratio'], ratios],
  ];
  const notes = results.some((result) => result['slow-disk']) ? [slowDiskNote()] : [];
  return [...tables.flatMap(([head, rows]) => (rows.length > 0 ? table(head, rows) : [])), ...notes].join('\n');
}

function shown(figure: number | undefined): string {
  return figure ? compactFigure.format(figure) : '';
}

function slowDiskNote(): string {
  const { roundTripMs } = slowNetwork();
  const network = roundTripMs > 0 ? `${roundTripMs} ms to a round trip` : 'nothing to a round trip, for want of netem';
  return `slow-disk adds ${slowSyncMs} ms to a sync, and ${network}`;
}

/** By scenario. */
export type Operations = Record<string, OperationReport>;

/** One table of the plain figures, and one for each scenario that has figures named `ROW: COLUMN`. */
export function operationTablesOf(operations: Operations): string {
  const plain: string[][] = [];
  const grids = Object.entries(operations).flatMap(([name, report]) => {
    if ('failure' in report) plain.push([name, 'failed', 'see above']);
    const grid = new Map<string, Record<string, string>>();
    for (const [measure, value] of Object.entries('figures' in report ? report.figures : {})) {
      const shown = [value].flat().map(plainFigure.format).join(', ');
      const [row, column] = measure.split(': ') as [string, string?];
      if (column) grid.set(row, { ...grid.get(row), [column]: shown });
      else plain.push([name, measure, shown]);
    }
    const columns = [...new Set([...grid.values()].flatMap(Object.keys))];
    const rows = [...grid].map(([row, cells]) => [row, ...columns.map((column) => cells[column] ?? '')]);
    return rows.length > 0 ? table([name, ...columns], rows) : [];
  });
  return [...grids, ...(plain.length > 0 ? [table(['scenario', 'measure', 'figure'], plain)] : [])].join('\n');
}
