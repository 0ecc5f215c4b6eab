import { encode } from '../../base/codec.ts';
import type { Journal } from '../../replication/journal.ts';
import { Status } from '../../wire/answer.ts';
import { hopIdOf, isOwnEvent, Tracking } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Admission, Profile } from '../admission.ts';
import type { Batch } from '../batch.ts';
import type { Code } from '../code.ts';
import type { Fences } from '../erase/fences.ts';
import type { InboundQueue } from '../inbound/queue.ts';
import type { Meter } from '../meter.ts';
import { KeyedState } from './keyed-state.ts';
import type { WorkClass } from './run-queue.ts';
import { Runner, type RunnerParts } from './runner.ts';
import type { AsyncTurn } from './running.ts';
import type { Task } from './task.ts';

/**
 * Quick events of different slots take each step together: one event's whole path is too much code for the processor
 * to keep decoded, and a look at the clock stalls it. One at a time, the counter costs a node 40% more.
 */
const groupMax = 32;
const turnsPerLook = 8;
/** After a turn or a group that was slower than this, so many events go one at a time, and each is timed. */
const quickTurnMs = 0.02;
const timedAloneTurns = 64;
/** Mail gets a slice after this many events were moved aside: they may only have seemed slow, and nothing else would show it. */
const movedUntriedMax = 4096;
/** Steps of the promise queue for which a batch waits. Enough for a handler that awaits a dozen things which are ready. */
const promptStepsMax = 32;

/** What a batch waits for: the end of a brief turn, or else one step of the promise queue. */
export type Pause = AsyncTurn | undefined;

export interface SchedulerParts extends RunnerParts {
  readonly code: Code;
  readonly admission: Admission;
  readonly inbound: InboundQueue;
  readonly fences: Fences;
  readonly journal: Journal;
  readonly meter: Meter;
}

/** Where tasks come from. */
interface Source {
  readonly sliceMs: number;
  /** Each of another slot. */
  take(batch: Batch, countMax: number): readonly Task[];
  /** Begins the task's event. */
  start(batch: Batch, task: Task, isOverdue: boolean): void;
}

/**
 * Decides what a batch runs. It gives a slice of time each to new events, to due timers and to mail. A new event runs
 * at once unless it has to wait, and then goes to its key's mailbox.
 */
export class Scheduler {
  readonly #parts: SchedulerParts;
  readonly #runner: Runner;
  readonly #inbound: Source;
  readonly #timers: Source;
  readonly #mail: Source;
  readonly #awaitedMail: Source;
  /** When the last group ended, which is when the next begins. */
  #nowMs = 0;
  #timedAlone = timedAloneTurns;
  /** How many more of this batch's new events were put away, because they were in the way, than were not. */
  #movedAside = 0;
  /** The same, of all batches since mail last had its slice. */
  #movedUntried = 0;
  /** The time that the events will take which it has put away only because their keys have mail. */
  #queuedMs = 0;

