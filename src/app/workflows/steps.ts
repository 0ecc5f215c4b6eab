import { decode } from '../../base/codec.ts';
import type { Failure } from '../../base/errors.ts';
import { list } from '../big-list.ts';
import { defaultPolicy } from '../policy.ts';
import type { Attempt, AttemptReply, Definition } from './definition.ts';
import type { Request, StepCode } from './execution.ts';
import type { Answer, RunContext, RunHost } from './host.ts';
import { encoded, type KeptError, type RunRecord, type StepRecord } from './record.ts';
import type { StoredRun } from './stored-run.ts';

export type Ctx = RunContext<StoredRun | null>;

/** About what a step takes besides its value. */
const stepBytes = 96;

const keptFailure = ({ code, message }: Failure): KeptError => ({ name: 'SlotmeshError', code, message });
const stopped: KeptError = keptFailure({ code: 'ABORTED', message: 'the run ended before it' });
const abandoned: KeptError = keptFailure({
  code: 'ABORTED',
  message: 'the run was cancelled by force, and it may have happened',
});

/** Begins and ends a run's steps within one turn. It changes the record, and never runs the function. */
export class Steps {
  readonly #definition: Definition;
  readonly #ctx: Ctx;
  readonly #host: RunHost;
  readonly #run: RunRecord;
  /** By step: the number of the early event that it has taken in this turn. */
  #taken: Map<number, number> | undefined;

  constructor(definition: Definition, ctx: Ctx, host: RunHost, run: RunRecord) {
    this.#definition = definition;
    this.#ctx = ctx;
    this.#host = host;
    this.#run = run;
  }

  begin(step: StepRecord, request: Request): void {
    const run = this.#run;
    const index = run.steps.length;
    if (request.kind === 'call') this.#call(index, step.name, request.payload, request.bytes);
    run.steps.push(step);
    run.bytes += stepBytes;
    if (request.kind === 'undo') {
      this.#keep(step, request.bytes);
      return;
    }
    step.startMs = this.#ctx.now;
    if (request.kind === 'step') run.due.push(index);
    const early = request.kind === 'wait' ? run.early?.[`early ${step.name}`]?.shift() : undefined;
    if (early) {
      this.#takeEarly(index, ...early);
      return;
    }
    if (request.kind === 'wait') run.waits.push(index);
    if ('untilMs' in request && request.untilMs !== undefined) this.setTimer(index, request.untilMs);
  }

  attempt(index: number, { policy }: StepCode): void {
    const { name, tries = 0, isInDoubt } = this.#at(index);
    const attempt: Attempt = {
      key: this.#ctx.key,
      run: this.#run.id,
      index,
      name,
      attempt: tries + 1,
      stamp: this.#run.stamp,
      ...(policy !== defaultPolicy && { policy }),
      ...(isInDoubt && { isInDoubt }),
    };
    this.#call(index, this.#definition.attempt.name, attempt, encoded(attempt, 'an attempt'));
  }

