import { setTimeout as sleep } from 'node:timers/promises';

/** Far longer than anything takes on a busy machine, and shorter than a test may, so that a failure says what was awaited. */
const patienceMsDefault = 45_000;
const pollMs = 50;

/** Tries until `attempt` neither throws nor gives `false` or `undefined`. */
export async function until<Value>(
  what: string,
  attempt: () => Value | false | undefined | Promise<Value | false | undefined>,
  patienceMs = patienceMsDefault,
): Promise<Value> {
  const deadlineMs = performance.now() + patienceMs;
  let lastFailure = '';
  while (performance.now() < deadlineMs) {
    try {
      const value = await attempt();
      if (value !== false && value !== undefined) return value;
    } catch (thrown) {
      lastFailure = ` (${thrown})`;
    }
    await sleep(pollMs);
  }
  throw new Error(`gave up waiting for ${what}${lastFailure}`);
}
