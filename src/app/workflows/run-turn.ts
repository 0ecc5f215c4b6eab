import { decode } from '../../base/codec.ts';
import { type Failure, messageOf, PermanentError } from '../../base/errors.ts';
import { laterRunId, restartedRun, restartId } from '../../base/ids.ts';
import { limits } from '../../base/limits.ts';
import type { Definition } from './definition.ts';
import { awaitsOutside, Execution, type Recorder } from './execution.ts';
import { Executions } from './executions.ts';
import { type Restart, type RunHost, runHost, type Waiter } from './host.ts';
import { encoded, type RunRecord } from './record.ts';
import { type Ctx, Steps } from './steps.ts';
import { storedRun } from './stored-run.ts';

/** Clients that wait for one run. Earlier ones have long since timed out and asked again. */
const clientsMax = 1000;
/** Of its outcome's copies for them, in one turn. */
const toldBytesMax = limits.emitBytes / 4;

/** One turn of a run. Its event has changed the record; this takes the function and the undos as far as they can go. */
export class RunTurn {
  readonly run: RunRecord;
  readonly steps: Steps;

  readonly #definition: Definition;
  readonly #ctx: Ctx;
  readonly #host: RunHost;
  readonly #executions: Executions;

  constructor(definition: Definition, ctx: Ctx, run: RunRecord) {
    this.#definition = definition;
    this.#ctx = ctx;
    this.#host = ctx[runHost];
    this.#executions = definition.executionsOn(this.#host);
    this.run = run;
    this.steps = new Steps(definition, ctx, this.#host, run);
  }

  static start(definition: Definition, ctx: Ctx, payload: unknown): Promise<void> {
    const value = encoded(payload, 'payload');
    const { span, arrival, node } = ctx[runHost];
    const restarted = restartedRun(arrival.id);
    const run: RunRecord = {
      id: arrival.isAgain ? laterRunId(restarted ?? ctx.id, node.newId()) : ctx.id,
      version: definition.version,
      status: 'running',
      stamp: '',
      activation: 0,
      steps: [{ kind: 'start', name: '', print: 0, askedIn: 0, startMs: ctx.now, value }],
      bytes: value.length,
      busy: 0,
      timers: 0,
      ended: [],
      waits: [],
      due: [],
      waiters: [],
      ...(span && { parent: span }),
      ...(ctx.subject !== undefined && { subject: ctx.subject }),
      ...(restarted !== undefined && { isRetry: true }),
    };
    const turn = new RunTurn(definition, ctx, run);
    if (definition.timeoutMs !== undefined) turn.steps.setTimer(0, ctx.now + definition.timeoutMs);
    turn.join();
    // With nothing to lose yet, the caller may as well hear of a function that cannot be run.
    return turn.#advance(true);
  }

  /** Whoever waits for this event's flow gets the run's outcome. */
  join(): void {
    const { run } = this;
    const waiter = this.#host.defer();
    if (!waiter) return;
    run.waiters.push(encoded(waiter, 'a waiter'));
    if (run.waiters.length <= clientsMax) return;
    const clients = run.waiters.filter((it) => !decode<Waiter>(it).caller);
    if (clients.length > clientsMax) run.waiters.splice(run.waiters.indexOf(clients[0]!), 1);
  }

  /** Fails the run, once the calls and attempts that are under way have ended. */
  stop(thrown: unknown, step?: string): void {
    const { run } = this;
    if (run.stop || run.status !== 'running') return;
    const message = this.#host.logFailure(this.#definition.titleOf(this.#ctx.key, step), thrown);
    run.stop = { message, from: run.activation + 1, isCancelled: false };
    this.steps.endWaiting();
    const execution = this.#executions.get(this.#ctx.key);
    if (execution?.runId === run.id) execution.stopsFrom = run.stop.from;
  }

  /** With `isForced`, it waits for nothing that is under way, nor for code that matches its record. */
  cancel(isForced: boolean): void {
    const { run } = this;
    this.stop('it was cancelled');
    run.stop!.isCancelled = true;
    if (!isForced) return;
    run.stop!.isForced = true;
    this.steps.abandon();
  }

  /** Call it last. With `isStrict`, code that cannot go on fails the event instead of pausing the run. */
  proceed(isStrict = false): Promise<void> | undefined {
    const { status, ended, due, paused } = this.run;
    if (status === 'running' && (ended.length > 0 || due.length > 0 || paused)) return this.#advance(isStrict);
    this.#endTurn();
    return undefined;
  }

  async #advance(isStrict: boolean): Promise<void> {
    const { run, steps } = this;
    const { key, now } = this.#ctx;
    const record: Recorder = (step, request) => steps.begin(step, request);
    const known = this.#known();
    run.stamp = this.#host.node.newId();
    const execution = known ?? new Execution(this.#definition, key, this.#host, run, record);
    execution.stamp = run.stamp;
    if (!known) await execution.ready;
    while (!execution.trouble) {
      if (run.due.length > 0) for (const index of run.due.splice(0)) steps.attempt(index, execution.codeOf(index)!);
      this.#noteOutcome(execution);
      execution.stopsFrom = run.stop?.from ?? Number.POSITIVE_INFINITY;
      const index = run.status === 'running' ? run.ended.shift() : undefined;
      if (index === undefined) break;
      const step = run.steps.at(index)!;
      step.woke = [++run.activation, now];
      await execution.wake(index, step, record);
    }
    if (execution.unrecorded) throw execution.unrecorded.thrown;
    if (run.status === 'running' && !run.stop && !execution.isWaiting) execution.trouble ??= awaitsOutside;
    if (execution.trouble) this.#pause(execution.trouble, isStrict);
    else if (run.paused) run.paused = undefined;
    this.#endTurn();
    this.#executions.keep(key, run, execution);
  }

  /** The function, if it is in memory and where the record says. */
  #known(): Execution | undefined {
    const execution = this.#executions.get(this.#ctx.key);
    // A test replays at every turn, so that it meets a function that is not deterministic before production does.
    if (this.#host.node.rehearsal && !Executions.isLong(this.run)) return undefined;
    return execution?.stamp === this.run.stamp && execution.isReady && !execution.trouble ? execution : undefined;
  }

  #noteOutcome({ outcome, pastLimit, failedSteps }: Execution): void {
    const { run } = this;
    if (run.stop || run.status !== 'running') return;
    const isPast = 'it is past the limit of';
    if (pastLimit) this.stop(`${isPast} ${pastLimit}`);
    else if (outcome && 'thrown' in outcome) this.stop(outcome.thrown, failedSteps?.get(outcome.thrown as object));
    else if (outcome) this.#return(outcome.value);
    else if (run.bytes > limits.runBytes)
      this.stop(`${isPast} ${limits.runBytes} bytes for one run; split it into several`);
  }

