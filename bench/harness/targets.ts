import type { Figures } from '../operations/scenario.ts';
import { plainFigure, type Ratio, table } from './results.ts';

/** What is measured, its bound, and where its figure comes from: a ratio of two contenders, or a scenario. */
type Target = readonly [measure: string, side: 'at least' | 'at most', bound: number, source: string];

const targets: readonly Target[] = [
  ['counter through request, × Valkey', 'at least', 4, 'counter/s slotmesh valkey'],
  ['counter through request, × the floor', 'at least', 0.7, 'counter/s slotmesh floor'],
  ['counter through sendAll, × the bare Valkey client', 'at least', 2, 'counter/s slotmesh-bulk valkey-bare'],
  ['word count, × Valkey', 'at least', 6, 'words/s slotmesh valkey'],
  ['CPU per counter event, × Valkey', 'at most', 0.25, 'CPU µs slotmesh valkey'],
  ['a lone request on disk, × the floor', 'at most', 1.25, 'lone p50 ms slotmesh floor'],
  ['a lone request in memory, × the floor', 'at most', 1.25, 'lone p50 ms slotmesh-memory floor-memory'],
  ['10× the keys, × the throughput', 'at least', 0.5, 'throughput kept'],
  ['10× the keys, MB a node', 'at most', 512, '10× keys: peak MB a node'],
  ['one more entry in a big collection, × a small one', 'at most', 2, 'big against small'],
  ['an idle node, MB', 'at most', 100, 'idle MB a node'],
  ['an idle node, % of a core', 'at most', 2, 'idle % of a core'],
  ['from start to serving, ms', 'at most', 1000, 'start to first reply, ms'],
  ['run on a 1 MB file, ms', 'at most', 3000, 'run, ms'],
  ["a killed node's keys served again, ms", 'at most', 1500, 'a node killed, ms'],
  ["the killed keeper's keys served again, ms", 'at most', 2500, 'the keeper killed, ms'],
  ['a join under load: balanced, ms', 'at most', 10_000, 'start to balanced, ms'],
  ['a join under load: longest pause, ms', 'at most', 250, 'longest request during the join, ms'],
  ['nodes evicted while all cores are saturated', 'at most', 0, 'evictions'],
];

/** The targets for which this run has a figure. Of several rounds, the worst counts. */
export function targetsTable(ratios: readonly Ratio[], operations: Figures): string {
  const byRatio = ratios.map(({ measure, of, to, ratio }) => [`${measure} ${of} ${to}`, ratio]);
  const found: Figures = { ...operations, ...Object.fromEntries(byRatio) };
  const rows = targets
    .filter(([, , , source]) => source in found)
    .map(([measure, side, bound, source]) => {
      const worst = (side === 'at least' ? Math.min : Math.max)(...[found[source]!].flat());
      const isMet = side === 'at least' ? worst >= bound : worst <= bound;
      return [measure, `${side} ${plainFigure.format(bound)}`, plainFigure.format(worst), isMet ? 'met' : 'missed'];
    });
  return rows.length > 0 ? table(['measure', 'target', 'measured', ''], rows) : '';
}
