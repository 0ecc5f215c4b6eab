// Real nodes under random faults. The seed fixes the choices, though not the timing of the processes.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { seededRandom } from '../../src/base/random.ts';
import { amount, wholeNumber } from '../../src/cli/flags.ts';
import { Cluster } from '../cluster/harness/cluster.ts';
import { app, Load } from '../cluster/harness/load.ts';
import { choose, faultsOf } from './faults.ts';

/** Faults can follow each other for longer than a call waits by default. */
const timeoutMs = 120_000;

const { minutes, seed } = new Command('npm run chaos --')
  .description('Kills, freezes, restarts, adds and removes nodes under load, and checks every total and order.')
  .option('--minutes <n>', 'how long faults go on', amount, 1)
  .option('--seed <n>', 'for the choice of faults', wholeNumber(0), randomInt(2 ** 31))
  .parse()
  .opts<{ minutes: number; seed: number }>();

const cluster = new Cluster();
const random = seededRandom(seed);
const faults: Record<string, number> = {};

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => void cluster.close().then(() => process.exit(128 + constants.signals[signal])));
}

function checkNodes(): void {
  for (const { id, ownEndings } of cluster.nodes) assert.deepEqual(ownEndings, [], `node ${id} ended by itself`);
}

async function run(): Promise<Load> {
  await cluster.found(['n0', 'n1', 'n2'], { app });
  const load = await Load.start(cluster, { restMs: 2, timeoutMs, retriesBlamed: true });
  for (const endMs = performance.now() + minutes * 60_000; performance.now() < endMs; ) {
    const { name, strike } = choose(faultsOf(cluster, random), random);
    console.error(`${new Date().toISOString()} ${name} (${cluster.running.length} nodes, ${load.calls} calls so far)`);
    faults[name] = (faults[name] ?? 0) + 1;
    await strike();
    await load.progress();
    if (random() < 0.3) await cluster.healthy();
    await sleep(random() * 1000);
    checkNodes();
  }
  await cluster.healthy();
  await load.finish();
  checkNodes();
  return load;
}

console.error(`seed ${seed}; logs and data in ${cluster.folder}`);
try {
  const { calls, books } = await run();
  const sum = (counts: Iterable<number>): number => [...counts].reduce((total, count) => total + count, 0);
  console.table({ ...faults, 'all faults': sum(Object.values(faults)) });
  console.table({
    'calls answered': calls,
    'transfers over two hops': books.transfers,
    'steps in order, at two hops and a subscriber': sum(books.steps.values()),
    'timers that fired once, each cancelling another': books.alarms.size,
    'idempotent calls made twice': sum(books.totals.values()),
    'events blamed for a kill, and retried': books.retried.length,
  });
  console.log(`seed ${seed}, ${minutes} min: money is conserved, and nothing was lost, doubled or reordered`);
  await cluster.close();
} catch (error) {
  console.error(error);
  console.error(`failed with seed ${seed}; the logs and data are kept in ${cluster.folder}`);
  await cluster.close({ keepsFolder: true });
  process.exitCode = 1;
}
