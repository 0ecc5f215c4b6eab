import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Calls on a schedule, whatever the cluster does, and gives the latencies in rising order. A latency counts from when
 * its call was due, so a stall is not hidden. It includes the wait for this loop's timer, which is up to a millisecond.
 */
export async function openLoop(
  perSecond: number,
  call: (dueMs: number) => Promise<unknown>,
  goesOn: (calls: number) => boolean,
): Promise<Float64Array> {
  const latenciesMs: number[] = [];
  const answers: Promise<void>[] = [];
  const startMs = performance.now();
  const dueMs = (index: number): number => startMs + (1000 * index) / perSecond;
  const send = async (index: number): Promise<void> => {
    await call(dueMs(index));
    latenciesMs.push(performance.now() - dueMs(index));
  };
  while (goesOn(answers.length)) {
    await sleep(Math.max(1, dueMs(answers.length) - performance.now()));
    const nowMs = performance.now();
    while (goesOn(answers.length) && dueMs(answers.length) <= nowMs) answers.push(send(answers.length));
  }
  await Promise.all(answers);
  return Float64Array.from(latenciesMs).sort();
}

export function percentilesOf(risingMs: Float64Array): { p50Ms: number; p99Ms: number } {
  const at = (share: number): number => risingMs[Math.floor(share * risingMs.length)]!;
  return { p50Ms: at(0.5), p99Ms: at(0.99) };
}
