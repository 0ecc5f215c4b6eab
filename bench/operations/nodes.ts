import { nodeCount } from '../harness/contender.ts';
import { manyAtOnce, mostInFlight, timed, warmUp, warmUpRuns } from '../harness/driver.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Servers } from '../harness/servers.ts';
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

/** What a counter event costs as the cluster grows, with the same load for each node. A lone node has no backup to write to. */
export const nodes: Scenario = {
  name: 'nodes',
  async run(servers, sizes) {
    const figures: Figures = {};
    for (const [name, [clusters, size]] of Object.entries(layouts)) {
      if (!(sizes.layouts ?? layoutNames).includes(name)) continue;
      Object.assign(figures, paceFigures(name, await paceOf(servers, clusters, size, sizes)));
    }
    return figures;
  },
};

async function paceOf(servers: Servers, clusters: number, size: number, { keys = counterKeys, seconds }: Sizes) {
  const sites: { mesh: Mesh; load: CounterLoad }[] = [];
  while (sites.length < clusters) {
    const load = new CounterLoad(keysOf(Math.ceil(keys / clusters)));
    sites.push({ mesh: await Mesh.found(servers, { nodes: size }), load });
  }
  const send = manyAtOnce(clusters * size * inFlightPerNode, (caller) => {
    const { mesh, load } = sites[caller % clusters]!;
    return mesh.client.request(mesh.app.Add, load.next());
  });
  // Each node compiles the code for itself, on the same cores.
  await warmUp(send, warmUpRuns * seconds * Math.max(1, (clusters * size) / nodeCount), keys);
  const pace = await timed(servers, () => send(seconds));
  for (const { mesh, load } of sites) {
    checkTotals(await mesh.totals(mesh.app.counter), load.expected());
    await mesh.close();
  }
  return pace;
}
