// npm run simulate -- [--seeds COUNT] [--seed FIRST] [--nodes COUNT] [--feeds] [--orders] [--erasures] [--pages] [--trace]
import { parseArgs } from 'node:util';
import { simulate } from './simulation.ts';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string' },
    seed: { type: 'string' },
    nodes: { type: 'string' },
    feeds: { type: 'boolean' },
    orders: { type: 'boolean' },
    erasures: { type: 'boolean' },
    pages: { type: 'boolean' },
    trace: { type: 'boolean' },
  },
});
const first = Number(values.seed ?? 1);
const count = Number(values.seeds ?? (values.seed === undefined ? 1000 : 1));
const nodes = values.nodes === undefined ? undefined : Number(values.nodes);
const faults = new Map<string, number>();
const totals = { failed: 0, calls: 0, closedEarly: 0, runs: 0, indexQueries: 0, simulatedMs: 0 };
const ofPages = { calls: 0, heard: 0, connections: 0, tokens: 0, earlyLeaves: 0 };
let seed = first;

process.on('uncaughtException', (error) => {
  console.error(`seed ${seed} failed:`, error);
  process.exit(1);
});

for (; seed < first + count; seed++) {
  try {
    const { trace, feeds, orders, erasures, pages } = values;
    const result = await simulate(seed, { trace, feeds, orders, erasures, pages, nodes });
    totals.closedEarly += result.closedEarly;
    totals.runs += result.runs;
    totals.indexQueries += result.indexQueries;
    for (const name in result.pages) ofPages[name] += result.pages[name];
    totals.calls += result.calls;
    totals.simulatedMs += result.simulatedMs;
    for (const name of result.faults) faults.set(name, (faults.get(name) ?? 0) + 1);
  } catch (error) {
    totals.failed++;
    console.error(count === 1 ? error : (error as Error).message.slice(0, 600));
  }
  if ((seed - first + 1) % 500 === 0) console.error(`${seed - first + 1} seeds, ${totals.failed} failed`);
}

const struck = [...faults].sort(([a], [b]) => a.localeCompare(b));
console.log(`${count} seeds from ${first}: ${totals.failed} failed`);
console.log(`${totals.calls} calls answered in ${(totals.simulatedMs / 3_600_000).toFixed(1)} simulated hours`);
console.log(`${totals.closedEarly} results of windows and joins came while their feeds ran`);
console.log(`${totals.runs} runs of a workflow were done or undone, once`);
console.log(`${totals.indexQueries} queries of indexes equalled a plain sort`);
console.log(
  `${ofPages.calls} calls of pages took effect once and in order, and ${ofPages.heard} publications reached them, through ` +
    `${ofPages.connections} new connections and ${ofPages.tokens} tokens; ${ofPages.earlyLeaves} leaves were sent for a page that came back`,
);
console.log(
  `${struck.reduce((sum, [, times]) => sum + times, 0)} faults: ${struck.map(([name, times]) => `${times} ${name}`).join(', ')}`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
