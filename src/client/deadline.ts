import { checkNumber, shown } from '../app/name.ts';
import { type Outcome, SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';

export interface WaitOptions {
  /** 30 s by default. For a stream, how long the cluster may be out of reach. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

const timeoutMsDefault = 30_000;

/** Checks the signal too, since every call comes here before it starts anything. */
export function timeoutOf(options: WaitOptions | undefined): number {
  if (options?.signal) checkSignal(options.signal);
  if (options?.timeoutMs === undefined) return timeoutMsDefault;
  checkNumber('timeoutMs', options.timeoutMs, 0, 'BAD_SETTING');
  return options.timeoutMs;
}

/** By its methods, so that one of another realm or of a polyfill passes. */
export function checkSignal(signal: AbortSignal): void {
  if (typeof signal.addEventListener === 'function' && typeof signal.removeEventListener === 'function') return;
  const found = signal instanceof AbortController ? 'an AbortController; pass its .signal' : shown(signal);
  throw new SlotmeshError('BAD_SETTING', `signal must be an AbortSignal, found ${found}`, 'not-applied');
}

export const aborted = (outcome?: Outcome): SlotmeshError =>
  new SlotmeshError('ABORTED', 'the call was aborted', outcome);
export const closed = (outcome?: Outcome): SlotmeshError =>
  new SlotmeshError('CLOSED', 'the client is closed', outcome);

/** How long one call may go on: until its time is up, its signal aborts, or `end` is called. */
export class Deadline {
  /** What went wrong last, to tell the caller if time runs out. */
  trouble: string | undefined;
  reason: SlotmeshError | undefined;
  readonly #waiters = new Set<(reason: SlotmeshError) => void>();
  readonly #stops: (() => void)[] = [];
  /** Gives a call that has made progress its time anew, unless its caller has set a limit. */
  readonly renew: () => void;

  constructor(clock: Pick<Clock, 'after'>, options: WaitOptions | undefined) {
    const timeoutMs = timeoutOf(options);
    const timeOut = (): void => {
      const trouble = this.trouble ? `: ${this.trouble}` : '';
      this.end(new SlotmeshError('TIMEOUT', `no answer in ${timeoutMs} ms${trouble}`, 'unknown'));
    };
    let stopTimer = timeoutMs < Number.POSITIVE_INFINITY ? clock.after(timeoutMs, timeOut) : undefined;
    this.#stops.push(() => stopTimer?.());
    this.renew = () => {
      if (options?.timeoutMs !== undefined || this.reason) return;
      stopTimer?.();
      stopTimer = clock.after(timeoutMs, timeOut);
    };
    const signal = options?.signal;
    const abort = (): void => this.end(aborted());
    signal?.addEventListener('abort', abort);
    this.#stops.push(() => signal?.removeEventListener('abort', abort));
    if (signal?.aborted) this.end(aborted('not-applied'));
  }

  /** For one that has not ended yet. */
  onEnd(listener: (reason: SlotmeshError) => void): void {
    this.#waiters.add(listener);
  }

  /** The promise's result, unless the deadline ends first. */
  race<Result>(promise: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.reason) reject(this.reason);
      this.#waiters.add(reject);
      promise.then(resolve, reject).finally(() => this.#waiters.delete(reject));
    });
  }

  end(reason: SlotmeshError = ended): void {
    this.reason ??= reason;
    for (const stop of this.#stops) stop();
    for (const reject of this.#waiters) reject(this.reason);
  }
}

const ended = new SlotmeshError('ABORTED', 'the call has ended');
