import { systemClock } from '../base/system.ts';
import type { AppWait, Cancel, Clock } from '../base/world.ts';

// Taken now, so that a test framework's fake timers do not stop the node.
const { setImmediate, setTimeout, clearTimeout } = globalThis;
const realMs = performance.now.bind(performance);

/** A call may be waiting for a pause this short. Longer ones are chores, which must not keep the process alive. */
const retryMaxMs = 100;
/** `setTimeout` fires at once past this delay. */
const delayMaxMs = 2 ** 31 - 1;

interface Wait {
  readonly appWait: AppWait | undefined;
  /** On the wall clock for an app's wait, else on the monotonic one. */
  readonly dueMs: number;
  readonly startedRealMs: number;
  end(): void;
  cancel(): void;
}

/**
 * The wall clock, and the waits that an app has chosen, stand still until `moveTo`. The node's own retries and chores
 * also run in real time, so a call needs no help from the test; after a move each runs once, as after a machine's sleep.
 */
export class TestClock implements Clock {
  readonly atRest = systemClock.atRest;

  readonly #waits = new Set<Wait>();
  #wallMs: number;
  #movedMs = 0;
  #tasksDue = 0;
  #isStopped = false;

  constructor(wallMs: number) {
    this.#wallMs = wallMs;
  }

  now(): number {
    return realMs() + this.#movedMs;
  }

  wall(): number {
    return this.#wallMs;
  }

  after(delayMs: number, task: () => void, appWait?: AppWait): Cancel {
    if (this.#isStopped) return () => {};
    const cancel = (): void => {
      clearTimeout(timer);
      this.#waits.delete(wait);
    };
    const end = (): void => {
      cancel();
      task();
    };
    const dueMs = (appWait ? this.#wallMs : this.now()) + delayMs;
    const wait = { appWait, dueMs, startedRealMs: realMs(), end, cancel };
    const timer = appWait ? undefined : setTimeout(end, Math.max(0, Math.min(delayMs, delayMaxMs)));
    if (delayMs > retryMaxMs) timer?.unref();
    this.#waits.add(wait);
    return cancel;
  }

  soon(task: () => void): void {
    this.#tasksDue++;
    setImmediate(() => {
      this.#tasksDue--;
      task();
    });
  }

  /** When the next timeout or back-off ends, on the wall clock. */
  get nextAppWaitMs(): number {
    let nextMs = Number.POSITIVE_INFINITY;
    for (const { appWait, dueMs } of this.#waits) if (appWait) nextMs = Math.min(nextMs, dueMs);
    return nextMs;
  }

  /** Whether an async handler is at work that started within so much real time. */
  hasHandlerYoungerThan(ageMs: number): boolean {
    const sinceMs = realMs() - ageMs;
    return [...this.#waits].some(({ appWait, startedRealMs }) => appWait === 'timeout' && startedRealMs > sinceMs);
  }

  /** Resolves once nothing is left to do at this instant. */
  async drain(): Promise<void> {
    do await new Promise((resolve) => setImmediate(resolve));
    while (this.#tasksDue > 0);
  }

  /** Lets a moment of real time pass. */
  pause(): Promise<void> {
    return new Promise((resolve) => setTimeout(resolve, 1));
  }

  /** Jumps, and ends the waits that are over: the earliest first, since what it sets off may cancel a later one. */
  async moveTo(wallMs: number): Promise<void> {
    this.#movedMs += wallMs - this.#wallMs;
    this.#wallMs = wallMs;
    const nowMs = this.now();
    const overMs = ({ appWait, dueMs }: Wait): number => (appWait ? wallMs : nowMs) - dueMs;
    for (const wait of [...this.#waits].filter((it) => overMs(it) >= 0).sort((a, b) => overMs(b) - overMs(a))) {
      if (!this.#waits.has(wait)) continue;
      wait.end();
      if (!wait.appWait) await this.drain();
    }
  }

  stop(): void {
    this.#isStopped = true;
    for (const wait of this.#waits) wait.cancel();
  }
}
