import type { Failure } from '../../base/errors.ts';
import { derivedId, eventId, isRepeatable } from '../../base/ids.ts';
import { Reader } from '../../base/reader.ts';
import { encodeReport, type Report, readReport, Status, sourceOf } from '../../wire/answer.ts';
import { type Entry, hopIdOf, lastingIdOf, ownEvents, type Trace, Tracking } from '../../wire/entry.ts';
import { erasedFailure } from '../../wire/erasure.ts';
import { isRepair } from '../../wire/repair.ts';
import type { Batch } from '../batch.ts';
import type { DeadLetters } from '../tables/dead-letters.ts';
import type { Idempotency } from '../tables/idempotency.ts';
import type { Outbox } from '../tables/outbox.ts';
import type { Reports } from '../tables/reports.ts';
import type { Timers } from '../tables/timers.ts';
import type { Topics } from '../tables/topics.ts';
import type { EventFailure } from './failures.ts';
import { onward, tellClient } from './flows.ts';
import { RunOutcomes } from './run-outcomes.ts';
import type { Task } from './task.ts';
import type { Output, Turn } from './turn.ts';

const none: readonly never[] = [];
const untimed = { feed: undefined, round: undefined };

export interface OutcomesParts {
  readonly outbox: Outbox;
  readonly reports: Reports;
  readonly timers: Timers;
  readonly topics: Topics;
  readonly deadLetters: DeadLetters;
  readonly idempotency: Idempotency;
}

/** Ends events: writes what their handlers asked for, and tells their senders and their clients. */
export class Outcomes {
  readonly runs: RunOutcomes;
  readonly #parts: OutcomesParts;

  constructor(parts: OutcomesParts) {
    this.#parts = parts;
    this.runs = new RunOutcomes(parts);
  }

  /** Returns how many events it has put in the outbox. */
  succeed(batch: Batch, { task, outputs, staging }: Turn): number {
    const { outbox, timers } = this.#parts;
    const { event } = task;
    const staged = staging.writer.buffer;
    const before = outbox.lastNumber;
    if (task.timer !== undefined) timers.fired(batch, task);
    const reply = firstReply(outputs);
    // Once a `request` has its reply, nobody waits for the rest of the flow.
    const tracking = reply && event.tracking === Tracking.first ? Tracking.none : event.tracking;
    const next = outputs !== reply || reply?.next ? this.#send(batch, task, outputs, tracking, staged) : none;

    const endsHere = event.depth === 0 && next.length === 0 && (!reply || tracking === Tracking.none);
    if (!event.idempotencyRow && event.tracking === Tracking.none) task.answer(Status.done);
    else if (!event.idempotencyRow && task.isUnanswered && endsHere) {
      if (reply) task.answer(Status.reply, staged, reply.start, reply.end);
      else task.answer(Status.done);
    } else {
      const replies: Buffer[] = [];
      for (let each = reply; each; each = event.tracking === Tracking.all ? firstReply(each.next) : undefined) {
        replies.push(staged.subarray(each.start, each.end));
      }
      // A run must not go on as if its call had been applied, unless the `.failed` handler has told it what to do.
      const failure = event.caller && !reply && task.lastFailure ? failureOf(task.lastFailure) : undefined;
      const source = reply && !event.caller ? sourceOf(event, task.key) : undefined;
      const report = { id: hopIdOf(event), first: isFirst(event), applied: true, replies, next, failure, source };
      this.#report(batch, task, report);
    }
    // After the hop's own report, which writes its idempotency key.
    for (let output = outputs; output; output = output.next) {
      if (output.kind === 'resolve') this.runs.resolve(batch, task, output, staged);
    }
    return outbox.lastNumber - before;
  }

  fail(batch: Batch, task: Task, failure: EventFailure): void {
    const { timers, reports, deadLetters, idempotency } = this.#parts;
    if (task.timer !== undefined) timers.fired(batch, task);
    const { slot, idempotencyRow, origin, flow } = task.event;
    const source = sourceOf(task.event, task.key);
    const report = { ...unapplied(task.event, none), failure: failureOf(failure), source };
    if (task.event.caller) {
      // Whether this is a dead letter is for the run to say.
      const letter = task.route?.isQuery ? undefined : deadLetters.letterOf(batch, task, failure);
      this.runs.answer(batch, task, task.event, report, letter);
      this.waiting(task);
      return;
    }
    this.#report(batch, task, report);
    // Only a retry has an idempotency row and no flow. Its operator is not among the key's callers.
    if (idempotencyRow && flow === 0) reports.add(batch, slot, origin, flow, report);
    if (!task.route?.isQuery && !isRepair(task.event.name)) deadLetters.add(batch, task, failure);
    // It changed nothing and leaves nothing to retry, so its key would only repeat the failure.
    else if (idempotencyRow?.first) idempotency.forget(batch, idempotencyRow);
  }

  /** Ends an event of a key that is being erased. Nothing of it is kept. */
  erase(batch: Batch, task: Task): void {
    if (task.timer !== undefined) this.#parts.timers.cancel(batch, task.timer);
    this.#report(batch, task, { ...unapplied(task.event, none), failure: erasedFailure });
  }