  constructor(parts: SchedulerParts) {
    const { inboundMs, timersMs, mailMs } = parts.admission.limits;
    this.#parts = parts;
    this.#runner = new Runner(parts);
    this.#inbound = {
      sliceMs: inboundMs,
      take: (batch, countMax) => parts.inbound.next(batch, this.#nowMs, countMax),
      start: (batch, task, isOverdue) => this.#startInbound(batch, task, isOverdue),
    };
    this.#timers = {
      sliceMs: timersMs,
      take: () => this.#screened(parts.admission.admits('') ? parts.timers.takeDue() : undefined),
      start: (batch, task) => this.#startTimer(batch, task),
    };
    this.#mail = {
      sliceMs: mailMs,
      take: () => this.#screened(this.#takeMail()),
      start: (batch, task) => this.#startMail(batch, task),
    };
    const isUrgent = (work: WorkClass): boolean => work.isAwaited && this.#mayRunMail(work);
    this.#awaitedMail = { ...this.#mail, take: () => this.#screened(parts.mailboxes.take(this.#nowMs, isUrgent)) };
  }

  /** Whether work is left that could run but for admission. */
  get isHeld(): boolean {
    const { mailboxes, timers, running, code } = this.#parts;
    return !code.isMissing && (!mailboxes.ready.isEmpty || running.ended.size > 0 || timers.isDue);
  }

  /**
   * Fills a batch, and returns whether the next could do more at once. Nothing but promise reactions may happen
   * while it yields: an async handler that waits for nothing outside then needs no mailbox.
   */
  *run(batch: Batch): Generator<Pause, boolean> {
    const { clock, code, admission, inbound, mailboxes, timers, running, poison, journal } = this.#parts;
    this.#nowMs = clock.now();
    admission.expire(this.#nowMs);
    let hasMore = running.ended.size > 0 && this.#commitEnded(batch);
    let isClearingTheWay = false;
    this.#queuedMs = 0;
    if (inbound.isWaiting) {
      this.#movedAside = 0;
      inbound.startBatch();
      const isCutShort = yield* this.#runSlice(batch, this.#inbound);
      this.#movedUntried += Math.max(0, this.#movedAside);
      isClearingTheWay = isCutShort && this.#movedAside > 0 && this.#movedUntried < movedUntriedMax;
      if (!isClearingTheWay) this.#movedUntried = 0;
      hasMore ||= isCutShort || inbound.hasMore;
      inbound.endBatch(batch);
    }
    // Slow events are put away in a fraction of the time that they take to run, and others are waiting behind them.
    if (!code.isMissing) {
      // An owner that was wrongly taken for crashed must not fire a timer which its heir has cancelled.
      const mayFire = !isClearingTheWay && timers.isDue && journal.isUnreplaced(this.#nowMs);
      if (mayFire && (yield* this.#runSlice(batch, this.#timers))) hasMore = true;
      const mail = isClearingTheWay ? this.#awaitedMail : this.#mail;
      if (!mailboxes.ready.isEmpty && (yield* this.#runSlice(batch, mail, admission.extraMailMs(this.#queuedMs))))
        hasMore = true;
    }
    mailboxes.endBatch();
    timers.endBatch(batch);
    poison.markWaiting();
    return hasMore;
  }

  /** For a batch that will never be finished. */
  abandon(): void {
    this.#runner.prompt?.turn.drop();
  }

  /** Returns whether the slice ran out before its source did. */
  *#runSlice(batch: Batch, source: Source, extraMs = 0): Generator<Pause, boolean> {
    const { clock, admission, poison } = this.#parts;
    const runner = this.#runner;
    const endMs = this.#nowMs + source.sliceMs + extraMs;
    for (let left = admission.limits.batchEvents; left > 0; ) {
      const tasks = source.take(batch, Math.min(left, this.#timedAlone > 0 ? 1 : groupMax));
      if (tasks.length === 0) return false;
      left -= tasks.length;
      this.#prepare(tasks);
      for (let index = 0, isOverdue = false; index < tasks.length; index++) {
        // A group is cut short if its handlers turn out to be slow.
        const isInDoubt =
          index > 0 && (index % turnsPerLook === 0 || (tasks[index - 1]!.profile?.turnMs ?? 0) > quickTurnMs);
        if (isInDoubt) isOverdue = clock.now() - this.#nowMs > 2 * source.sliceMs;
        source.start(batch, tasks[index]!, isOverdue);
        if (tasks[index]!.permits) this.#parts.turns.permits.release(tasks[index]!);
        while (runner.prompt) {
          poison.markWaiting();
          if (runner.prompt.turn.endsBriefly) yield runner.prompt;
          for (let step = 0; step < promptStepsMax && !runner.prompt.hasEnded; step++) yield undefined;
          runner.endPrompt(batch);
        }
        runner.endEvent(batch, tasks[index]!);
      }
      runner.commitStaged(batch);
      this.#measure(tasks);
      if (this.#nowMs >= endMs || batch.isFull) break;
    }
    return true;
  }

  /** No two tasks share a slot, so none of their turns writes a row that was found for another. */
  #prepare(tasks: readonly Task[]): void {
    const { turns } = this.#parts;
    for (const task of tasks) turns.routing.place(task);
    if (tasks.length === 1) return;
    turns.rows.foreseeStates(tasks.map(({ event }) => event.slot));
    for (const task of tasks) {
      const { event, route, key } = task;
      if (key !== undefined) task.firstState = new KeyedState(route!.steps[0]!.unit, event.slot, key, turns).seek();
    }
  }

  #startInbound(batch: Batch, task: Task, isOverdue: boolean): void {
    const { inbound, idempotency, outcomes } = this.#parts;
    const { name, idempotencyKey } = task.event;
    // Before the event begins, since the reports that a used key plays back may fill several records.
    const isNew =
      this.#accepts(task) &&
      (idempotencyKey === undefined || task.onward !== undefined || idempotency.claim(batch, task));
    batch.beginEvent();
    if (!isNew) outcomes.waiting(task);
    else if (isOwnEvent(name)) outcomes.takeOwn(batch, task);
    else this.#runOrPutAway(batch, task, inbound.behind, isOverdue);
  }

  #startTimer(batch: Batch, task: Task): void {
    const { timers } = this.#parts;
    batch.beginEvent();
    this.#runOrPutAway(batch, task, timers.isDue ? timers.count : 0, false);
  }

  #startMail(batch: Batch, task: Task): void {
    const profile = this.#parts.admission.profileOf(task.event.name);
    batch.beginEvent();
    this.#parts.turns.permits.collect(task);
    if (this.#mustWait(task, profile)) this.#parts.mailboxes.setAside(task);
    else if (this.#hasPermits(task)) this.#runner.run(batch, task, profile);
  }

  #hasPermits(task: Task): boolean {
    return (
      !task.route?.isLimited || task.onward !== undefined || !!task.failure || this.#parts.turns.permits.acquire(task)
    );
  }

  #takeMail(): Task | undefined {
    const { mailboxes, running } = this.#parts;
    const task = mailboxes.take(this.#nowMs, this.#mayRunMail);
    if (task || running.count > 0 || mailboxes.isBackingOff) return task;
    return mailboxes.take(this.#nowMs, (work) => this.#mayRunMail(work, true));
  }

  readonly #mayRunMail = ({ event, origin, isAwaited }: WorkClass, isLastResort = false): boolean =>
    this.#parts.admission.mayRun(this.#parts.admission.profileOf(event), origin, isAwaited, isLastResort);

  #screened(task: Task | undefined): Task[] {
    if (task) this.#parts.poison.screen(task);
    return task ? [task] : [];
  }

  /** Answers a client's event that cannot be taken. */
  #accepts(task: Task): boolean {
    const { mailboxes, admission, fences } = this.#parts;
    const { failure, onward, event } = task;
    if (event.depth > 0) return true;
    if (failure) task.answer(Status.rejected, encode({ code: failure.code, message: failure.message }));
    // Passed on from here, it could be overtaken by what its client sends once it has this answer.
    // It is sent back only once, since its schema may make up a new key each time.
    else if (onward !== undefined && event.firstId === undefined) task.answer(Status.misdirected, encode(onward));
    else if (mailboxes.ahead(task) >= admission.limits.keyBacklog) task.refuse(Status.busy);
    else if (!fences.isEmpty && fences.holds(task)) task.refuse(Status.busy);
    else return true;
    return false;
  }

  #runOrPutAway(batch: Batch, task: Task, behind: number, isOverdue: boolean): void {
    const { admission, mailboxes, fences } = this.#parts;
    if (!fences.isEmpty && fences.erases(batch, task)) return;
    const { name, origin, depth, tracking } = task.event;
    const profile = admission.profileOf(name);
    const isUrgent = depth === 0 || task.timer !== undefined || tracking !== Tracking.none;
    const hasHandlers = task.onward === undefined && !task.failure;
    const isInTheWay = hasHandlers && (isOverdue || admission.isInTheWay(name, profile, behind));
    this.#movedAside += isInTheWay ? 1 : -1;
    const isPutOff =
      isInTheWay || (hasHandlers && (!admission.mayRun(profile, origin, isUrgent) || this.#mustWait(task, profile)));
    const isBehind = !isPutOff && mailboxes.ahead(task) > 0;
    if (isBehind) this.#queuedMs += profile.turnMs;
    if (isPutOff || isBehind || !this.#hasPermits(task)) this.#runner.putAway(batch, task, false);
    else this.#runner.run(batch, task, profile);
  }

  #mustWait({ event, suspicion }: Task, profile: Profile): boolean {
    const { running, poison } = this.#parts;
    if (profile.isAsync && running.isWindingDown(event.slot)) return true;
    return suspicion !== Suspicion.none && poison.mustWait(hopIdOf(event));
  }

  /** Returns whether its time ran out. */
  #commitEnded(batch: Batch): boolean {
    const { running, admission } = this.#parts;
    const endMs = this.#nowMs + admission.limits.mailMs;
    for (const ended of running.ended) {
      if (!admission.mayCommit(ended.turn.outputCount)) continue;
      this.#runner.commitEnded(batch, ended);
      this.#measure([ended.turn.task]);
      if (this.#nowMs >= endMs || batch.isFull) return true;
    }
    return false;
  }

  #measure(tasks: readonly Task[]): void {
    const { clock, meter } = this.#parts;
    const nowMs = clock.now();
    const turnMs = (nowMs - this.#nowMs) / tasks.length;
    const isQuick = turnMs < quickTurnMs;
    for (const { event, key, profile, isFinished } of tasks) {
      // Which of a slow group's events was slow is not known.
      if (isQuick || tasks.length === 1) profile?.noteTime(turnMs);
      meter.addTurn(event.slot, key, isFinished ? 1 : 0, turnMs);
    }
    this.#timedAlone = isQuick ? Math.max(0, this.#timedAlone - 1) : timedAloneTurns;
    this.#nowMs = nowMs;
  }
}
