import { setMaxListeners } from 'node:events';
import type { AnyEvent } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { traceparentOf } from '../base/tracer.ts';
import type { World } from '../base/world.ts';
import type { PendingEvent } from '../delivery/pending-event.ts';
import { callKey, type Tracking } from '../wire/entry.ts';
import { Bulk, type Source } from './bulk.ts';
import type { Resolve } from './calls.ts';
import type { Completion } from './completion.ts';
import { aborted, timeoutOf, type WaitOptions } from './deadline.ts';
import { Replies } from './replies.ts';
import type { Sender } from './sender.ts';
import { stream } from './stream.ts';

export interface CallOptions extends WaitOptions {
  /** An idempotency key. For 24 h, a call with the same event, key and id gets the same replies, or `ID_REUSED` if its payload differs. */
  readonly id?: string | undefined;
  /** The W3C `traceparent` of the flow's spans. By default the active span's, if this client has `tracing` on. */
  readonly traceparent?: string | undefined;
}

export interface SendAllOptions extends CallOptions {
  /** Hears of each event that is invalid or whose first handler throws at once, while the others go on. */
  readonly onReject?: ((error: SlotmeshError, index: number) => void) | undefined;
}

/** Checks a call's options, hands its events to the sender, and gives the caller a promise or a stream for the answer. */
export class Posting {
  readonly #sender: Sender;
  readonly #world: World;

  constructor(sender: Sender, world: World) {
    this.#sender = sender;
    this.#world = world;
  }

  call<Result>(
    tracking: Tracking,
    event: AnyEvent,
    payload: unknown,
    options: CallOptions | undefined,
  ): Promise<Result> {
    let resolve!: Resolve;
    const promise = new Promise<Result>((given) => {
      resolve = given as Resolve;
    });
    try {
      const stopListening = this.#post(
        event,
        payload,
        this.#sender.calls(tracking, this.#timeoutOf(options)),
        resolve,
        options,
      );
      return stopListening ? promise.finally(stopListening) : promise;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  replies<Reply>(event: AnyEvent, payload: unknown, options: CallOptions | undefined): AsyncIterableIterator<Reply> {
    const completion = this.#sender.start(new Replies<Reply>(this.#timeoutOf(options)));
    try {
      const stopListening = this.#post(event, payload, completion, undefined, options);
      return stream(undefined, false, async function* (left) {
        left.addEventListener('abort', () => completion.end());
        try {
          yield* completion.take();
        } finally {
          stopListening?.();
        }
      });
    } catch (error) {
      completion.fail(undefined, error as SlotmeshError);
      return completion.take();
    }
  }

  all(event: AnyEvent, payloads: Source, options: SendAllOptions | undefined): Promise<number> {
    const bulk = {
      timeoutMs: this.#timeoutOf(options),
      signal: options?.signal,
      id: idOf(options),
      parent: this.#parentOf(options),
      onReject: options?.onReject,
    };
    return new Bulk(this.#sender, this.#world.clock, event, bulk).run(payloads);
  }

  /** If there is a signal, returns what stops listening to it. */
  #post<Context>(
    event: AnyEvent,
    payload: unknown,
    completion: Completion<Context>,
    context: Context,
    options: CallOptions | undefined,
  ): (() => void) | undefined {
    const signal = options?.signal;
    if (signal?.aborted) throw aborted('not-applied');
    const id = idOf(options);
    const pending = this.#sender.post(event, payload, completion, context, id && callKey(id), this.#parentOf(options));
    return signal && this.#abortOn(signal, pending);
  }

  #abortOn(signal: AbortSignal, pending: PendingEvent<Completion>): () => void {
    const abort = (): void => this.#sender.giveUp(pending, aborted());
    setMaxListeners(0, signal);
    signal.addEventListener('abort', abort);
    return () => signal.removeEventListener('abort', abort);
  }

  #parentOf(options: CallOptions | undefined): string | undefined {
    return traceparentOf(options?.traceparent) ?? this.#world.tracer?.current();
  }

  #timeoutOf(options: WaitOptions | undefined): number {
    return Math.min(timeoutOf(options), this.#sender.resendMaxMs);
  }
}

function idOf(options: CallOptions | undefined): string | undefined {
  const id: unknown = options?.id;
  if (id === undefined) return undefined;
  if (typeof id === 'string' && /^[^\0\p{Cs}]+$/u.test(id) && Buffer.byteLength(id) <= limits.nameBytes) return id;
  throw new SlotmeshError(
    'BAD_INPUT',
    `an idempotency key must be a text of 1 to ${limits.nameBytes} bytes, found ${shown(id)}`,
  );
}
