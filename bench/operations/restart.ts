import { Mesh } from '../harness/mesh.ts';
import { largeKeys, msOf, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** One node is restarted under load, as in a rolling restart. Then all are killed at once and started again. */
export const restart: Scenario = {
  name: 'restart',
  async run(servers, { keys = largeKeys }) {
    const mesh = await Mesh.found(servers);
    const traffic = await Traffic.fill(mesh, keys);

    const node = mesh.nodes[0]!;
    let [stopMs, returnMs] = [0, 0];
    const { longestMs } = await traffic.during(async () => {
      stopMs = await msOf(() => mesh.stop(node, 'SIGTERM'));
      mesh.start(node);
      returnMs = await msOf(() => mesh.healthy());
    });

    await Promise.all(mesh.nodes.map((each) => mesh.stop(each, 'SIGKILL')));
    for (const each of mesh.nodes) mesh.start(each);
    const recoveryMs = await msOf(() => mesh.healthy());
    await traffic.check();
    return {
      'SIGTERM to exit, ms': stopMs,
      'start to healthy, ms': returnMs,
      'longest request during the restart, ms': longestMs,
      'all killed, start to healthy, ms': recoveryMs,
    };
  },
};
