import type { Step } from '../../app/app.ts';
import { backOffMs } from '../../app/policy.ts';
import { messageOf } from '../../base/errors.ts';
import type { Clock } from '../../base/world.ts';
import { hopIdOf } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Profile } from '../admission.ts';
import type { Batch } from '../batch.ts';
import type { Idempotency } from '../tables/idempotency.ts';
import type { Mailboxes } from '../tables/mailboxes.ts';
import type { Timers } from '../tables/timers.ts';
import { type EventFailure, type FailureLog, unitFailure } from './failures.ts';
import type { Outcomes } from './outcomes.ts';
import type { PoisonCheck } from './poison-check.ts';
import { AsyncTurn, type RunningTurns } from './running.ts';
import { Staging } from './staging.ts';
import type { Task } from './task.ts';
import { Turn, type TurnParts } from './turn.ts';

/** Staged turns are committed once they hold this much, so that only one event can come near a record's limit. */
const stagedBytesMax = 64 * 1024;

export interface RunnerParts {
  readonly clock: Clock;
  readonly mailboxes: Mailboxes;
  readonly timers: Timers;
  readonly idempotency: Idempotency;
  readonly running: RunningTurns;
  readonly poison: PoisonCheck;
  readonly outcomes: Outcomes;
  readonly failures: FailureLog;
  readonly turns: TurnParts;
  /** Says that the thread is not stuck. */
  beat(): void;
}

/** Takes a task whose turn has come to its end: success, failure, or its mailbox, to be finished or tried again later. */
export class Runner {
  /** The async turn that the open batch waits for. Its event is neither answered nor in a mailbox. */
  prompt: AsyncTurn | undefined;

