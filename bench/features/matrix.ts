// Cases by interfaces.
import { namesOf } from '../harness/flags.ts';
import { compactFigure, plainFigure, table } from '../harness/table.ts';
import { columnTrial, complain } from '../harness/trial.ts';
import { defaultInterfaces, interfaces } from '../interfaces/index.ts';
import { cases, counter } from './cases/index.ts';
import type { Column } from './column.ts';

/** By interface. A pair that makes no sense has no cell. */
export type Matrix = Record<string, Column>;

export interface MatrixOptions {
  readonly cases?: readonly string[] | undefined;
  readonly through?: readonly string[] | undefined;
  readonly keys?: number | undefined;
  readonly seconds: number;
}

/** The chosen cases and the plain counter, through each chosen interface that has them. */
export async function runMatrix(options: MatrixOptions): Promise<Matrix> {
  const {
    cases: caseNames = namesOf(cases),
    through: interfaceNames = namesOf(defaultInterfaces),
    keys,
    seconds,
  } = options;
  const matrix: Matrix = {};
  for (const through of interfaces.filter(({ name }) => interfaceNames.includes(name))) {
    const fitting = namesOf(cases.filter((each) => caseNames.includes(each.name) && each.fits(through)));
    if (fitting.length === 0) continue;
    const column: Column = {};
    for (let left = [counter.name, ...fitting]; left.length > 0; left = left.filter((name) => !(name in column))) {
      console.error(`features through ${through.name}, on a new cluster`);
      const report = await columnTrial({ through: through.name, cases: left, keys, seconds });
      Object.assign(
        column,
        'column' in report ? report.column : Object.fromEntries(left.map((name) => [name, report])),
      );
    }
    for (const [name, cell] of Object.entries(column)) complain(`${name} through ${through.name}`, cell);
    matrix[through.name] = column;
  }
  return matrix;
}

export function matrixTable(matrix: Matrix): string {
  const columns = Object.values(matrix);
  const rows = namesOf(cases)
    .filter((name) => columns.some((column) => name in column))
    .map((name) => [name, ...columns.map((column) => cellOf(column[name]))]);
  return `events a second (CPU µs for each), or latencies in ms\n${table(['case', ...Object.keys(matrix)], rows)}`;
}

function cellOf(cell: Column[string] | undefined): string {
  if (!cell) return '';
  if ('failure' in cell) return 'failed';
  const { perSecond, cpuMicros, p50Ms, p99Ms } = cell;
  if (p50Ms === undefined) return `${compactFigure.format(perSecond)} (${compactFigure.format(cpuMicros)})`;
  return `p50 ${plainFigure.format(p50Ms)}${p99Ms === undefined ? '' : `, p99 ${plainFigure.format(p99Ms)}`}`;
}
