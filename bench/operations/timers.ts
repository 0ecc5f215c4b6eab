import { timed, warmUpRuns } from '../harness/driver.ts';
import { Mesh } from '../harness/mesh.ts';
import { residentBytes } from '../harness/servers.ts';
import { type Figures, megabyte, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** Long enough to take in the checkpoints, which write the timers too. */
const runsTimed = 8;

/** The counter through `sendAll` on two clusters in turn. On the second, each key has a timer that every event resets. */
export const timers: Scenario = {
  name: 'timers',
  isLong: true,
  async run(servers, { keys, seconds }) {
    const figures: Figures = {};
    const measure = async (app: 'workloads' | 'timers', row: string): Promise<number> => {
      const mesh = await Mesh.found(servers, { app });
      const traffic = new Traffic(mesh, keys);
      await traffic.fill(keys);
      await traffic.send(warmUpRuns * seconds);
      const { perSecond, cpuMicros } = await timed(servers, async () => ({
        calls: await traffic.send(runsTimed * seconds),
      }));
      figures[`${row}: events/s`] = perSecond;
      figures[`${row}: CPU µs`] = cpuMicros;
      figures[`${row}: MB a node`] = mesh.nodes.map((node) => residentBytes(node.process!.pid!) / megabyte);
      await traffic.check();
      await mesh.close();
      return perSecond;
    };
    const without = await measure('workloads', 'without');
    const ratio = (await measure('timers', 'with')) / without;
    return { ...figures, 'with against without': ratio };
  },
};
