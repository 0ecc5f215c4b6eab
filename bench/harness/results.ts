import type { Contender, Workload } from './contender.ts';
import { median, type Run } from './driver.ts';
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
    const p50Ms = inFlight === 1 ? middle('p50Ms') : undefined;
    return { inFlight, perSecond: middle('perSecond'), cpuMicros: middle('cpuMicros'), p50Ms };
  });
  return { best: runs.reduce((best, run) => (run.perSecond > best.perSecond ? run : best)), runs };
}

const measures = {
  'counter/s': (result: Result) => result.counter?.best.perSecond,
  'CPU µs': (result: Result) => result.counter?.best.cpuMicros,
  'lone p50 ms': (result: Result) => result.counter?.runs.find((run) => run.inFlight === 1)?.p50Ms,
  'words/s': (result: Result) => result.words?.best.perSecond,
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
];

export interface Ratio {
  readonly measure: Measure;
  readonly of: string;
  readonly to: string;
  readonly ratio: number;
}

/** The comparisons for which both sides ran. */
export function ratiosOf(results: readonly Result[]): Ratio[] {
  return comparisons.flatMap(([measure, of, to]) => {
    const [ours, theirs] = [of, to].map(
      (name) => results.filter((each) => each.name === name).map(measures[measure])[0],
    );
    return ours && theirs ? { measure, of, to, ratio: ours / theirs } : [];
  });
}

export function tablesOf(results: readonly Result[]): string {
  const rows = results.map((result) => [
    result.name,
    result.software ?? 'failed',
    result.keptOn,
    result.counter?.best.inFlight ?? '',
    ...Object.values(measures).map((measure) => (measure(result) ? compactFigure.format(measure(result)!) : '')),
  ]);
  const ratios = ratiosOf(results).map(({ measure, of, to, ratio }) => [measure, of, to, `${ratio.toFixed(2)}×`]);
  const figures = table(['contender', 'software', 'kept on', 'in flight', ...Object.keys(measures)], rows);
  return ratios.length > 0 ? `${figures}\n${table(['measure', 'of', 'to', 'ratio'], ratios)}` : figures;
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