  readonly #parts: RunnerParts;
  /** The turns that have succeeded and wait for their group. */
  #staged: Turn[] = [];
  /** By place in that list. Each is used again, unless a handler that runs on keeps it. */
  readonly #stagings: Staging[] = [];
  #stagedBytes = 0;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
  }

  run(batch: Batch, task: Task, profile: Profile): void {
    const { timers, outcomes, mailboxes, poison } = this.#parts;
    if (task.timer !== undefined && !timers.stillStands(batch, task)) mailboxes.remove(batch, task);
    else if (task.failure) this.#fail(batch, task, task.failure);
    else if (task.onward !== undefined) {
      outcomes.passOn(batch, task);
      mailboxes.remove(batch, task);
    } else if (task.suspicion !== Suspicion.none && poison.isPoison(hopIdOf(task.event))) {
      const failure = unitFailure(task.route!.steps[0]!, task, 'it killed or hung its node');
      this.#fail(batch, task, { ...failure, attempts: 1, step: undefined });
    } else this.#takeTurn(batch, task, profile);
  }

  /** A task that `hasStarted` keeps its queue waiting until it ends or backs off. */
  putAway(batch: Batch, task: Task, hasStarted: boolean): void {
    const { idempotency, mailboxes, outcomes, turns } = this.#parts;
    idempotency.writeClaim(batch, task);
    // It may wait for hours, and a run that is cancelled meanwhile must not make it after a move.
    task.isUnbegun =
      !hasStarted && !task.mayHaveRun && !!task.route?.isLimited && turns.routing.isAttempt(task.event.name);
    mailboxes.add(batch, task, hasStarted);
    outcomes.waiting(task);
  }

  /** The batch waits no longer. */
  endPrompt(batch: Batch): void {
    const prompt = this.prompt!;
    this.prompt = undefined;
    if (!prompt.hasEnded) this.#leaveRunning(batch, prompt);
    else if (prompt.failure) this.#fail(batch, prompt.turn.task, prompt.failure);
    else this.#stage(prompt.turn);
  }

  endEvent(batch: Batch, task: Task): void {
    batch.endEvent(task.event.slot);
    if (this.#stagedBytes > stagedBytesMax) this.commitStaged(batch);
  }

  commitStaged(batch: Batch): void {
    if (this.#staged.length === 0) return;
    this.#commit(batch, this.#staged);
    this.#staged = [];
    this.#stagedBytes = 0;
  }

  /** Between events: ends an async turn that has outlasted its batch. */
  commitEnded(batch: Batch, ended: AsyncTurn): void {
    const { turn, failure } = ended;
    this.#parts.running.remove(ended);
    if (failure) {
      batch.beginEvent();
      this.#fail(batch, turn.task, failure);
      // A `.failed` handler may have begun.
      if (this.prompt) this.endPrompt(batch);
      batch.endEvent(turn.task.event.slot);
      this.commitStaged(batch);
    } else this.#commit(batch, [turn]);
  }

  #takeTurn(batch: Batch, task: Task, profile: Profile): void {
    if (this.#staged.length === this.#stagings.length) this.#stagings.push(new Staging());
    const turn = new Turn(this.#parts.turns, task, this.#stagings[this.#staged.length]!);
    const isSuspect = task.suspicion !== Suspicion.none;
    let promise: Promise<void> | undefined;
    task.profile = profile;
    if (task.isUnbegun) this.#markBegun(batch, task);
    this.#parts.beat();
    try {
      promise = isSuspect ? this.#runSuspect(turn, task) : turn.run();
      if (!promise) turn.stage();
    } catch (thrown) {
      this.#fail(batch, task, turn.fail(thrown));
      return;
    }
    if (promise && task.permits) this.#parts.turns.permits.release(task, promise);
    if (!promise) this.#stage(turn);
    // A suspect must be marked as waiting before its handler goes on.
    else if (isSuspect) this.#leaveRunning(batch, new AsyncTurn(turn, promise));
    else this.prompt = new AsyncTurn(turn, promise);
  }

  #markBegun(batch: Batch, task: Task): void {
    task.isUnbegun = false;
    this.#parts.mailboxes.rewrite(batch, task);
    task.begun = new Promise((resolve) => batch.outputsOf(task.event.slot).notices.push(resolve));
  }

  #runSuspect(turn: Turn, task: Task): Promise<void> | undefined {
    const timeoutMs = task.route!.steps.reduce((sum, { policy }) => sum + policy.timeoutMs, 0);
    return this.#parts.poison.run(hopIdOf(task.event), task.suspicion, timeoutMs, () => turn.run());
  }

  #stage(turn: Turn): void {
    this.#staged.push(turn);
    this.#stagedBytes += turn.bytes;
  }

  #leaveRunning(batch: Batch, started: AsyncTurn): void {
    const { task } = started.turn;
    if (!task.queue) this.putAway(batch, task, true);
    task.queue!.isBrief = started.turn.isBrief;
    this.#parts.running.add(started);
    this.#stagings[this.#staged.length] = new Staging();
  }

  #commit(batch: Batch, turns: readonly Turn[]): void {
    const { outcomes, mailboxes } = this.#parts;
    batch.beginEvent();
    for (const { staging, task, outputs, parts } of turns) {
      staging.write(batch, task.event.slot);
      if (task.event.round !== undefined) parts.localTime.learn(task.event.name);
      if (outputs) parts.localTime.keepLearned(batch, task.event.slot);
    }
    for (const turn of turns) {
      const { task } = turn;
      task.profile!.noteEmits(outcomes.succeed(batch, turn));
      task.isFinished = true;
      mailboxes.remove(batch, task);
    }
    batch.endEvent(turns[0]!.task.event.slot);
    for (let at = 1; at < turns.length; at++) batch.splitIfLarge(turns[at]!.task.event.slot);
  }

  #fail(batch: Batch, task: Task, failure: EventFailure): void {
    const { clock, outcomes, mailboxes, failures } = this.#parts;
    if (!task.lastFailure) task.tries++;
    failures.add(task, failure);
    if (task.tries < failure.attempts) {
      const delayMs = backOffMs(failure.step!.policy, task.tries);
      task.retryMs = clock.wall() + delayMs;
      if (task.queue) mailboxes.rewrite(batch, task);
      else this.putAway(batch, task, true);
      mailboxes.backOff(task.queue!, delayMs);
    } else if (failure.step?.failed) {
      // At once, so that it gets the very error. A crash before its commit repeats the last attempt.
      task.lastFailure = failure;
      task.route = { ...task.route!, steps: [failedStep(failure.step, failure.thrown)] };
      this.#takeTurn(batch, task, task.profile!);
    } else {
      outcomes.fail(batch, task, failure);
      task.isFinished = true;
      mailboxes.remove(batch, task);
    }
  }
}

function failedStep({ unit, policy, failed }: Step, thrown: unknown): Step {
  const error = thrown instanceof Error ? thrown : new Error(messageOf(thrown), { cause: thrown });
  const handler: Step['handler'] = (payload, ctx) => failed!(payload, error, ctx);
  return { unit, handler, policy: { ...policy, attempts: 1, limit: undefined } };
}
