import { counterKeys } from '../harness/load.ts';
import { Mesh } from '../harness/mesh.ts';
import type { Figures, Scenario } from '../operations/scenario.ts';
import { handlerCases } from './handlers.ts';
import { inputCases } from './inputs.ts';
import { readCases } from './reads.ts';
import { embedded, senderCases } from './senders.ts';
import { type Case, Stage } from './stage.ts';

/** In the order in which they run. Those that leave much behind come late, and the one that changes the cluster last. */
const cases: Record<string, Case> = {
  async counter(stage) {
    // The first case finds nothing compiled, and every ratio rests on it.
    await stage.closedLoop();
    return stage.closedLoop();
  },
  ...readCases,
  ...senderCases,
  ...inputCases,
  ...handlerCases,
  embedded,
};

export const caseNames = Object.keys(cases);

/** One feature at a time on one cluster, each beside the plain counter. */
export const features: Scenario = {
  name: 'features',
  isLong: true,
  async run(servers, { keys, seconds, cases: chosen = caseNames }) {
    const mesh = await Mesh.found(servers, { app: 'features' });
    const figures: Figures = {};
    let plainPerSecond: number | undefined;
    for (const name of caseNames.filter((each) => each === 'counter' || chosen.includes(each))) {
      const stage = new Stage(name, servers, mesh, Math.min(keys, counterKeys), seconds / 2);
      process.stderr.write(`  ${name}: `);
      const { perSecond, cpuMicros, p50Ms, p99Ms } = await cases[name]!(stage);
      await stage.check();
      console.error(`${Math.round(perSecond)} a second`);
      plainPerSecond ??= perSecond;
      figures[`${name}: events/s`] = perSecond;
      figures[`${name}: CPU µs`] = cpuMicros;
      figures[`${name}: × the counter`] = perSecond / plainPerSecond;
      if (p99Ms !== undefined) Object.assign(figures, { [`${name}: p50 ms`]: p50Ms, [`${name}: p99 ms`]: p99Ms });
    }
    return figures;
  },
};
