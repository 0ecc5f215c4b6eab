import { nodeCount } from '../harness/contender.ts';
import { manyAtOnce, mostInFlight, timed, warmUp, warmUpRuns } from '../harness/driver.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Figures, Scenario } from './scenario.ts';

const nodeCounts = [1, 2, 3, 5, 8];
/** What each of the usual three nodes has. */
const inFlightPerNode = Math.round(mostInFlight / nodeCount);

/**
 * What a counter event costs as the cluster grows. A fixed total in flight gives each of more nodes smaller batches, and
 * a fixed number for each node does not. A lone node has no backup to write to, so it does less.
 */
export const nodes: Scenario = {
  name: 'nodes',
  async run(servers, { keys = counterKeys, seconds }) {
    const figures: Figures = {};
    for (const count of nodeCounts) {
      const mesh = await Mesh.found(servers, { nodes: count });
      const { client, app } = mesh;
      const load = new CounterLoad(keysOf(keys));
      const add = (): Promise<number> => client.request(app.Add, load.next());
      // Each node compiles the code for itself, on the same cores.
      const compilingSeconds = warmUpRuns * seconds * Math.max(1, count / nodeCount);
      await warmUp(manyAtOnce(mostInFlight, add), compilingSeconds, keys);

      const widths = {
        [`${mostInFlight} in all`]: mostInFlight,
        [`${inFlightPerNode} a node`]: count * inFlightPerNode,
      };
      for (const [column, width] of Object.entries(widths)) {
        const send = manyAtOnce(width, add);
        await send(seconds);
        const { perSecond, cpuMicros } = await timed(servers, () => send(seconds));
        checkTotals(await mesh.totals(app.counter), load.expected());
        figures[`${count}: ${column}, events/s`] = perSecond;
        figures[`${count}: ${column}, CPU µs`] = cpuMicros;
      }
      await mesh.close();
    }
    return figures;
  },
};
