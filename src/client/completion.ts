import type { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { Tracking } from '../wire/entry.ts';

/**
 * The terms on which events were sent, and the way back to their callers. Many events share one, so each has a `context`
 * that tells it from the others. An event ends with one call of `end` or `fail`.
 */
export abstract class Completion<Context = unknown> {
  readonly tracking: Tracking;
  readonly timeoutMs: number;
  /** Whether `fail` wants to hear of a first hop that failed, though the event is not tracked. */
  readonly hearsOfFailure: boolean;
  /** On the client's monotonic clock. */
  deadlineMs = Number.POSITIVE_INFINITY;
  /** When its time began, on the wall clock. */
  startWallMs = Number.POSITIVE_INFINITY;

  constructor(tracking: Tracking, timeoutMs: number, hearsOfFailure = false) {
    this.tracking = tracking;
    this.timeoutMs = timeoutMs;
    this.hearsOfFailure = hearsOfFailure;
  }

  /** Its time runs from now. */
  start(clock: Clock): void {
    this.deadlineMs = clock.now() + this.timeoutMs;
    this.startWallMs = clock.wall();
  }

  /** With `Tracking.first`, this ends the event too. */
  abstract reply(context: Context, value: unknown, bytes: number): void;
  /** The event is committed or, if it is tracked, its flow has ended. */
  abstract end(context: Context): void;
  abstract fail(context: Context, error: SlotmeshError): void;
}
