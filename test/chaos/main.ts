// Real nodes under random faults. The seed fixes the choices, though not the timing of the processes.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { seededRandom } from '../../src/base/random.ts';
import { amount, wholeNumber } from '../../src/cli/flags.ts';
import { Cluster } from '../cluster/harness/cluster.ts';
import { Load } from '../cluster/harness/load.ts';
import { FeatureLoad } from '../promises/features/feature-load.ts';
import { choose, faultsOf } from './faults.ts';
import { stageOf } from './stage.ts';

/** Faults can follow each other for longer than a call waits by default. */
const timeoutMs = 120_000;
/** A pair of deploys begins with the first fault, and again after this many. */
const faultsPerUpgrade = 8;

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

async function run(): Promise<[Load, FeatureLoad]> {
  await cluster.found(['n0', 'n1', 'n2']);
  // Its own source, as its draws come in no fixed order and must not change the choice of faults.
  const stage = await stageOf(cluster, seededRandom(~seed), timeoutMs);
  await stage.deploy(1);
  const features = new FeatureLoad(stage, { keys: 12, restMaxMs: 200 });
  await features.start();
  const load = await Load.start(cluster, { restMs: 2, timeoutMs, retriesBlamed: true });
  let struck = 0;
  for (const endMs = performance.now() + minutes * 60_000; performance.now() < endMs; ) {
    const { name, strike } = choose(faultsOf(cluster, random), random);
    console.error(`${new Date().toISOString()} ${name} (${cluster.running.length} nodes, ${load.calls} calls so far)`);
    faults[name] = (faults[name] ?? 0) + 1;
    if (struck++ % faultsPerUpgrade === 0) features.upgrade();
    await strike();
    await load.progress();
    if (random() < 0.3) await cluster.healthy();
    await sleep(random() * 1000);
    checkNodes();
    features.check();
  }
  await cluster.healthy();
  await features.finish();
  await load.finish();
  checkNodes();
  return [load, features];
}

console.error(`seed ${seed}; logs and data in ${cluster.folder}`);
try {
  const [{ calls, books }, { totals }] = await run();
  const sum = (counts: Iterable<number>): number => [...counts].reduce((total, count) => total + count, 0);
  console.table({ ...faults, 'all faults': sum(Object.values(faults)) });
  console.table({
    'calls answered': calls,
    'transfers over two hops': books.transfers,
    'steps in order, at two hops and a subscriber': sum(books.steps.values()),
    'timers that fired once, each cancelling another': books.alarms.size,
    'idempotent calls made twice': sum(books.totals.values()),
    'changes to a map and a list, or clears': totals.marks,
    'states that a watcher saw, in order': totals.watched,
    'event-time windows that closed once, with their events': totals.windows,
    'times a busy key was kept': totals.kept,
    'times an idle key was cleared': totals.cleared,
    deploys: totals.deploys,
    'migrations, each once': totals.migrations,
    'failed migrations that left the old state': totals.failedMigrations,
    'events blamed for a kill, and retried': books.retried.length,
  });
  console.log(`seed ${seed}, ${minutes} min: money is conserved, and nothing was lost, doubled or reordered`);
  await cluster.close();
} catch (error) {
  console.error(error);
  console.error(`failed with seed ${seed}; the logs and data are kept in ${cluster.folder}`);
  await cluster.close({ keepsFolder: true });
  // Callers that are still at work would keep the process alive.
  process.exit(1);
}
