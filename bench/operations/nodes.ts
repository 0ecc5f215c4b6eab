import { setTimeout as sleep } from 'node:timers/promises';
import { nodeCount } from '../harness/contender.ts';
import { manyAtOnce, mostInFlight, type Send, timed, warmUp, warmUpRuns } from '../harness/driver.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';
import { cpuSeconds } from '../harness/usage.ts';
import { type Figures, paceFigures, type Scenario, type Sizes } from './scenario.ts';

/**
 * Clusters, and the nodes of each. Separate clusters of three have the processes and the load of a large one, and none of
 * its breadth. So they show what it costs merely to share the cores and their caches among so many.
 */
const layouts = {
  '1': [1, 1],
  '2': [1, 2],
  '3': [1, 3],
  '8': [1, 8],
  '3x3': [3, 3],
  '16': [1, 16],
  '5x3': [5, 3],
} as const;
export const layoutNames = Object.keys(layouts);

/** What each of the usual three nodes has. */
const inFlightPerNode = Math.round(mostInFlight / nodeCount);

/** What each node is offered: 5,000 requests a second, which leaves 16 nodes and their client well within two cores. */
const offered = { keys: 10_000, burst: 250, gapMs: 50 };

type Call = (caller: number) => Promise<unknown>;

interface Drive {
  readonly keys: number;
  readonly warmUpSeconds: number;
  sendOf(call: Call): Send;
}

/** What a counter event costs as the cluster grows, with as many in flight for each node. A lone node has no backup to write to. */
export const nodes = overLayouts('nodes', (count, { keys = counterKeys, seconds }) => ({
  keys,
  // Each node compiles the code for itself, on the same cores.
  warmUpSeconds: warmUpRuns * seconds * Math.max(1, count / nodeCount),
  sendOf: (call) => manyAtOnce(count * inFlightPerNode, call),
}));

/** The same with cores to spare, so that every node has the same keys, rate and batches in a cluster of any size. */
export const nodesPaced = overLayouts('nodes-paced', (count, { seconds }) => ({
  keys: count * offered.keys,
  warmUpSeconds: warmUpRuns * seconds,
  sendOf: (call) => inBursts(count * offered.burst, call),
}));

function overLayouts(name: string, driveOf: (nodes: number, sizes: Sizes) => Drive): Scenario {
  return {
    name,
    async run(servers, sizes) {
      const figures: Figures = {};
      for (const [row, [clusters, size]] of Object.entries(layouts)) {
        if (!(sizes.layouts ?? layoutNames).includes(row)) continue;
        const pace = await paceOf(servers, clusters, size, driveOf(clusters * size, sizes), sizes.seconds);
        Object.assign(figures, paceFigures(row, pace), { [`${row}: of that the nodes, µs`]: pace.nodesMicros });
      }
      return figures;
    },
  };
}

/** Keeps to its schedule, whenever the answers come. */
function inBursts(width: number, call: Call): Send {
  return async (seconds) => {
    const bursts: Promise<unknown>[] = [];
    const startMs = performance.now();
    while (bursts.length * offered.gapMs < seconds * 1000) {
      bursts.push(Promise.all(Array.from({ length: width }, (_, caller) => call(caller))).then(() => {}));
      await sleep(startMs + bursts.length * offered.gapMs - performance.now());
    }
    await Promise.all(bursts);
    return { calls: bursts.length * width };
  };
}

async function paceOf(servers: Servers, clusters: number, size: number, drive: Drive, seconds: number) {
  const sites: { mesh: Mesh; load: CounterLoad }[] = [];
  while (sites.length < clusters) {
    const load = new CounterLoad(keysOf(Math.ceil(drive.keys / clusters)));
    sites.push({ mesh: await Mesh.found(servers, { nodes: size }), load });
  }
  const send = drive.sendOf((caller) => {
    const { mesh, load } = sites[caller % clusters]!;
    return mesh.client.request(mesh.app.Add, load.next());
  });
  await warmUp(send, drive.warmUpSeconds, drive.keys);
  const pids = sites.flatMap(({ mesh }) => mesh.nodes.map((node) => node.process!.pid!));
  const nodesSeconds = (): number => pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  const pace = await timed(servers, async () => {
    const before = nodesSeconds();
    const { calls } = await send(seconds);
    return { calls, nodesMicros: ((nodesSeconds() - before) * 1e6) / calls };
  });
  for (const { mesh, load } of sites) {
    checkTotals(await mesh.totals(mesh.app.counter), load.expected());
    await mesh.close();
  }
  return pace;
}
