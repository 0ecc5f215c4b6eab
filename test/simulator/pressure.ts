// Makes a light load meet what only a heavy one would: small limits, and handlers that take time.
import type { App } from '../../src/app/app.ts';
import type { Random } from '../../src/base/random.ts';
import type { Limits } from '../../src/engine/admission.ts';
import type { SimulatedClock } from './clock.ts';

const tinyLimits: Partial<Limits> = {
  batchEvents: 2,
  recordBytes: 64,
  inboundWaitMs: 100,
  headOfLineMs: 0.1,
  outboxEvents: 2,
  outboxBytes: 256,
  congestion: 2,
  backlog: 4,
  keyBacklog: 3,
  fairShare: 2,
  burst: 1,
  running: 2,
};

/** About half of the limits, made tiny. */
export function shrunkLimits(random: Random): Partial<Limits> {
  return Object.fromEntries(Object.entries(tinyLimits).filter(() => random() < 0.5));
}

/** Most runs of a handler take a fraction of a millisecond, and a few take up to `maxMs`. */
export function costly(app: App, clock: SimulatedClock, random: Random, maxMs: number): App {
  const routes = [...app.routes].map(([name, route]) => {
    const steps = route.steps.map(({ handler, ...step }) => ({
      ...step,
      handler: (...args: Parameters<typeof handler>) => {
        clock.spend(maxMs * random() ** 8);
        return handler(...args);
      },
    }));
    return [name, { ...route, steps }] as const;
  });
  return { ...app, routes: new Map(routes) };
}
