import { randomInt } from 'node:crypto';
import type { Random } from './random.ts';
import type { Clock } from './world.ts';

/** `performance.now()` starts anew on each thread; `hrtime` does not, but costs more per reading. */
const threadStartMs = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** `setTimeout` fires at once past this delay. */
const delayMaxMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => threadStartMs + performance.now(),
  wall: () => Date.now(),
  after(delayMs, task) {
    const timer = setTimeout(task, Math.max(0, Math.min(delayMs, delayMaxMs)));
    return () => clearTimeout(timer);
  },
  soon: (task) => void setImmediate(task),
  // Taken now, so that a test framework's fake timers do not stop it.
  atRest: process.nextTick.bind(process),
};

export const systemRandom: Random = () => randomInt(2 ** 47) / 2 ** 47;
