import type { Answer, UnwrittenLetter, Waiter } from '../../app/workflows/host.ts';
import { Writer } from '../../base/writer.ts';
import { erasedReport, type Report, sourceOf } from '../../wire/answer.ts';
import { type Trace, Tracking } from '../../wire/entry.ts';
import type { Batch } from '../batch.ts';
import type { DeadLetters } from '../tables/dead-letters.ts';
import { type Cause, type FlowParts, onward, tellClient } from './flows.ts';
import type { Task } from './task.ts';
import type { OutputOf } from './turn.ts';

const none: readonly never[] = [];
const scratch = new Writer();

export interface RunOutcomesParts extends FlowParts {
  readonly deadLetters: DeadLetters;
}

/** What passes between runs and flows: a run's calls, their answers, and its own outcome for those who wait for it. */
export class RunOutcomes {
  readonly #parts: RunOutcomesParts;

  constructor(parts: RunOutcomesParts) {
    this.#parts = parts;
  }

  call(batch: Batch, task: Task, { name, target, start, end }: OutputOf<'call'>, staged: Buffer): void {
    const trace = newFlow(task, Tracking.first);
    trace.caller = target.caller;
    trace.parent = target.parent;
    trace.subject = target.subject;
    this.#parts.outbox.emit(batch, task.event.slot, target.slot, name, trace, staged, start, end);
  }

  /** Tells the run that has started a flow what one of its hops did. */
  answer(
    batch: Batch,
    task: Cause,
    { caller, depth }: Pick<Waiter, 'caller' | 'depth'>,
    { replies: [reply], next: { length: caused }, failure }: Pick<Report, 'replies' | 'next' | 'failure'>,
    letter?: UnwrittenLetter,
  ): void {
    const { slot, event, key, run, index } = caller!;
    const plain: Answer = reply ? { key, run, index, depth, caused, reply } : { key, run, index, depth, caused };
    scratch.length = 0;
    const size = scratch.value(failure ? { ...plain, failure, letter } : plain, 'an answer', Number.POSITIVE_INFINITY);
    const { buffer, length } = scratch;
    const trace = newFlow(task, Tracking.none);
    this.#parts.outbox.emit(batch, task.event.slot, slot, event, trace, buffer, length - size, length);
  }

  /** Reports the hop that a run has stood for. */
  resolve(batch: Batch, task: Task, { name: unit, target, start, end }: OutputOf<'resolve'>, staged: Buffer): void {
    const { deadLetters } = this.#parts;
    const { waiter, failure, restart } = target;
    const letter = restart && deadLetters.letterOfRun(batch, task, restart, { ...failure!, unit });
    if (!waiter) {
      deadLetters.write(batch, letter!);
      return;
    }
    const report = {
      id: waiter.id,
      first: false,
      applied: !failure,
      replies: failure ? none : [staged.subarray(start, end)],
      next: none,
      failure,
      isOfRun: true,
      source: sourceOf(task.event, task.key),
    };
    this.#tell(batch, task, waiter, report, letter);
  }

  /** Tells one who waits for a run that is being erased. */
  eraseWaiter(batch: Batch, slot: number, waiter: Waiter): void {
    const trace = { tracking: Tracking.none, depth: 0, origin: '', flow: 0, barrier: 0 };
    const event = { ...trace, slot, idempotencyKey: undefined, idempotencyRow: undefined };
    this.#tell(batch, { event }, waiter, { ...erasedReport(waiter.id), first: false, isOfRun: true });
  }

  #tell(batch: Batch, task: Cause, waiter: Waiter, report: Report, letter?: UnwrittenLetter): void {
    if (waiter.caller) this.answer(batch, task, waiter, report, letter);
    else tellClient(this.#parts, batch, task, waiter, report);
  }
}

/** The trace of a run's call or its answer. It counts as its origin's work, but hops and replies start afresh. */
function newFlow(task: Cause, tracking: Tracking): { -readonly [Field in keyof Trace]: Trace[Field] } {
  const trace: ReturnType<typeof newFlow> = onward(task, Tracking.none);
  trace.tracking = tracking;
  trace.depth = 1;
  trace.flow = 0;
  return trace;
}
