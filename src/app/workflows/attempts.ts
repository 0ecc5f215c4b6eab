// A step's attempt is an event that the run calls, in its own slot. So it has a handler's timeout, `concurrency` and
// hand-over, and its result is kept by the commit of its reply. The run itself waits between attempts, on a timer.
import { messageOf, PermanentError } from '../../base/errors.ts';
import { hashText } from '../../base/hash.ts';
import { backOffMs, defaultPolicy } from '../policy.ts';
import type { Binding } from '../unit.ts';
import type { Attempt, AttemptReply, Definition } from './definition.ts';
import { Execution } from './execution.ts';
import { type RunContext, runHost } from './host.ts';
import { encoded, keptError, type RunRecord } from './record.ts';

type Ctx = RunContext<unknown> & { reply(value: AttemptReply): void };

export function attemptBinding(definition: Definition): Binding {
  return {
    event: definition.attempt,
    isQuery: false,
    isStateless: true,
    policy: defaultPolicy,
    refine: ({ key, name, policy = defaultPolicy }: Attempt) => ({
      policy: { ...policy, attempts: 1 },
      title: definition.titleOf(key, name),
    }),
    handler: (attempt: Attempt, ctx: Ctx) => make(definition, attempt, ctx),
    failed: fail as never,
  };
}

async function make(definition: Definition, attempt: Attempt, ctx: Ctx): Promise<void> {
  const { key, run, index, name, stamp } = attempt;
  const host = ctx[runHost];
  let execution = definition.executionsOn(host).get(key);
  const known = execution?.runId === run ? execution.codeOf(index) : undefined;
  if (!known || (known.stamp ?? stamp) !== stamp) {
    execution = replayed(definition, attempt, ctx);
    await execution?.ready;
  }
  const code = execution?.trouble ? undefined : execution?.codeOf(index);
  if (!execution || !code) return ctx.reply({ skipped: 'no code' });
  // One that a crash has cut short is made again, so that the run learns its result and can undo it.
  const mayHaveRun = host.mayHaveRun || attempt.isInDoubt;
  if (execution.stopsFrom < Number.POSITIVE_INFINITY && !mayHaveRun) return ctx.reply({ skipped: 'stopping' });

  const fake = host.node.rehearsal?.fakeOf(definition.name, name);
  const given = {
    // With the name, since a restore may take the run back to before a race that then ends otherwise.
    id: `${run}-${index}-${hashText(name).toString(36)}`,
    attempt: attempt.attempt,
    get signal() {
      return ctx.signal;
    },
  };
  const result = await execution.outside(() => (fake ? fake({ ...given, key } as never) : code.fn(given)));
  try {
    ctx.reply({ value: encoded(result, 'result') });
  } catch (error) {
    throw new PermanentError(`the result of step "${name}" cannot be stored: ${messageOf(error)}`);
  }
}

/** A step's function is a closure, which only a replay can make again. Attempts that begin together share one. */
function replayed(definition: Definition, { key, run: id }: Attempt, ctx: Ctx): Execution | undefined {
  const run = ctx[runHost].peek(key) as RunRecord | null | undefined;
  if (run?.id !== id) return undefined;
  const executions = definition.executionsOn(ctx[runHost]);
  const known = executions.get(key);
  if (known?.stamp === run.stamp && !known.isReady) return known;
  const execution = new Execution(definition, key, ctx[runHost], run);
  executions.keep(key, run, execution);
  return execution;
}

function fail({ attempt, policy = defaultPolicy }: Attempt, error: Error, ctx: Ctx): void {
  const isLast = attempt >= policy.attempts || error instanceof PermanentError;
  ctx.reply({ error: keptError(error), ...(!isLast && { retryAfterMs: backOffMs(policy, attempt) }) });
}
