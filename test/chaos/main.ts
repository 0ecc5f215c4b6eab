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
import { canSlowDisks, SlowDisks } from '../cluster/harness/slow-disks.ts';
import { ErasureLoad } from '../erasing/erasure-load.ts';
import { FeedLoad } from '../promises/event-time/feed-load.ts';
import { FeatureLoad } from '../promises/features/feature-load.ts';
import { IndexLoad } from '../promises/indexes/index-load.ts';
import { PageLoad } from '../promises/pages/page-load.ts';
import { Bank } from '../promises/workflows/bank.ts';
import { OrderLoad } from '../promises/workflows/order-load.ts';
import { serveBank } from './bank.ts';
import { choose, faultsOf, mended } from './faults.ts';
import { countSpilledRows, hasCheckpointed, searchOf } from './folders.ts';
import { pageStageOf } from './pages.ts';
import { Snapshots } from './snapshots.ts';
import { stageOf } from './stage.ts';

/** Faults can follow each other for longer than a call waits by default. */
const timeoutMs = 120_000;
/** A pair of deploys begins with the first fault, and again after this many. */
const faultsPerUpgrade = 8;
/** The least memory that a node takes, so that most of the bulky states spill. */
const setup = { flags: ['--state-memory-mb', 16, '--http', '127.0.0.1:0'], isOptimised: true };
/** A short run goes on for up to this long, until it has seen a checkpoint and a snapshot. */
const overtimeMs = 5 * 60_000;
const nodesDefault = 3;

const { minutes, nodes, seed } = new Command('npm run chaos --')
  .description(
    'Kills, freezes, adds and removes nodes and harms their folders and disks, under load and snapshots, and checks every total and order.',
  )
  .option('--minutes <n>', 'how long faults go on', amount, 1)
  .option('--nodes <n>', 'how many found the cluster', wholeNumber(nodesDefault), nodesDefault)
  .option('--seed <n>', 'for the choice of faults', wholeNumber(0), randomInt(2 ** 31))
  .parse()
  .opts<{ minutes: number; nodes: number; seed: number }>();

/** More nodes share the same states, which then fit their memory and their logs. */
const fillsStorage = nodes === nodesDefault;
const cluster = new Cluster();
const disks = canSlowDisks ? new SlowDisks(cluster.folder) : undefined;
const random = seededRandom(seed);
const faults: Record<string, number> = {};

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => void cluster.close().then(() => process.exit(128 + constants.signals[signal])));
}

const sum = (counts: Iterable<number>): number => [...counts].reduce((total, count) => total + count, 0);

function checkNodes(): void {
  for (const { id, ownEndings } of cluster.nodes) assert.deepEqual(ownEndings, [], `node ${id} ended by itself`);
}

async function run(): Promise<[Load, FeatureLoad, Record<string, number>]> {
  const ids = Array.from({ length: nodes }, (_, index) => `n${index}`);
  await cluster.found(ids, setup, Object.fromEntries(ids.map((id) => [id, { env: { ...disks?.envOf(id) } }])));
  // Its own source, as its draws come in no fixed order and must not change the choice of faults.
  const stage = { ...(await stageOf(cluster, seededRandom(~seed), timeoutMs)), hasErasures: true };
  await stage.deploy(1);
  const features = new FeatureLoad(stage, { keys: 12, restMaxMs: 200, keepsDiary: true });
  await features.start();
  const feeds = new FeedLoad(stage, { gapMaxMs: 400, share: 1 });
  await feeds.start();
  const bank = new Bank();
  const orders = new OrderLoad(stage, bank, { gapMaxMs: 400, url: await serveBank(bank) });
  await orders.start();
  const indexes = new IndexLoad(stage, { keys: 3000, writes: 50, restMaxMs: 400 });
  await indexes.start();
  const pages = new PageLoad(await pageStageOf(stage), { pages: 3, gapMaxMs: 1500, tokenLifeMs: 20_000 });
  await pages.start();
  const load = await Load.start(cluster, { restMs: 2, timeoutMs, retriesBlamed: true, isBulky: true });
  const erasures = new ErasureLoad({ ...stage, client: await cluster.connect() }, searchOf(cluster), 30_000);
  const sampleSize = 1 + Math.ceil(minutes);
  const snapshots = new Snapshots(cluster, load.books, { sampleSize, random: seededRandom(seed + 1), timeoutMs });
  const checkpointed = new Set<string>();
  const hasSeenAll = (): boolean => (checkpointed.size > 0 || !fillsStorage) && snapshots.taken > 0;
  let struck = 0;
  for (
    const endMs = performance.now() + minutes * 60_000;
    performance.now() < endMs + (hasSeenAll() ? 0 : overtimeMs);
  ) {
    const { name, strike } = choose(faultsOf(cluster, nodes, random, disks), random);
    console.error(`${new Date().toISOString()} ${name} (${cluster.running.length} nodes, ${load.calls} calls so far)`);
    faults[name] = (faults[name] ?? 0) + 1;
    if (struck++ % faultsPerUpgrade === 0) features.upgrade();
    await strike();
    await load.progress();
    if (random() < 0.3) await mended(cluster);
    await sleep(random() * 1000);
    checkNodes();
    features.check();
    for (const { id } of cluster.running.filter(hasCheckpointed)) checkpointed.add(id);
  }
  await snapshots.stop();
  assert(checkpointed.size > 0 || !fillsStorage, 'no node took a checkpoint');
  assert(snapshots.taken > 0, 'no snapshot succeeded');
  await mended(cluster);
  await erasures.finish();
  await features.finish();
  await feeds.finish();
  await orders.finish();
  await indexes.finish();
  await pages.finish();
  await load.finish();
  checkNodes();

  const last = cluster.running;
  await Promise.all(last.map((node) => node.kill()));
  const spilled = sum(await Promise.all(last.map(countSpilledRows)));
  assert(spilled > 0 || !fillsStorage, 'no row spilled into a store');
  const storage = {
    'events of feeds, none late for a window or a join': feeds.events,
    'their results that came while the feeds ran': feeds.closedEarly,
    'runs of a workflow that kept their stock and money': orders.totals.done,
    'runs that were undone, once': orders.totals.undone,
    'ticks of schedules, each once': orders.totals.ticks,
    'ticks that were counted as missed': orders.totals.missed,
    'queries of indexes, each equal to a plain sort': indexes.queries,
    'keys erased, and then in no file of a node that serves': erasures.erased.length,
    'calls of pages, each once and in order': pages.totals.calls,
    'publications that reached them, with no gap': pages.totals.heard,
    'their new connections': pages.totals.connections,
    'leaves that were sent for a page that came back': pages.totals.earlyLeaves,
    'rows in the stores at the end': spilled,
    'nodes that took a checkpoint': checkpointed.size,
    'snapshots taken': snapshots.taken,
    'snapshots that failed, and left no file': snapshots.failed,
    'snapshots restored and checked': await snapshots.check(setup),
  };
  return [load, features, storage];
}

console.error(`seed ${seed}; logs and data in ${cluster.folder}`);
try {
  const [{ calls, books }, { totals }, storage] = await run();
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
    'sets and deletes, each in its turn': totals.repairs,
    'restores of a key into the live cluster': totals.liveRestores,
    deploys: totals.deploys,
    'notes through renames and rollbacks': totals.notes,
    'of them, counted in an added field': totals.notesRenamed,
    'migrations, each once': totals.migrations,
    'failed migrations that left the old state': totals.failedMigrations,
    'events blamed for a kill, and retried': books.retried.length,
    'writes to bulky states, each checked by its reply': sum(books.crates.values()),
    ...storage,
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
