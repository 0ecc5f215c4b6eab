import { timed, warmUpRuns } from '../harness/driver.ts';
import { Mesh } from '../harness/mesh.ts';
import { type Figures, largeKeys, paceFigures, type Scenario } from './scenario.ts';
import { Traffic } from './traffic.ts';

/** Long enough to take in the checkpoints, which write the timers too. */
const runsTimed = 8;

/** The counter through `sendAll` on two clusters in turn. On the second, each key has a timer that every event resets. */
export const timers: Scenario = {
  name: 'timers',
  async run(servers, { keys = largeKeys, seconds }) {
    const figures: Figures = {};
    const measure = async (app: 'workloads' | 'timers', row: string): Promise<number> => {
      const mesh = await Mesh.found(servers, { app });
      const traffic = await Traffic.fill(mesh, keys);
      await traffic.send(warmUpRuns * seconds);
      const pace = await timed(servers, () => traffic.send(runsTimed * seconds));
      Object.assign(figures, paceFigures(row, pace), { [`${row}: MB a node`]: mesh.residentMegabytes() });
      await traffic.check();
      await mesh.close();
      return pace.perSecond;
    };
    const without = await measure('workloads', 'without');
    const ratio = (await measure('timers', 'with')) / without;
    return { ...figures, 'with against without': ratio };
  },
};
