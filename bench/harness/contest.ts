import type { Contender, Workload } from './contender.ts';
import type { Run } from './driver.ts';
import { figuresOf, type Result } from './results.ts';
import { complain, trial } from './trial.ts';

export interface ContestOptions {
  /** All by default. */
  readonly workload?: readonly Workload[] | undefined;
  readonly seconds: number;
  readonly rounds: number;
}

/** Runs each contender's workloads, round after round. */
export async function contest(
  contenders: readonly Contender[],
  { workload, seconds, rounds }: ContestOptions,
): Promise<Result[]> {
  const entries = contenders
    .map(({ name, keptOn, workloads }) => ({
      result: { name, keptOn } as Result,
      runs: new Map(workloads.filter((each) => workload?.includes(each) ?? true).map((each) => [each, [] as Run[]])),
    }))
    .filter(({ runs }) => runs.size > 0);

  // Rounds are the outer loop, so that a slow minute of the machine does not fall on one contender.
  for (let round = 1; round <= rounds; round++) {
    for (const { result, runs } of entries) {
      for (const [each, soFar] of runs) {
        if (result.failure) break;
        console.error(`round ${round}: ${result.name}, ${each}`);
        const report = await trial(result.name, each, seconds);
        complain(result.name, report);
        if ('failure' in report) result.failure = report.failure;
        else {
          soFar.push(...report.runs);
          result.software = report.software;
          result[each] = figuresOf(soFar);
        }
      }
    }
  }

  // A contender that failed once, perhaps on its totals, shows no figures at all.
  return entries.map(({ result }) => {
    const { name, keptOn, failure } = result;
    return failure ? { name, keptOn, failure } : result;
  });
}
