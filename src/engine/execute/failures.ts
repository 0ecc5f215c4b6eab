import type { Step } from '../../app/app.ts';
import { shownName } from '../../app/renames.ts';
import { decode } from '../../base/codec.ts';
import { type Failure, messageOf, PermanentError, SlotmeshError } from '../../base/errors.ts';
import { framesOf } from '../../base/stack.ts';
import type { Clock, Log } from '../../base/world.ts';
import { lastingIdOf } from '../../wire/entry.ts';
import type { Task } from './task.ts';

export interface EventFailure extends Failure {
  readonly unit: string | undefined;
  /** How many tries the unit allows. */
  readonly attempts: number;
  /** For the log and the dead letter. Callers do not get it. */
  readonly stack?: string | undefined;
  /** Set if a handler threw, or its state could not be read or stored. */
  readonly step?: Step | undefined;
  readonly thrown?: unknown;
}

/** A message may quote a whole payload, and goes into dedup records, reports and logs. */
export const messageLengthMax = 2000;
const stackLengthMax = 8000;
const causesMax = 5;
/** For each unit and kind of event in a period. The rest are only counted. */
const linesMax = 5;
const periodMs = 10_000;

export function unitFailure(failed: Step, { event, key, route, lastFailure }: Task, thrown: unknown): EventFailure {
  const step = { ...failed, ...failed.describe?.(decode<never>(event.source, event.start, event.end)) };
  const { unit, title, policy } = step;
  const chain = withCauses(thrown);
  let cause = '';
  for (const text of chain.map(textOf)) if (!cause.includes(text)) cause += cause ? `: ${text}` : text;
  const where = key === undefined ? '' : ` for key ${JSON.stringify(key)}`;
  const what = lastFailure
    ? `${lastFailure.message}; then its .failed handler threw`
    : title
      ? `${title} failed`
      : `unit "${shownName(unit)}" failed on "${shownName(route?.event ?? event)}"${where}`;
  return {
    code: 'HANDLER_FAILED',
    message: `${what}: ${cause.slice(0, messageLengthMax)}`.toWellFormed(),
    step,
    thrown,
    unit: unit.name,
    attempts: thrown instanceof PermanentError ? 1 : policy.attempts,
    stack: chain.map(stackOf).filter(Boolean).join('\ncaused by ').slice(0, stackLengthMax).toWellFormed() || undefined,
  };
}

function withCauses(thrown: unknown): unknown[] {
  const chain = [thrown];
  try {
    for (let last = thrown; last instanceof Error && chain.length <= causesMax; chain.push(last)) {
      // A failed connection to a name with several addresses is an `AggregateError` with no message.
      last = last.cause ?? (last instanceof AggregateError ? last.errors[0] : undefined);
      if (last === undefined) break;
    }
  } catch {
    // What was thrown is the app's, and so are its getters.
  }
  return chain;
}

/** Its message, and its `code` unless the message has it. */
function textOf(thrown: unknown): string {
  const message = messageOf(thrown).slice(0, messageLengthMax);
  try {
    const { code = '' } = thrown as { code?: unknown };
    // Our own codes are for callers, who would take this one for that of their call.
    const isTold =
      thrown instanceof SlotmeshError ||
      (typeof code !== 'string' && typeof code !== 'number') ||
      message.includes(String(code));
    return isTold ? message : `${message} (${code})`.trimStart();
  } catch {
    return message;
  }
}

function stackOf(thrown: unknown): string {
  try {
    if (!(thrown instanceof Error)) return '';
    // Our own frames, and those of Node.js, tell an app's author nothing.
    const frames = framesOf(thrown).filter(({ author }) => author === 'app' || author === 'package');
    return [`${thrown.name}: ${textOf(thrown)}`, ...frames.map(({ text }) => text)].join('\n');
  } catch {
    return '';
  }
}

/** Logs failed events, a few of each kind in a period, so that a million of them cannot flood the log. */
export class FailureLog {
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #kinds = new Map<string, { unit: string | undefined; event: string; count: number }>();
  #periodEndMs = 0;

  constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.#log = log;
  }

  /** One that `isHandled` leaves no dead letter. */
  add(
    { event, key, tries: made, route }: Task,
    { unit: stored, message, stack, attempts: allowed, step, thrown }: EventFailure,
    isHandled = !!(step?.failed || event.caller),
  ): void {
    const own = thrown instanceof PermanentError ? undefined : step?.tries;
    const { attempt: tries, attempts } = own ?? { attempt: step?.tries?.attempt ?? made, attempts: allowed };
    const unit = route?.steps.find((step) => step.unit.name === stored)?.unit.declaredAs ?? stored;
    const eventName = shownName(route?.event ?? event);
    if (this.#kinds.size === 0) this.#periodEndMs = this.#clock.now() + periodMs;
    const name = `${unit} ${eventName} ${tries < attempts}`;
    const kind = this.#kinds.get(name) ?? { unit, event: eventName, count: 0 };
    this.#kinds.set(name, kind);
    if (++kind.count > linesMax) return;
    const fields = {
      unit,
      event: eventName,
      key,
      eventId: lastingIdOf(event),
      ...(tries > 0 && { attempt: tries, attempts }),
      stack,
    };
    if (tries < attempts) this.#log.warn(fields, `${message}; it will be tried again`);
    else if (isHandled) this.#log.warn(fields, message);
    else this.#log.error(fields, message);
  }

  /** Call it now and then, and with `Infinity` at the end. */
  flush(nowMs: number): void {
    if (nowMs < this.#periodEndMs) return;
    for (const { unit, event, count } of this.#kinds.values()) {
      const more = count - linesMax;
      if (more > 0) this.#log.warn({ unit, event, more }, `"${event}" failed ${more} more times, which are not logged`);
    }
    this.#kinds.clear();
  }
}
