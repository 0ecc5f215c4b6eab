import { ok } from 'node:assert';
import { randomId, seededRandom } from '../../src/base/random.ts';
import type { Clock } from '../../src/base/world.ts';
import { ErasureLoad } from '../erasing/erasure-load.ts';
import type { SimulatedClock } from '../simulator/clock.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { costly, shrunkLimits } from '../simulator/pressure.ts';
import { appOn } from './app.ts';
import { FeedLoad } from './event-time/feed-load.ts';
import { Faults } from './faults.ts';
import { FeatureLoad } from './features/feature-load.ts';
import { IndexLoad } from './indexes/index-load.ts';
import { withRatings } from './indexes/units.ts';
import { PageLoad } from './pages/page-load.ts';
import { pageStageOf } from './pages/stage.ts';
import { Payments, Provider } from './payments.ts';
import { Snapshots } from './snapshots.ts';
import { stageOf } from './stage.ts';
import { Bank } from './workflows/bank.ts';
import { OrderLoad } from './workflows/order-load.ts';
import { Workload } from './workload.ts';

export interface SimulationOptions {
  /** Only these kinds of fault. */
  readonly faults?: readonly string[];
  /** So many nodes, with 64 slots. By default there are 3 to 5, with 16 at most. */
  readonly nodes?: number;
  readonly prepare?: (cluster: SimulatedCluster) => void;
  /** Whether snapshots are taken and restored. By default, in one run of four. */
  readonly snapshots?: boolean;
  /** Whether feeds bring events to windows and a join. By default, in one run of four. */
  readonly feeds?: boolean;
  /** Whether workflows and schedules run. By default in one run of three, unless the faults are chosen. */
  readonly orders?: boolean;
  /** Whether an index is queried amid writes. By default in one run of two, unless the faults are chosen. */
  readonly indexes?: boolean;
  /** Whether keys are erased. By default in one run of five, unless the faults are chosen. */
  readonly erasures?: boolean;
  /** Whether pages call through gateways. By default in one run of five, unless the faults are chosen. */
  readonly pages?: boolean;
  readonly trace?: boolean;
}

export interface SimulationResult {
  readonly faults: readonly string[];
  readonly calls: number;
  readonly restores: number;
  /** Results of windows and joins that came while their feeds ran. */
  readonly closedEarly: number;
  /** Runs of a workflow that were done or undone. */
  readonly runs: number;
  readonly indexQueries: number;
  readonly pages: PageLoad['totals'] | undefined;
  readonly simulatedMs: number;
  readonly steps: number;
}

