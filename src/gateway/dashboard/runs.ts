import type { Run, RunStep } from '../../app/workflows/record.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import { type Exchange, queryOf } from '../exchange.ts';
import { excerpt } from './excerpt.ts';
import { stateNow } from './key.ts';

const stepsShown = 100;
const textCharacters = 4000;
const lineCharacters = 200;

export interface RunSummary extends Pick<Run, 'status' | 'startedAt' | 'endedAt'> {
  readonly isPaused: boolean;
  /** Its error, or the step that it is at. */
  readonly line: string;
}

export interface RunView extends Omit<Run, 'result'> {
  /** As JSON. */
  readonly result: string | undefined;
  /** `steps` is a page of them all, from this index on. */
  readonly from: number;
  readonly stepCount: number;
  /** Where the pages beside it start, if there are any. */
  readonly earlier: number | undefined;
  readonly later: number | undefined;
}

export function summariseRun({ status, startedAt, endedAt, paused, error, steps }: Run): RunSummary {
  const step = steps.findLast((it) => it.status === 'running');
  const line = paused ?? error ?? (step ? `${step.kind} ${step.name}` : '');
  return { status, startedAt, endedAt, isPaused: paused !== undefined, line: excerpt(line, lineCharacters) };
}

/** Without `from` it has the latest steps, and so follows the run. */
export async function viewRun(client: Client, exchange: Exchange, wait: WaitOptions): Promise<RunView | undefined> {
  const [unit = '', key = '', given] = ['unit', 'key', 'from'].map((name) => queryOf(exchange, name));
  const { units } = await client.outline(wait);
  if (!units.some(({ name, isWorkflow }) => isWorkflow && name === unit)) {
    throw new SlotmeshError('UNKNOWN_UNIT', `the app has no workflow ${JSON.stringify(unit)}`);
  }
  if (given !== undefined && !/^\d+$/.test(given)) throw new SlotmeshError('BAD_INPUT', 'from must be a whole number');
  const run = (await stateNow(client, unit, key, wait)) as Run | undefined;
  if (!run) return undefined;
  const { result, error, steps } = run;
  const latest = Math.max(0, steps.length - stepsShown);
  const from = Math.min(Number(given ?? latest), latest);
  const shortened = (step: RunStep): RunStep => ({ ...step, error: step.error && excerpt(step.error, textCharacters) });
  return {
    ...run,
    result: result === undefined ? undefined : excerpt(toJson(result), textCharacters),
    error: error && excerpt(error, textCharacters),
    steps: steps.slice(from, from + stepsShown).map(shortened),
    from,
    stepCount: steps.length,
    earlier: from > 0 ? Math.max(0, from - stepsShown) : undefined,
    later: from < latest ? from + stepsShown : undefined,
  };
}
