import type { Operations, Ratio } from './results.ts';
import { plainFigure, table } from './table.ts';

/** What is measured, its bound, and its figure: the name, and the scenario or the contenders that give it. */
type Target = readonly [measure: string, side: 'at least' | 'at most', bound: number, figure: string, source: string];

/** A plain run measures all of these. */
const headlines: readonly Target[] = [
  ['few in flight, × synced Valkey', 'at least', 1.5, 'few/s', 'slotmesh,valkey-disk'],
  ['a fleet of clients, × synced Valkey', 'at least', 1, 'fleet/s', 'slotmesh,valkey-disk'],
  ['1 kB documents, × Valkey', 'at least', 2.5, '1kB/s', 'slotmesh,valkey'],
  ['10 kB documents, × Valkey', 'at least', 2.5, '10kB/s', 'slotmesh,valkey'],
  ['p50 on slow disks, × a sync and two round trips', 'at most', 2, 'slow-disk p50 ms', 'slotmesh'],
  ['counter through request, × Valkey', 'at least', 3, 'counter/s', 'slotmesh,valkey'],
  ['counter through request, × Valkey, in the end', 'at least', 4, 'counter/s', 'slotmesh,valkey'],
  ['counter through request, × the floor', 'at least', 0.7, 'counter/s', 'slotmesh,floor'],
  ['counter through sendAll, × the bare Valkey client', 'at least', 2, 'counter/s', 'slotmesh-bulk,valkey-bare'],
  ['word count, × Valkey', 'at least', 4, 'words/s', 'slotmesh,valkey'],
  ['word count, × Valkey, in the end', 'at least', 6, 'words/s', 'slotmesh,valkey'],
  ['CPU per counter event, × Valkey', 'at most', 0.25, 'CPU µs', 'slotmesh,valkey'],
  ['a lone request on disk, × the floor', 'at most', 1.25, 'lone p50 ms', 'slotmesh,floor'],
  ['a lone request in memory, × the floor', 'at most', 1.25, 'lone p50 ms', 'slotmesh-memory,floor-memory'],
  ['HTTP, single events, × a bare Hono echo server', 'at least', 0.5, 'single against echo', 'http'],
  ['HTTP, bulk NDJSON, × sendAll', 'at least', 0.5, 'bulk against sendAll', 'http'],
  ['10× the keys, × the throughput', 'at least', 0.5, 'throughput kept', 'many-keys'],
  ['10× the keys, MB a node', 'at most', 512, '10× keys: peak MB a node', 'many-keys'],
  ['one more entry in a big collection, × a small one', 'at most', 2, 'big against small', 'collection'],
  ['an idle node, MB', 'at most', 100, 'idle MB a node', 'idle'],
  ['an idle node, % of a core', 'at most', 2, 'idle % of a core', 'idle'],
  ['from start to serving, ms', 'at most', 1000, 'start to first reply, ms', 'idle'],
  ['run on a 1 MB file, ms', 'at most', 3000, 'run, ms', 'run'],
  ["a killed node's keys served again, ms", 'at most', 400, 'a node killed, ms', 'failover'],
  ["the killed keeper's keys served again, ms", 'at most', 400, 'the keeper killed, ms', 'failover'],
  ['a join under load: balanced, ms', 'at most', 10_000, 'start to balanced, ms', 'join'],
  ['a join under load: longest pause, ms', 'at most', 250, 'longest request during the join, ms', 'join'],
  ['100 nodes of mixed capacity: slots from a share', 'at most', 1.1, 'furthest from its share, slots', 'balance'],
  ['p99 beside 12,000 handlers of 10 ms, ms', 'at most', 250, 'the higher p99, ms', 'slow-handlers'],
  ['p99 beside a million due timers, ms', 'at most', 250, 'the higher p99, ms', 'due-timers'],
  ['p99 beside 40 events that each emit 99,999, ms', 'at most', 250, 'the higher p99, ms', 'burst'],
];

/** Measured only when asked for. */
const extras: readonly Target[] = [
  ['a restart with 400 MB a node: serving, ms', 'at most', 2000, 'SIGTERM: start to serving, ms', 'heavy-restart'],
  ['a restart with 400 MB a node: slots copied whole', 'at most', 0, 'SIGTERM: slots copied whole', 'heavy-restart'],
  [
    'the same with most rows spilled: serving, ms',
    'at most',
    2000,
    'SIGTERM: start to serving, ms',
    'heavy-restart-spilled',
  ],
  [
    'the same with most rows spilled: slots copied whole',
    'at most',
    0,
    'SIGTERM: slots copied whole',
    'heavy-restart-spilled',
  ],
  ['a timer reset by each event, × no timers', 'at least', 0.5, 'with against without', 'timers'],
  ['one index, × none, through request', 'at least', 0.6, 'request, with against without', 'index-cost'],
  ['one index, × none, through sendAll', 'at least', 0.6, 'sendAll, with against without', 'index-cost'],
  ['the top 20 of a million keys, p50 ms', 'at most', 10, 'top 20, p50 ms: 1× keys', 'select'],
  ['the same beside writes, p50 ms', 'at most', 10, 'top 20 beside steady writes, p50 ms: 1× keys', 'select'],
  ['the top 20 of 10× the keys, × the time', 'at most', 2, 'top 20, 10× keys against 1×', 'select'],
  ['nodes evicted while all cores are saturated', 'at most', 0, 'evictions', 'saturation'],
  ['p99 beside 9,000 due timers of 15 ms, ms', 'at most', 250, 'the higher p99, ms', 'slow-timers'],
  ['p99 beside a million due timers after restarts, ms', 'at most', 250, 'the higher p99, ms', 'restarted-timers'],
];

export const headlineSources = headlines.map(([, , , , source]) => source);

export interface Verdict {
  readonly measure: string;
  readonly side: Target[1];
  readonly bound: number;
  readonly isHeadline: boolean;
  /** None if what gives it failed or did not run. */
  readonly measured: number | null;
  readonly isMet: boolean | null;
  /** Measures this target alone. */
  readonly command: string;
}

/** Every target. Of several rounds, the worst counts. */
export function verdictsOf(ratios: readonly Ratio[], operations: Operations): Verdict[] {
  return [...headlines, ...extras].map((target) => {
    const [measure, side, bound, figure, source] = target;
    const stated = {
      measure,
      side,
      bound,
      isHeadline: headlines.includes(target),
      command: `npm run bench -- --only ${source}`,
    };
    const ratio = ratios.find(
      (each) => each.measure === figure && [each.of, `${each.of},${each.to}`].includes(source),
    )?.ratio;
    const report = operations[source];
    const found = report && 'figures' in report ? report.figures[figure] : ratio;
    if (found === undefined) return { ...stated, measured: null, isMet: null };
    const measured = (side === 'at least' ? Math.min : Math.max)(...[found].flat());
    const isMet = side === 'at least' ? measured >= bound : measured <= bound;
    return { ...stated, measured, isMet };
  });
}

export function targetsTable(verdicts: readonly Verdict[]): string {
  const rows = verdicts.map(({ measure, side, bound, measured, isMet, command }) => [
    measure,
    `${side} ${plainFigure.format(bound)}`,
    ...(measured === null ? ['none', command] : [plainFigure.format(measured), isMet ? 'met' : 'missed']),
  ]);
  return table(['measure', 'target', 'measured', ''], rows);
}
