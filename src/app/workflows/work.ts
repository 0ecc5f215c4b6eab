import type { EventType } from '../event.ts';
import type { PolicyOptions } from '../policy.ts';

export interface StepAttempt {
  /** An idempotency key for the outside call: the same on every attempt of this step of this run. */
  readonly id: string;
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts when the attempt times out, or its slot moves away. */
  readonly signal: AbortSignal;
}

/** All that a workflow's function may await, and all in it that is not deterministic. */
export interface Work {
  /** The key that names the run. */
  readonly key: string;
  /** The subject of the grant under which the run was started, if it was. */
  readonly subject: string | undefined;
  /** The workflow's `version` when this run began. */
  readonly version: number;
  /**
   * Sends an event, once. Resolves with its flow's first reply, or with `undefined` if the flow ends without one. Throws
   * if a handler fails for good.
   *
   * @example
   * const left = await work.call(Reserve, { sku, count });
   */
  call<Payload, Reply>(
    event: EventType<unknown, Payload, Reply>,
    payload: NoInfer<Payload>,
  ): Promise<[Reply] extends [never] ? undefined : Reply>;
  /**
   * Does something outside. It may run again, with the same `id`, until its result is kept, and never after.
   *
   * @example
   * const receipt = await work.step('charge', ({ id }) => pay(order, id), { attempts: 12 });
   */
  step<Result>(name: string, fn: (attempt: StepAttempt) => Result, options?: PolicyOptions): Promise<Awaited<Result>>;
  /** Pauses for so many milliseconds, or until a Date. */
  sleep(until: number | Date): Promise<void>;
  /**
   * The payload of the run's next event of a kind in `waitsFor`, also one that came earlier. Throws `TIMEOUT` if none comes.
   *
   * @example
   * const { by } = await work.wait(Approved, { timeoutMs: 600_000 });
   */
  wait<Payload>(
    event: EventType<unknown, Payload, unknown>,
    options?: { readonly timeoutMs?: number },
  ): Promise<Payload>;
  /** Registers an event that is sent if the run throws, times out or is cancelled: the last one first. */
  undo<Payload>(event: EventType<unknown, Payload, unknown>, payload: NoInfer<Payload>): void;
  /** When the function was last woken, in epoch milliseconds. The same on a replay. */
  now(): number;
  /** From 0 up to 1. The same on a replay. */
  random(): number;
}
