import { getHeapStatistics } from 'node:v8';
import { createContext, Script } from 'node:vm';
import type { Guard } from '../../engine/execute/poison-check.ts';

/** Below the time after which a stuck node ends its process. */
const guardMaxMs = 10_000;

/**
 * Only `vm` can interrupt a running function. That takes a thread for each call, so it is used for suspects alone:
 * an event that has hung one node then fails on the next, instead of hanging that too.
 */
export function interruptingGuard(): Guard {
  const script = new Script('task()');
  let context: { task?: () => unknown } | undefined;
  return <Result>(task: () => Result, timeoutMs: number): Result => {
    const timeout = Math.ceil(Math.min(timeoutMs, guardMaxMs));
    context ??= createContext();
    context.task = task;
    try {
      return script.runInContext(context, { timeout, displayErrors: false }) as Result;
    } catch (error) {
      if ((error as NodeJS.ErrnoException | undefined)?.code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      throw new Error(`it kept its node's thread for more than ${timeout} ms`);
    }
  };
}

/** A timer takes about 200 bytes. The rest is room for a failed node's timers, and for all else. */
const heapBytesPerTimer = 1024;

export function timersMax(): number {
  return Math.floor(getHeapStatistics().heap_size_limit / heapBytesPerTimer);
}
