// A step's attempt is an event that the run calls, in its own slot. So it has a handler's timeout, `concurrency` and
// hand-over, and its result is kept by the commit of its reply. The run itself waits between attempts, on a timer.
import { messageOf, PermanentError } from '../../base/errors.ts';
import { stepId } from '../../base/ids.ts';
import { backOffMs, defaultPolicy, type Policy } from '../policy.ts';
import type { Binding } from '../unit.ts';
import type { Attempt, AttemptReply, Definition } from './definition.ts';
import { Execution } from './execution.ts';
import { type RunContext, runHost } from './host.ts';
import { encoded, keptError } from './record.ts';
import { recordOf, type StoredRun } from './stored-run.ts';
import type { StepAttempt } from './work.ts';

type Ctx = RunContext<unknown> & { reply(value: AttemptReply): void };

/**
 * What a step's function gets. Its costly members are made on demand, and are its own so that it can be spread. All
 * share their getters: V8 makes those of a literal in the old space, where they would keep the whole turn alive.
 */
class GivenAttempt implements StepAttempt {
  declare readonly id: string;
  declare readonly signal: AbortSignal;
  readonly attempt: number;
  readonly #of: Attempt;
  readonly #ctx: Ctx;

  static readonly #id = {
    enumerable: true,
    get(this: GivenAttempt): string {
      return stepId(this.#of.run, this.#of.index, this.#of.name);
    },
  };

  static readonly #signal = {
    enumerable: true,
    get(this: GivenAttempt): AbortSignal {
      return this.#ctx.signal;
    },
  };

  constructor(of: Attempt, ctx: Ctx) {
    this.attempt = of.attempt;
    this.#of = of;
    this.#ctx = ctx;
    Object.defineProperty(this, 'id', GivenAttempt.#id);
    Object.defineProperty(this, 'signal', GivenAttempt.#signal);
  }
}

const once = (policy: Policy): Policy => ({ ...policy, attempts: 1 });

export function attemptBinding(definition: Definition): Binding {
  return {
    event: definition.attempt,
    isQuery: false,
    isStateless: true,
    policy: once(defaultPolicy),
    refine: ({ policy }: Attempt) => ({ policy: policy && once(policy) }),
    describe: ({ key, name, attempt, policy = defaultPolicy }: Attempt) => ({
      tries: { attempt, attempts: policy.attempts },
      title: definition.titleOf(key, name),
    }),
    handler: (attempt: Attempt, ctx: Ctx) => make(definition, attempt, ctx),
    failed: fail as never,
  };
}

async function make(definition: Definition, attempt: Attempt, ctx: Ctx): Promise<void> {
  const { key, index, name, stamp } = attempt;
  const host = ctx[runHost];
  if (host.begun) await host.begun;
  let execution = definition.executionsOn(host).get(key);
  if (execution?.stamp !== stamp || host.begun || host.mayHaveRun) execution = current(definition, attempt, ctx);
  if (execution && !execution.isReady) await execution.ready;
  const code = execution?.trouble ? undefined : execution?.codeOf(index);
  if (!execution || !code) return ctx.reply({ skipped: 'no code' });
  // One that a crash has cut short is made again, so that the run learns its result and can undo it.
  const mayHaveRun = host.mayHaveRun || attempt.isInDoubt;
  if (execution.stopsFrom < Number.POSITIVE_INFINITY && !mayHaveRun) return ctx.reply({ skipped: 'stopping' });

  const fake = host.node.rehearsal?.fakeOf(definition.name, name);
  const given = new GivenAttempt(attempt, ctx);
  const result = await execution.outside(() => (fake ? fake({ ...given, key } as never) : code.fn(given)));
  try {
    ctx.reply({ value: encoded(result, 'result') });
  } catch (error) {
    throw new PermanentError(`the result of step "${name}" cannot be stored: ${messageOf(error)}`);
  }
}

/**
 * The function as the record has it, since one in memory may have heard of an event that then failed. A step's function
 * is a closure, which only a replay can make again. Attempts that begin together share one.
 */
function current(definition: Definition, { key, run: id, index }: Attempt, ctx: Ctx): Execution | undefined {
  const host = ctx[runHost];
  const stored = host.peek(key) as StoredRun | null | undefined;
  const run = stored && recordOf(stored);
  if (run?.id !== id || run.steps.at(index)!.endMs !== undefined) return undefined;
  const executions = definition.executionsOn(host);
  let execution = executions.get(key);
  if (execution?.stamp === run.stamp) execution.stopsFrom = run.stop?.from ?? execution.stopsFrom;
  else {
    execution = new Execution(definition, key, host, run);
    executions.keep(key, run, execution);
  }
  return execution;
}

function fail({ attempt, policy = defaultPolicy }: Attempt, error: Error, ctx: Ctx): void {
  const isLast = attempt >= policy.attempts || error instanceof PermanentError;
  ctx.reply({ error: keptError(error), ...(!isLast && { retryAfterMs: backOffMs(policy, attempt) }) });
}
