// What a workflow's unit does with each of its events.
import { PermanentError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import type { Context } from '../context.ts';
import type { AnyEvent } from '../event.ts';
import { timing } from '../windows/event-time.ts';
import type { Done } from '../windows/windowing.ts';
import type { Cancelling, Definition, OfRun, Wake } from './definition.ts';
import { type Answer, runHost } from './host.ts';
import { encoded } from './record.ts';
import { RunTurn } from './run-turn.ts';
import type { Ctx } from './steps.ts';
import { recordOf } from './stored-run.ts';

/** What `.late` sees. */
export type LateContext = Pick<Context<never>, 'key' | 'id' | 'subject' | 'now' | 'log' | 'emit' | 'publish'>;

export type Late = (payload: never, ctx: LateContext) => unknown;

export function handlersOf(
  definition: Definition,
  lateHandlers: ReadonlyMap<string, Late>,
): [AnyEvent, (payload: never, ctx: Ctx) => Done][] {
  /** Nothing if the key has no run, or another than the one that the event is for. */
  function turnOf(ctx: Ctx, of?: OfRun): RunTurn | undefined {
    const run = ctx.state && recordOf(ctx.state, of?.run);
    if (!run) ctx.clear();
    return run && (of?.run ?? run.id) === run.id ? new RunTurn(definition, ctx, run) : undefined;
  }

  function begin(payload: unknown, ctx: Ctx): Done {
    const turn = turnOf(ctx);
    if (!turn) return RunTurn.start(definition, ctx, payload);
    const { id, status } = turn.run;
    const { isTick, isAgain, caller } = ctx[runHost].arrival;
    // These mean a new run. Joining would lose a tick, and leave a run waiting for itself.
    const isNext = isTick || (caller?.run === id && caller.event === ctx[runHost].storedName(definition.answer.name));
    if (status !== 'running' && (isNext || (isAgain && status === 'failed'))) {
      if (turn.run.waiters.length === 0) return RunTurn.start(definition, ctx, payload);
      return ctx[timing].sendAlone();
    }
    if (isTick) return refuse(ctx, "the key's last run is still under way");
    if (isNext) throw new PermanentError('a run cannot wait for its own key; start the next as it ends, without await');
    turn.join();
    return turn.proceed();
  }

  /** A dead letter of this unit alone must not undo the others. */
  function refuse(ctx: Ctx, cause: string): Done {
    if (!ctx[timing].isAlone) return ctx[timing].sendAlone();
    throw new PermanentError(cause);
  }

  function answer(payload: Answer, ctx: Ctx): Done {
    const turn = turnOf(ctx, payload);
    if (!turn && payload.letter) ctx[runHost].writeLetter(payload.letter);
    turn?.steps.takeAnswer(payload);
    return turn?.proceed();
  }

  function wake(payload: Wake, ctx: Ctx): Done {
    const turn = turnOf(ctx, payload);
    // As a retried dead letter, it may come when its step has long ended.
    if (!turn?.run.steps.at(payload.index)?.hasTimer) return undefined;
    if (payload.index > 0) turn.steps.takeTimer(payload.index);
    else turn.stop(`it timed out after ${ctx.now - turn.run.steps.at(0)!.startMs!} ms`);
    return turn.proceed();
  }

  function cancel({ force }: Cancelling, ctx: Ctx): Done {
    const turn = turnOf(ctx);
    const isRunning = turn?.run.status === 'running';
    ctx.reply(isRunning as never);
    if (!isRunning) return undefined;
    turn.cancel(force === true);
    return turn.proceed();
  }

  function receive(event: AnyEvent, payload: unknown, ctx: Ctx): Done {
    const turn = turnOf(ctx);
    const isOpen = turn?.run.status === 'running' && !turn.run.stop;
    if (isOpen && turn.run.bytes <= limits.runBytes) {
      turn.steps.receive(ctx[runHost].storedName(event.name), encoded(payload, 'payload'));
      return turn.proceed();
    }
    const late = isOpen ? undefined : lateHandlers.get(event.name);
    if (late) {
      const { key, id, subject, now, log, emit, publish } = ctx;
      const result = late(payload as never, { key, id, subject, now, log, emit, publish });
      if (!(result instanceof Promise)) return undefined;
      result.catch(() => {});
      throw new TypeError('a .late handler cannot be async; emit an event for such work');
    }
    if (isOpen) return refuse(ctx, `the run is past the limit of ${limits.runBytes} bytes`);
    return refuse(ctx, turn ? 'the run has ended' : 'the key has no run; retry this once it has one');
  }

  return [
    [definition.start, begin],
    [definition.answer, answer],
    [definition.wake, wake],
    [definition.resume, (payload: OfRun, ctx) => turnOf(ctx, payload)?.proceed(true)],
    [definition.cancel, cancel],
    ...definition.waitsFor.map((event): [AnyEvent, typeof begin] => [
      event,
      (payload, ctx) => receive(event, payload, ctx),
    ]),
  ];
}
