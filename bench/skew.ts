// Zipf(1.0) keys on 8 equal nodes, simulated and real, what the measuring costs, and that even load moves nothing.
// Run: npm run bench:skew [-- cost simulated real even]
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { event } from '../src/app/event.ts';
import { slotOf } from '../src/base/hash.ts';
import { seededRandom } from '../src/base/random.ts';
import { systemClock } from '../src/base/system.ts';
import { Meter } from '../src/engine/meter.ts';
import { movedSlots } from '../src/placement/plan.ts';
import { Keys } from '../test/balancing/keys.ts';
import { Hit, SkewedCluster } from '../test/balancing/skewed-cluster.ts';
import { Cluster } from '../test/cluster/harness/cluster.ts';

const Add = event<{ key: string; n: number }>('add', { key: 'key' });

const nodeCount = 8;
const perSecond = 4000;
const stepSeconds = 10;
const steps = 6;
const keys = new Keys(100_000, 1);
const names = Array.from({ length: 100_000 }, (_, at) => `key-${at}`);

const appFile = (name: string): string => fileURLToPath(new URL(`apps/${name}.ts`, import.meta.url));
const rounded = (figure: number): number => Number(figure.toFixed(3));

function* additions(forMs: number): Generator<{ key: string; n: number }> {
  const endMs = performance.now() + forMs;
  while (performance.now() < endMs) for (const key of names) yield { key, n: 1 };
}

async function simulated(): Promise<void> {
  const rows = [];
  for (let seed = 1; seed <= 10; seed++) {
    const skewed = await SkewedCluster.of(nodeCount, {}, seed);
    skewed.costMs = () => 0.5;
    const row: Record<string, number> = { seed, 'at 0 s': rounded(skewed.excess(keys)) };
    for (let step = 1; step <= steps; step++) {
      await skewed.send(keys, perSecond, stepSeconds);
      row[`at ${step * stepSeconds} s`] = rounded(skewed.excess(keys));
    }
    rows.push({ ...row, 'slots moved': skewed.moves.size });
  }
  console.log("Simulated: the busiest node's work over the best possible");
  console.table(rows);
}

async function real(cluster: Cluster): Promise<void> {
  const ids = Array.from({ length: nodeCount }, (_, at) => `n${at + 1}`);
  await cluster.found(ids, { app: appFile('skew') });
  const { client } = cluster;
  const random = seededRandom(1);
  const first = await client.admin.topology();
  const startMs = performance.now();
  const rows = [];
  let before = ids.map(() => 0);
  for (let step = 1, tenths = 0; step <= steps; step++) {
    const sends = [];
    for (; tenths < 10 * step * stepSeconds; tenths++) {
      await sleep(Math.max(0, startMs + 100 * tenths - performance.now()));
      sends.push(
        client.sendAll(
          Hit,
          Array.from({ length: perSecond / 10 }, () => ({ key: keys.draw(random) })),
        ),
      );
    }
    await Promise.all(sends);
    const [{ nodes }, topology] = await Promise.all([client.status(), client.admin.topology()]);
    const handled = nodes.map((node, at) => node.handled! - before[at]!);
    before = nodes.map((node) => node.handled!);
    rows.push({
      seconds: step * stepSeconds,
      'by the weights': rounded(keys.excess(topology.owners)),
      'by events handled': rounded(Math.max(...handled) / ((perSecond * stepSeconds) / nodeCount)),
      'most busy': Math.max(...nodes.map(({ busy }) => busy!)),
      'least busy': Math.min(...nodes.map(({ busy }) => busy!)),
      epoch: topology.epoch,
      'slots moved': movedSlots(first, topology).length,
    });
  }
  console.log("Real processes: the busiest node's work over the best possible");
  console.table(rows);
}

/** The cheapest event that a node can run, beside the meter alone on turns of that length, one event to a turn. */
async function cost(cluster: Cluster): Promise<void> {
  await cluster.found(['n1'], { app: appFile('workloads'), flags: ['--durability', 'memory', '--copies', 1] });
  const sending = cluster.client.sendAll(Add, additions(7000));
  await sleep(6000);
  const { load, eventsPerSecond } = (await cluster.client.status()).nodes[0]!;
  await sending;
  const eventNs = (1e9 * load!) / eventsPerSecond!;

  let nowMs = 0;
  const meter = new Meter({ ...systemClock, now: () => nowMs }, 4096);
  const slots = names.map((name) => slotOf(name, 4096));
  const [seconds, turnsPerSecond, turnsPerBatch] = [50, Math.round(1e9 / eventNs), 1000];
  const cpu = process.cpuUsage();
  for (let second = 0; second < seconds; second++) {
    for (let turn = 0; turn < turnsPerSecond; turn++) {
      const at = turn % names.length;
      nowMs += eventNs / 1e6;
      meter.addTurn(slots[at]!, names[at], 1, eventNs / 1e6);
      if (turn % turnsPerBatch === turnsPerBatch - 1) meter.addBatch((turnsPerBatch * eventNs) / 1e6);
    }
    meter.endPeriod(Array(4096).keys());
  }
  const { user, system } = process.cpuUsage(cpu);
  const meterNs = (1000 * (user + system)) / meter.handled;
  console.log('CPU per event');
  console.table([
    { 'node, ns': Math.round(eventNs), 'meter, ns': rounded(meterNs), '%': rounded((100 * meterNs) / eventNs) },
  ]);
}

async function even(cluster: Cluster): Promise<void> {
  await cluster.found(['n1', 'n2', 'n3'], { app: appFile('workloads') });
  const { client } = cluster;
  const events = await client.sendAll(Add, additions(40_000));
  const swaps = (await client.admin.topology()).commands.length;
  console.log(`Even load, as fast as three nodes take it: ${events} events in 40 s, ${swaps} rounds of swaps`);
}

const parts: Record<string, (cluster: Cluster) => Promise<void>> = { cost, simulated, real, even };
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) {
  if (!Object.hasOwn(parts, name)) throw new Error(`there is no part "${name}"; use ${Object.keys(parts).join(', ')}`);
  const cluster = new Cluster();
  await parts[name]!(cluster).finally(() => cluster.close());
}