  #return(value: unknown): void {
    try {
      this.run.result = encoded(value, 'result');
    } catch (error) {
      this.stop(`its result cannot be stored: ${messageOf(error)}`);
      return;
    }
    this.#end('done');
  }

  #pause(trouble: string, isStrict: boolean): void {
    const { run } = this;
    const { key } = this.#ctx;
    // A run can be cancelled without its function, unless that has yet to hear of something which it may want undone.
    const isOnlyTime = (index: number): boolean => ['sleep', 'wait'].includes(run.steps.at(index)!.kind);
    if (run.stop?.isForced || (run.stop?.isCancelled && run.due.length === 0 && run.ended.every(isOnlyTime))) {
      run.ended = [];
      run.paused = undefined;
      return;
    }
    const remedy = trouble === awaitsOutside ? '' : '; deploy code that matches its record, and retry this dead letter';
    if (isStrict) throw new PermanentError(`${this.#definition.titleOf(key)} cannot go on: ${trouble}${remedy}`);
    // The event is kept in the record. Another becomes the dead letter, whose retry only looks again.
    if (!run.paused) this.#ctx.emit(this.#definition.resume, { key, run: run.id }, { replies: false });
    run.paused = trouble;
  }

  #endTurn(): void {
    const { run } = this;
    const isStill = run.busy === 0 && run.ended.length === 0 && run.due.length === 0 && !run.paused;
    if (run.status === 'running' && run.stop && isStill && !this.steps.undoNext()) this.#end('failed');
    if (run.status !== 'running') this.#tellWaiters();
    if (run.status !== 'running' && run.busy === 0) this.#shed();
    this.#ctx.state = storedRun(run);
  }

  #end(status: 'done' | 'failed'): void {
    const { run } = this;
    run.status = status;
    run.endMs = this.#ctx.now;
    run.ended = [];
    this.steps.endWaiting();
    if (status === 'failed' && run.isRetry) this.#host.reject(undefined, this.#failure(), this.#restart());
  }

  /** It will never be replayed again. Steps with rows of their own are not worth rewriting. */
  #shed(): void {
    const { run } = this;
    this.#executions.keep(this.#ctx.key, run, undefined);
    run.stamp = '';
    if (!Array.isArray(run.steps)) return;
    for (const step of run.steps) {
      step.woke = undefined;
      if (step.kind !== 'start' || run.status === 'done') step.value = undefined;
    }
  }

  #tellWaiters(): void {
    const { id, waiters, result, stop, isRetry } = this.run;
    // A turn has one letter at most, and a retry that fails has had its own.
    let isLetterDue = !result && !isRetry;
    for (const bytes of waiters.splice(0, Math.ceil(toldBytesMax / (result ?? stop!.message).length))) {
      const waiter = decode<Waiter>(bytes);
      const hasLetter: boolean = isLetterDue && waiter.caller !== undefined;
      if (result) this.#host.resolve(waiter, result);
      else this.#host.reject(waiter, this.#failure(), hasLetter ? this.#restart() : undefined);
      isLetterDue &&= !hasLetter;
    }
    if (waiters.length > 0)
      this.#ctx.emit(this.#definition.resume, { key: this.#ctx.key, run: id }, { replies: false });
  }

  #failure(): Failure {
    return { code: 'HANDLER_FAILED', message: this.run.stop!.message };
  }

  #restart(): Restart {
    const { id, steps, subject } = this.run;
    const event = this.#host.storedName(this.#definition.start.name);
    return { event, id: restartId(id), payload: steps.at(0)!.value!, subject };
  }
}