  /** Sends the next undo, if there is one. */
  undoNext(): boolean {
    const run = this.#run;
    let index = (run.undoing ?? run.steps.length) - 1;
    while (index > 0 && this.#at(index).kind !== 'undo') index--;
    if (index === 0) return false;
    const step = this.#at(index);
    run.undoing = index;
    step.startMs = this.#ctx.now;
    this.#call(index, step.name, decode(step.value!), step.value!);
    return true;
  }

  /** Takes an event of `waitsFor`. */
  receive(event: string, payload: Buffer): void {
    const run = this.#run;
    const index = run.waits.find((it) => this.#at(it).name === event);
    if (index !== undefined) {
      this.#end(index, payload);
      return;
    }
    run.received = (run.received ?? 0) + 1;
    run.early ??= {};
    run.early[`early ${event}`] ??= list();
    run.early[`early ${event}`]!.push([run.received, payload]);
    run.bytes += stepBytes + payload.length;
  }

  takeAnswer(answer: Answer): void {
    const { index, reply, failure, letter } = answer;
    const run = this.#run;
    const step = this.#at(index);
    const isOver = step.endMs !== undefined;
    // A failure that the function will never hear of must not pass in silence. One in a run that is undone may.
    const isUnheard = run.status === 'done' || (isOver && !run.stop);
    if (letter && step.kind !== 'step' && (step.kind === 'undo' || isUnheard)) this.#host.writeLetter(letter);
    if (isOver) return;
    if (step.kind === 'step') {
      run.busy--;
      this.#takeAttempt(index, step, reply ? decode(reply) : { error: keptFailure(failure!) });
      return;
    }
    if (failure) step.error ??= keptFailure(failure);
    // After a failure it waits for the flow's other hops, or an undo could overtake what it undoes.
    if (!flowEnds(step, answer) && (step.error || !reply)) return;
    run.busy--;
    this.#end(index, step.error ?? (step.kind === 'call' ? reply : undefined));
  }

  takeTimer(index: number): void {
    const step = this.#at(index);
    this.#cancelTimer(index);
    if (step.kind === 'step') this.#run.due.push(index);
    else if (step.kind === 'sleep') this.#end(index, undefined);
    else this.#end(index, keptFailure({ code: 'TIMEOUT', message: `the wait for "${step.name}" timed out` }));
  }

  /** Index 0 is the run's own timeout. */
  setTimer(index: number, atMs: number): void {
    const { id: run, parent } = this.#run;
    const wake = { key: this.#ctx.key, run, index, ...(parent && { parent }) };
    this.#ctx.timer(String(index), new Date(atMs), this.#definition.wake, wake);
    this.#at(index).hasTimer = true;
    this.#run.timers++;
  }

  /** Gives up all that only waits: sleeps, waits, pauses between attempts and the run's timeout. */
  endWaiting(): void {
    const run = this.#run;
    this.#cancelTimer(0);
    for (const index of run.waits.splice(0)) this.#end(index, stopped, false);
    for (let index = run.steps.length - 1; run.timers > 0; index--) {
      const { hasTimer, kind, error } = this.#at(index);
      // The function hears of a step's last failure, since what it does then may register an undo.
      if (hasTimer) this.#end(index, error ?? stopped, kind === 'step');
    }
    run.early = undefined;
  }

  /** Gives up the calls, undos and attempts that are under way, too. Their answers may still come, or never. */
  abandon(): void {
    const run = this.#run;
    for (let index = 1; index < run.steps.length; index++) {
      const { startMs, endMs } = this.#at(index);
      if (startMs !== undefined && endMs === undefined) this.#end(index, abandoned);
    }
    run.busy = 0;
    run.due = [];
  }

  /** Waits that begin together wake the function in the order in which their events came. */
  #takeEarly(index: number, number: number, payload: Buffer): void {
    const run = this.#run;
    const taken = this.#taken ?? new Map<number, number>();
    this.#taken = taken.set(index, number);
    run.bytes -= stepBytes + payload.length;
    this.#end(index, payload, false);
    run.ended.splice(run.ended.findLastIndex((it) => (taken.get(it) ?? 0) < number) + 1, 0, index);
  }

  #takeAttempt(index: number, step: StepRecord, reply: AttemptReply): void {
    const run = this.#run;
    const goesOn = run.status === 'running' && !run.stop;
    if ('value' in reply) this.#end(index, reply.value);
    else if ('skipped' in reply) {
      const isDue = reply.skipped === 'no code' ? run.status === 'running' : goesOn;
      step.isInDoubt ||= reply.skipped === 'no code';
      if (isDue) run.due.push(index);
      else this.#end(index, step.error ?? stopped);
    } else if (reply.retryAfterMs === undefined || !goesOn) this.#end(index, reply.error);
    else {
      step.error = reply.error;
      step.tries = (step.tries ?? 0) + 1;
      step.isInDoubt = false;
      this.setTimer(index, this.#ctx.now + reply.retryAfterMs);
    }
  }

  #end(index: number, outcome: Buffer | KeptError | undefined, wakes = true): void {
    const run = this.#run;
    const step = this.#at(index);
    this.#cancelTimer(index);
    step.endMs = this.#ctx.now;
    if (outcome instanceof Uint8Array) {
      this.#keep(step, outcome);
      if (step.error) step.error = undefined;
    } else if (outcome) step.error = outcome;
    if (step.kind === 'wait') run.waits = run.waits.filter((it) => it !== index);
    if (wakes && step.kind !== 'undo' && run.status === 'running') run.ended.push(index);
  }

  #keep(step: StepRecord, value: Buffer): void {
    step.value = value;
    this.#run.bytes += value.length;
  }

  #call(index: number, event: string, payload: unknown, bytes: Buffer): void {
    const caller = { event: this.#definition.answer.name, key: this.#ctx.key, run: this.#run.id, index };
    this.#host.call(event, payload, bytes, caller, this.#run);
    this.#run.busy++;
  }

  #cancelTimer(index: number): void {
    const step = this.#at(index);
    if (!step.hasTimer) return;
    step.hasTimer = false;
    this.#run.timers--;
    this.#ctx.cancel(String(index));
  }

  #at(index: number): StepRecord {
    return this.#run.steps.at(index)!;
  }
}

/** Answers come in any order. But each depth's count is right once the one before it is zero, so all are zero only at the end. */
function flowEnds(step: StepRecord, { depth, caused }: Answer): boolean {
  if (depth === 1 && caused === 0) return true;
  const open = step.open ?? [1];
  while (open.length <= depth) open.push(0);
  open[depth - 1]!--;
  open[depth]! += caused;
  step.open = open;
  return open.every((count) => count === 0);
}
