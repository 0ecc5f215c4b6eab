import { manyAtOnce, timed, warmUp } from '../harness/driver.ts';
import { CounterLoad, checkTotals, counterKeys, keysOf } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Figures, Scenario } from './scenario.ts';

const nodeCounts = [1, 2, 3, 5, 8];
const inFlight = 8192;

/** What a counter event costs as the cluster grows. A lone node has no backup to write to, so it does less. */
export const nodes: Scenario = {
  name: 'nodes',
  async run(servers, { keys = counterKeys, seconds }) {
    const figures: Figures = {};
    for (const count of nodeCounts) {
      const mesh = await Mesh.found(servers, { nodes: count });
      const { client, app } = mesh;
      const load = new CounterLoad(keysOf(keys));
      const send = manyAtOnce(inFlight, () => client.request(app.Add, { key: load.nextKey(), n: 1 }));
      // Each node compiles the code for itself, on the same cores.
      await warmUp(send, (seconds * (count + 1)) / 2, load.keys.length);
      const { perSecond, cpuMicros } = await timed(servers, () => send(seconds));
      checkTotals(await mesh.totals(app.counter), load.expected());
      await mesh.close();
      figures[`${count}: events/s`] = perSecond;
      figures[`${count}: CPU µs`] = cpuMicros;
    }
    return figures;
  },
};