  /** Sends an event on to its key's slot, as it is. */
  passOn(batch: Batch, task: Task): void {
    const { timers, outbox } = this.#parts;
    if (task.timer !== undefined) timers.fired(batch, task);
    const { event } = task;
    const { slot, name, idempotencyKey, day, fingerprint, only, source, start, end } = event;
    // A deploy may change the key of an event that has claimed an idempotency key, whose callers must hear its end.
    const tracking = event.idempotencyRow ? Tracking.all : event.tracking;
    const tick = event.tick && { ...event.tick, schedule: task.timer ?? event.tick.schedule };
    const trace = {
      ...onward(task, tracking),
      idempotencyKey,
      day,
      fingerprint,
      only,
      firstId: lastingIdOf(event),
      tick,
    };
    const number = outbox.emit(batch, slot, task.onward!, name, trace, source, start, end);
    if (tracking === Tracking.none && idempotencyKey !== undefined && event.depth === 0) task.answer(Status.passedOn);
    // Under an idempotency key, the reports that follow may be those of an earlier call, whose ids are not known here.
    else if (tracking === Tracking.none || idempotencyKey !== undefined) this.waiting(task);
    else this.#report(batch, task, unapplied(event, [eventId(outbox.sender, number)]));
  }

  /** Tells the sender that the event is kept, and no more. */
  waiting(task: Task): void {
    task.answer(task.event.depth === 0 ? Status.waiting : Status.done);
  }

  /** For the events that the cluster sends to itself, which no unit takes. */
  takeOwn(batch: Batch, task: Task): void {
    const { topics, idempotency, deadLetters } = this.#parts;
    const { name, idempotencyRow, source, start, end } = task.event;
    const report = (): Report => readReport(new Reader(source, start, end));
    if (name === ownEvents.publish) topics.add(batch, task.event);
    else if (name === ownEvents.letter)
      deadLetters.write(batch, { slot: task.event.slot, row: source.subarray(start, end) });
    else if (name === ownEvents.report) idempotency.add(batch, idempotencyRow!, report());
    else if (name === ownEvents.retried) idempotency.replaceFailure(batch, idempotencyRow!, report());
    task.answer(Status.done);
  }

  /** Returns the ids of the emitted events that will report. */
  #send(batch: Batch, task: Task, outputs: Output | undefined, tracking: Tracking, staged: Buffer): string[] {
    const { outbox, timers } = this.#parts;
    const { slot } = task.event;
    const trace = onward(task, tracking);
    const next: string[] = [];
    const cause = repeatableCauseOf(task);
    let place = 0;
    const named = (it: Trace): Trace => (cause ? { ...it, firstId: derivedId(cause, place++) } : it);
    for (let output = outputs; output; output = output.next) {
      const { kind, name, target, start, end } = output;
      if (kind === 'emit') {
        const first = outbox.lastNumber + 1;
        outbox.emitRun(batch, slot, output, staged, named(trace));
        if (tracking === Tracking.none) continue;
        for (let number = first; number <= outbox.lastNumber; number++) next.push(eventId(outbox.sender, number));
      } else if (kind === 'aside') outbox.emitRun(batch, slot, output, staged, named(onward(task, Tracking.none)));
      else if (kind === 'call') this.runs.call(batch, task, output, staged);
      else if (kind === 'defer') {
        // A run counts every answer, also those that follow the reply.
        if (tracking !== Tracking.none || task.event.caller) next.push(name);
      } else if (kind === 'relay') {
        outbox.emit(batch, slot, target.slot, name, named(target.trace), staged, start, end);
      } else if (kind === 'refusal') {
        const report = { ...unapplied(task.event, none), failure: target.failure };
        this.#parts.reports.add(batch, slot, task.event.origin, target.flow, report);
      } else if (kind === 'own') {
        outbox.emit(batch, slot, target, name, { ...onward(task, Tracking.none), ...untimed }, staged, start, end);
      } else if (kind === 'alone') {
        const { event } = task;
        const alone = {
          ...trace,
          only: name,
          firstId: lastingIdOf(event),
          tick: event.tick && { ...event.tick, schedule: '' },
        };
        const number = outbox.emit(batch, slot, slot, event.name, alone, event.source, event.start, event.end);
        if (tracking !== Tracking.none) next.push(eventId(outbox.sender, number));
      } else if (kind === 'timer') timers.set(batch, slot, name, target, staged, start, end);
      else if (kind === 'schedule') timers.schedule(batch, slot, name, target, staged.subarray(start, end));
      else if (kind === 'cancel') timers.cancel(batch, name);
    }
    return next;
  }

  #report(batch: Batch, task: Task, report: Report): void {
    const { slot, idempotencyRow, depth, caller } = task.event;
    const isAwaited = depth === 0 && task.isUnanswered;
    if (idempotencyRow?.slot === slot) this.#parts.idempotency.addOwn(batch, task, report, isAwaited);
    else if (caller && !isAwaited) this.runs.answer(batch, task, task.event, report);
    else if (idempotencyRow || !isAwaited) tellClient(this.#parts, batch, task, task.event, report);
    if (isAwaited) task.answer(Status.report, encodeReport(report));
    else this.waiting(task);
  }
}

function firstReply(outputs: Output | undefined): Output | undefined {
  let output = outputs;
  while (output && output.kind !== 'reply') output = output.next;
  return output;
}

/** Nothing for a window's close, which emits too much for an id to be derived for each. */
function repeatableCauseOf({ event, route }: Task): string | undefined {
  const isRepeated = event.caller !== undefined || isRepeatable(event.firstId ?? event.sender);
  return isRepeated && !route!.event.isPrivate ? `${lastingIdOf(event)} ${event.only}` : undefined;
}

function failureOf({ code, message }: EventFailure): Failure {
  return { code, message };
}

function isFirst({ depth, idempotencyRow }: Entry): boolean {
  return depth === 0 || idempotencyRow?.first === true;
}

function unapplied(event: Entry, next: readonly string[]): Report {
  return { id: hopIdOf(event), first: isFirst(event), applied: false, replies: none, next };
}
