import { eventId } from '../base/ids.ts';
import { encodeReport, type Report, Status } from '../wire/answer.ts';
import { ownEvents, type Trace, Tracking } from '../wire/entry.ts';
import type { Arrival, Output, UnitFailure } from './arrival.ts';
import type { Letters } from './letters.ts';
import type { Once } from './once.ts';
import type { Surroundings } from './surroundings.ts';
import type { Timers } from './timers.ts';

const none: readonly never[] = [];

/** Ends events: writes what their handlers asked for, and tells their senders and their clients. */
export class Outcomes {
  readonly #around: Surroundings;
  readonly #timers: Timers;
  readonly #letters: Letters;
  readonly #once: Once;

  constructor(around: Surroundings, timers: Timers, letters: Letters, once: Once) {
    this.#around = around;
    this.#timers = timers;
    this.#letters = letters;
    this.#once = once;
  }

  /** `staged` holds the bytes of the arrival's outputs. */
  succeed(arrival: Arrival, staged: Buffer): void {
    if (arrival.timer !== undefined) this.#timers.cancel(arrival.timer);
    const { outputs } = arrival;
    const reply = firstReply(outputs);
    // Once a `request` has its reply, nobody waits for the rest of the flow.
    const tracking = reply && arrival.tracking === Tracking.first ? Tracking.none : arrival.tracking;
    const next = outputs !== reply || reply?.next ? this.#send(arrival, tracking, staged) : none;

    const endsHere = arrival.depth === 0 && next.length === 0 && (!reply || tracking === Tracking.none);
    if (!arrival.home && arrival.tracking === Tracking.none) arrival.answer(Status.done);
    else if (!arrival.home && arrival.answers && endsHere) {
      if (reply) arrival.answer(Status.reply, staged, reply.start, reply.end);
      else arrival.answer(Status.done);
    } else {
      const replies: Buffer[] = [];
      for (let each = reply; each; each = arrival.tracking === Tracking.all ? firstReply(each.next) : undefined) {
        replies.push(staged.subarray(each.start, each.end));
      }
      this.#report(arrival, { id: arrival.id, first: isFirst(arrival), applied: true, replies, next });
    }
  }

  fail(arrival: Arrival, failure: UnitFailure): void {
    if (arrival.timer !== undefined) this.#timers.cancel(arrival.timer);
    const { id, slot, home, origin, flow, route } = arrival;
    const { code, message } = failure;
    const report = {
      id,
      first: isFirst(arrival),
      applied: false,
      replies: none,
      next: none,
      failure: { code, message },
    };
    this.#report(arrival, report);
    // Only a retry has a home and no flow. Its operator is not among the key's callers.
    if (home && flow === 0) this.#around.report(slot, origin, flow, report);
    if (!route?.isQuery) this.#letters.add(arrival, failure);
    // It changed nothing and leaves nothing to retry, so its key would only repeat the failure.
    else if (home?.first) this.#once.forget(home);
  }

  /** Sends an event on to its key's slot, as it is. */
  passOn(arrival: Arrival): void {
    if (arrival.timer !== undefined) this.#timers.cancel(arrival.timer);
    const { slot, name, once, day, fingerprint, lastingId, source, start, end } = arrival;
    // A deploy may change the key of an event that has claimed an idempotency key, whose callers must hear its end.
    const tracking = arrival.home ? Tracking.all : arrival.tracking;
    const trace = { ...onward(arrival, tracking), once, day, fingerprint, firstId: lastingId };
    const number = this.#around.emit(slot, arrival.onward!, name, trace, source, start, end);
    if (tracking === Tracking.none && once !== undefined && arrival.depth === 0) arrival.answer(Status.passedOn);
    // Under an idempotency key, the reports that follow may be those of an earlier call, whose ids are not known here.
    else if (tracking === Tracking.none || once !== undefined) this.waiting(arrival);
    else {
      const next = [eventId(this.#around.sender, number)];
      this.#report(arrival, { id: arrival.id, first: isFirst(arrival), applied: false, replies: none, next });
    }
  }

  /** Tells the sender that the event is kept, and no more. */
  waiting(arrival: Arrival): void {
    arrival.answer(arrival.depth === 0 ? Status.waiting : Status.done);
  }

  /** Returns the ids of the emitted events that will report. */
  #send(arrival: Arrival, tracking: Tracking, staged: Buffer): string[] {
    const around = this.#around;
    const { slot } = arrival;
    const trace = onward(arrival, tracking);
    const next: string[] = [];
    for (let output = arrival.outputs; output; output = output.next) {
      const { kind, name, target, start, end } = output;
      if (kind === 'emit') {
        const number = around.emit(slot, target, name, trace, staged, start, end);
        if (tracking !== Tracking.none) next.push(eventId(around.sender, number));
      } else if (kind === 'publish')
        around.emit(slot, target, name, onward(arrival, Tracking.none), staged, start, end);
      else if (kind === 'timer') this.#timers.set(slot, name, target, staged, start, end);
      else if (kind === 'cancel') this.#timers.cancel(name);
    }
    return next;
  }

  #report(arrival: Arrival, report: Report): void {
    const { slot, home, origin } = arrival;
    const isAwaited = arrival.depth === 0 && arrival.answers !== undefined;
    if (home?.slot === slot) this.#once.add(home, report, isAwaited ? arrival : undefined);
    else if (home) {
      const bytes = encodeReport(report);
      const trace = { ...onward(arrival, Tracking.none), home };
      this.#around.emit(slot, home.slot, ownEvents.report, trace, bytes, 0, bytes.length);
    } else if (!isAwaited && origin !== '') this.#around.report(slot, origin, arrival.flow, report);
    if (isAwaited) arrival.answer(Status.report, encodeReport(report));
    else this.waiting(arrival);
  }
}

function firstReply(outputs: Output | undefined): Output | undefined {
  let output = outputs;
  while (output && output.kind !== 'reply') output = output.next;
  return output;
}

function isFirst(arrival: Arrival): boolean {
  return arrival.depth === 0 || arrival.home?.first === true;
}

/** The trace of an event that this one causes. */
function onward({ depth, origin, flow, era, home, span, parent }: Arrival, tracking: Tracking): Trace {
  const followed = home && tracking !== Tracking.none ? { slot: home.slot, name: home.name, first: false } : undefined;
  return { tracking, depth: depth + 1, origin, flow, era, once: undefined, home: followed, parent: span ?? parent };
}
