import type { SlotmeshError } from '../base/errors.ts';
import type { Tracking } from '../wire/entry.ts';

/** A caller's stake in one event. It ends with one call of `end` or `fail`. */
export interface Ticket {
  readonly tracking: Tracking;
  /** On the client's monotonic clock. */
  readonly deadlineMs: number;
  readonly timeoutMs: number;
  /** With `Tracking.first`, this ends it too. */
  reply(value: unknown): void;
  /** The event is committed or, if it is tracked, its flow has ended. */
  end(): void;
  fail(error: SlotmeshError): void;
  /** Whether `fail` wants to hear of a first hop that failed, though the event is not tracked. */
  readonly hearsOfFailure: boolean;
}