/** One run: a cluster under load, a few faults, healing, and then every promise is checked. A seed replays it exactly. */
export async function simulate(seed: number, options: SimulationOptions = {}): Promise<SimulationResult> {
  const draw = seededRandom(~seed);
  const pick = <Item>(...items: Item[]): Item => items[Math.floor(draw() * items.length)]!;
  const settings = { slots: pick(4, 8, 16), copies: pick(2, 2, 2, 3), minCopies: pick(1, 1, 1, 2) };
  if (options.nodes) settings.slots = 64;
  // The other clusters get a deploy, which nodes with an app of their own would refuse.
  const hasOwnApp = pick(undefined, undefined, undefined, true);
  const provider = new Provider();
  const bank = new Bank();
  const handlerMaxMs = pick(0, 0, 2, 15);
  const hasIndexes = options.indexes ?? (seed % 2 === 0 && !options.faults);
  const app = (clock: Clock, version: number) => {
    const plain = appOn(clock, version, provider, bank, () => randomId(cluster.random));
    const whole = hasIndexes ? withRatings(plain, version) : plain;
    return costly(whole, clock as SimulatedClock, cluster.random, handlerMaxMs);
  };
  const cluster = new SimulatedCluster(seed, { app, settings, hasOwnApp });
  const { scheduler } = cluster;
  if (options.trace) cluster.trace = (line) => console.log(scheduler.nowMs.toFixed(1).padStart(9), line);
  cluster.driftMax = pick(0, 0.01);
  if (pick(false, true)) cluster.limits = shrunkLimits(draw);
  if (hasIndexes && seed % 3 === 0) cluster.limits = { ...cluster.limits, indexBytes: 600, indexMs: 0 };
  try {
    await cluster[pick('found', 'found', 'grow')](options.nodes ?? pick(3, 3, 3, 4, 5));
    options.prepare?.(cluster);
    const clients = [await cluster.connect(), await cluster.connect()];
    const workload = new Workload(cluster, clients);
    const faults = new Faults(cluster, clients[0]!);
    const snapshots = (options.snapshots ?? seed % 4 === 0) ? await Snapshots.of(cluster, workload) : undefined;
    const struck: string[] = [];
    const hasErasures = options.erasures ?? (seed % 5 === 3 && !options.faults);
    const features = new FeatureLoad(
      { ...stageOf(cluster, clients[1]!), hasErasures },
      {
        keys: 1,
        restMaxMs: 500,
        keepsDiary: seed % 3 === 0,
      },
    );
    await scheduler.settle(features.start());
    const feeds =
      (options.feeds ?? seed % 4 === 2)
        ? new FeedLoad(stageOf(cluster, clients[0]!), { gapMaxMs: 300, share: 0.3 })
        : undefined;
    if (feeds) await scheduler.settle(feeds.start());
    const hasOrders = options.orders ?? (seed % 3 === 1 && !options.faults);
    const orders = hasOrders ? new OrderLoad(stageOf(cluster, clients[0]!), bank, { gapMaxMs: 600 }) : undefined;
    if (orders) await scheduler.settle(orders.start());
    const indexes = hasIndexes
      ? new IndexLoad(stageOf(cluster, clients[0]!), { keys: 14, writes: 2, restMaxMs: 700 })
      : undefined;
    if (indexes) await scheduler.settle(indexes.start());
    const pages =
      (options.pages ?? (seed % 5 === 1 && !options.faults))
        ? new PageLoad(pageStageOf(cluster, stageOf(cluster, clients[0]!), seed % 4 === 3), {
            pages: 2,
            gapMaxMs: 500,
            tokenLifeMs: 2000,
          })
        : undefined;
    if (pages) await scheduler.settle(pages.start());
    const payments = new Payments(cluster, clients, provider);
    const erasures = hasErasures
      ? new ErasureLoad(
          stageOf(cluster, await cluster.connect()),
          (text, away) => cluster.filesHolding(text, away),
          1000,
        )
      : undefined;
    workload.start();
    if (seed % 2 === 1) payments.start();
    const strikes = pick(2, 3, 4, 6);
    const upgradeAt = Math.floor(draw() * strikes);
    for (let strike = 0; strike < strikes; strike++) {
      await scheduler.run(draw() ** 2 * 1200);
      if (strike === upgradeAt && !hasOwnApp) {
        features.upgrade();
        await scheduler.run(draw() ** 2 * 100);
      }
      if (strike % 2 === 0) snapshots?.take();
      const name = faults.strike(options.faults);
      if (name) struck.push(name);
    }
    await faults.end();
    await cluster.healthy();
    const before = workload.succeeded;
    await scheduler.until(() => workload.succeeded > before + 5, 30_000, 'calls succeed after healing');
    workload.stop();
    if (erasures) await scheduler.settle(erasures.finish(), 120_000);
    await scheduler.settle(
      Promise.all([features.finish(), payments.finish(), feeds?.finish(), orders?.finish(), pages?.finish()]),
      120_000,
    );
    if (indexes) await scheduler.settle(indexes.finish(), 120_000);
    await workload.finish();
    for (const { id, failure } of cluster.machines) ok(!failure, `${id} was refused: ${failure?.message}`);
    const restores = (await snapshots?.check()) ?? 0;
    return {
      faults: struck,
      calls: workload.succeeded,
      restores,
      closedEarly: feeds?.closedEarly ?? 0,
      runs: orders ? orders.totals.done + orders.totals.undone : 0,
      indexQueries: indexes?.queries ?? 0,
      pages: pages?.totals,
      simulatedMs: scheduler.nowMs,
      steps: scheduler.steps,
    };
  } catch (error) {
    const nodes = options.nodes ? ` --nodes ${options.nodes}` : '';
    throw new Error(
      `seed ${seed} failed; replay it with: npm run simulate -- --seed ${seed}${nodes} --trace\n${error}`,
      {
        cause: error,
      },
    );
  }
}
