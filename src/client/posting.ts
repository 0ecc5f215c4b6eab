import { setMaxListeners } from 'node:events';
import type { AnyEvent } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { type KnownOptions, refuseUnknown } from '../app/options.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { traceparentOf } from '../base/tracer.ts';
import type { World } from '../base/world.ts';
import type { PendingEvent } from '../delivery/pending-event.ts';
import { SlowStart } from '../delivery/slow-start.ts';
import { callKey, type Tracking } from '../wire/entry.ts';
import { Bulk, inputKindOf, type Source, windowEvents } from './bulk.ts';
import type { Resolve } from './calls.ts';
import type { Completion } from './completion.ts';
import { aborted, timeoutOf, type WaitOptions } from './deadline.ts';
import type { Feeds } from './feeds.ts';
import { Replies } from './replies.ts';
import { withItems } from './send-all-error.ts';
import type { Sender } from './sender.ts';
import { stream } from './stream.ts';

export interface CallOptions extends WaitOptions {
  /** An idempotency key. For 24 h, a call with the same event, key and id gets the same replies, or `ID_REUSED` if its payload differs. */
  readonly id?: string | undefined;
  /** The W3C `traceparent` of the flow's spans. By default the active span's, if this client has `tracing` on. */
  readonly traceparent?: string | undefined;
}

export interface SendAllOptions extends CallOptions {
  /** Names the feed. It then holds back the time of the windows that it reaches between calls too, until it is forgotten. */
  readonly feed?: string | undefined;
  /** Hears of each event that is invalid or whose first handler throws at once, while the others go on. */
  readonly onReject?: ((error: SlotmeshError, index: number) => void) | undefined;
}

// A misspelt `id` would let a retry take effect twice.
const callOptions: KnownOptions<CallOptions> = { id: true, timeoutMs: true, signal: true, traceparent: true };
const sendAllOptions: KnownOptions<SendAllOptions> = { ...callOptions, feed: true, onReject: true };

/** For a source, whose batches are single calls. */
export const tagOption = Symbol.for('slotmesh.feed');

export interface TaggedOptions extends CallOptions {
  readonly [tagOption]?: number;
}

const unsent = (error: SlotmeshError): unknown =>
  withItems(errorFrom(error, 'not-applied'), { read: 0, committed: 0, notApplied: [], unknown: [] });

/** Checks a call's options, hands its events to the sender, and gives the caller a promise or a stream for the answer. */
export class Posting {
  readonly #sender: Sender;
  readonly #world: World;

  readonly #feeds: Feeds;
  /** By kind of event. */
  readonly #windows = new Map<string, SlowStart>();

  constructor(sender: Sender, feeds: Feeds, world: World) {
    this.#feeds = feeds;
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

  async all(event: AnyEvent, payloads: Source, options: SendAllOptions | undefined): Promise<number> {
    if (options) refuseUnknown('sendAll', options, sendAllOptions, 'BAD_INPUT');
    const given = {
      timeoutMs: this.#timeoutOf(options),
      signal: options?.signal,
      id: idOf(options),
      parent: this.#parentOf(options),
      window: this.#windowOf(event?.name),
      onReject: options?.onReject,
    };
    const sender = this.#sender;
    const input = inputKindOf(payloads);
    const mark = (): (() => boolean) => {
      const { lastNumber } = sender;
      return () => sender.isAcknowledged(Math.max(lastNumber, sender.lastRedirected));
    };
    const progress = input === 'whole' ? {} : { mark, isWaiting: () => input === 'stream' && bulk.isIdle };
    const feed = this.#feeds.open(options?.feed, event?.name, progress);
    const isNamed = feed.name !== undefined;
    const bulk: Bulk = new Bulk(sender, this.#world.clock, event, { ...given, feed: feed.tag(isNamed) });
    let end: 'finished' | 'stopped' = 'stopped';
    try {
      if (isNamed) await this.#feeds.reportWithin(given).catch((error) => Promise.reject(unsent(error)));
      const count = await bulk.run(payloads);
      end = 'finished';
      return count;
    } finally {
      const closing = this.#feeds.close(feed, end);
      if (isNamed) await closing;
    }
  }

  /** If there is a signal, returns what stops listening to it. */
  #post<Context>(
    event: AnyEvent,
    payload: unknown,
    completion: Completion<Context>,
    context: Context,
    options: CallOptions | undefined,
  ): (() => void) | undefined {
    if (options) refuseUnknown('the call', options, callOptions, 'BAD_INPUT');
    const signal = options?.signal;
    if (signal?.aborted) throw aborted('not-applied');
    const id = idOf(options);
    const pending = this.#sender.post(
      event,
      payload,
      completion,
      context,
      id && callKey(id),
      this.#parentOf(options),
      (options as TaggedOptions | undefined)?.[tagOption],
    );
    return signal && this.#abortOn(signal, pending);
  }

  #abortOn(signal: AbortSignal, pending: PendingEvent<Completion>): () => void {
    const abort = (): void => this.#sender.giveUp(pending, aborted());
    setMaxListeners(0, signal);
    signal.addEventListener('abort', abort);
    return () => signal.removeEventListener('abort', abort);
  }

  #windowOf(event: string): SlowStart {
    const window = this.#windows.get(event) ?? new SlowStart(windowEvents);
    this.#windows.set(event, window);
    return window;
  }

  #parentOf(options: CallOptions | undefined): string | undefined {
    return traceparentOf(options?.traceparent) ?? this.#world.tracer?.current();
  }

  #timeoutOf(options: WaitOptions | undefined): number {
    return Math.min(timeoutOf(options), this.#sender.resendMaxMs);
  }
}

export function idOf(options: CallOptions | undefined): string | undefined {
  const id: unknown = options?.id;
  if (id === undefined) return undefined;
  if (typeof id === 'string' && /^[^\0\p{Cs}]+$/u.test(id) && Buffer.byteLength(id) <= limits.nameBytes) return id;
  throw new SlotmeshError(
    'BAD_INPUT',
    `an idempotency key must be a text of 1 to ${limits.nameBytes} bytes, found ${shown(id)}`,
  );
}
