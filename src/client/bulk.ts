import type { AnyEvent } from '../app/event.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { PendingEvent } from '../delivery/pending-event.ts';
import type { SlowStart } from '../delivery/slow-start.ts';
import { itemKey, Tracking } from '../wire/entry.ts';
import { Completion } from './completion.ts';
import { aborted } from './deadline.ts';
import { withItems } from './send-all-error.ts';
import type { Sender } from './sender.ts';

export interface BulkOptions {
  /** How long it may go without any event being acknowledged. */
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
  readonly id: string | undefined;
  readonly parent: string | undefined;
  /** The `feedTag` of its events. */
  readonly feed: number;
  readonly window: SlowStart;
  readonly onReject: ((error: SlotmeshError, index: number) => void) | undefined;
}

/** The source is not read while this much is unacknowledged, or as many events as its window has grown to. */
export const windowEvents = 32_768;
const windowBytes = 16 * 1024 * 1024;
/** After this many events the event loop gets a turn, so that the nodes have work while the source is being read. */
const runEvents = 8192;

/** These are about one event. Any other failure would meet the next event too. */
const eventCodes = ['INVALID_EVENT', 'INVALID_VALUE', 'TOO_LARGE', 'ID_REUSED', 'HANDLER_FAILED', 'ERASED'];

/** Among the payloads, this sends nothing and gives the next one its index. */
export class Seek {
  readonly index: number;

  constructor(index: number) {
    this.index = index;
  }
}

/**
 * What a feed's input says of its order.
 * - `whole`: it exists already, as a file or an array does, and may be in any order.
 * - `upload`: it may be live, but a pause in it is only the network's.
 * - `stream`: it may be live, and pauses when it has no more for now.
 */
export type InputKind = 'whole' | 'upload' | 'stream';

export function inputKindOf(source: Source): InputKind {
  return source instanceof Runs ? source.input : Symbol.asyncIterator in Object(source) ? 'stream' : 'whole';
}

/** Payloads that arrive many at a time, such as the lines of a chunk. It spares `sendAll` a promise for each. */
export class Runs<Payload> {
  readonly runs: AsyncIterable<Iterable<Payload>>;

  readonly input: InputKind;

  constructor(runs: AsyncIterable<Iterable<Payload>>, input: InputKind = 'stream') {
    this.runs = runs;
    this.input = input;
  }
}

export type Source = Iterable<unknown> | AsyncIterable<unknown> | Runs<unknown>;

/** One `sendAll`. An event's context is its index in the source. */
export class Bulk extends Completion<number> {
  readonly #options: BulkOptions;
  readonly #sender: Sender;
  readonly #clock: Clock;
  readonly #event: AnyEvent;
  #index = 0;
  #count = 0;
  #committed = 0;
  /** The failed items of which `onReject` has not heard. The first stops the call, so they are a window's at most. */
  readonly #notApplied: number[] = [];
  readonly #unknown: number[] = [];
  #pending = 0;
  #pendingBefore = 0;
  #stoppedBy: { readonly error: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(sender: Sender, clock: Clock, event: AnyEvent, options: BulkOptions) {
    super(Tracking.none, options.timeoutMs, options.onReject !== undefined);
    this.#sender = sender;
    this.#clock = clock;
    this.#event = event;
    this.#options = options;
  }

  /** Resolves with the number of events read from the source. Whatever happens, it waits for those in flight. */
  async run(payloads: Source): Promise<number> {
    const { signal } = this.#options;
    let abort = (): void => {};
    // An abort does not wait for a source that has nothing to give.
    const aborting = new Promise<void>((resolve) => {
      abort = () => {
        this.#stoppedBy ??= { error: aborted() };
        this.#giveUp(() => true, aborted());
        this.#wake?.();
        resolve();
      };
    });
    signal?.addEventListener('abort', abort);
    this.#sender.progress.add(this.#progressed);
    if (signal?.aborted) abort();
    else await Promise.race([this.#read(payloads), aborting]);
    while (this.#pending > 0) await this.#progress();
    signal?.removeEventListener('abort', abort);
    this.#sender.progress.delete(this.#progressed);
    if (!this.#stoppedBy) return this.#count;
    const rising = (indexes: number[]): number[] => indexes.sort((a, b) => a - b);
    throw withItems(this.#stoppedBy.error, {
      read: this.#count,
      committed: this.#committed,
      notApplied: rising(this.#notApplied),
      unknown: rising(this.#unknown),
    });
  }

  /** Whether all that it has read is acknowledged. */
  get isIdle(): boolean {
    return this.#pending === 0;
  }

  reply(): void {}

  end(): void {
    this.#pending--;
    this.#committed++;
    this.#options.window.acknowledge();
  }

  fail(index: number, error: SlotmeshError): void {
    this.#pending--;
    const { onReject } = this.#options;
    try {
      if (!eventCodes.includes(error.code)) throw error;
      if (!onReject) throw new SlotmeshError(error.code, `item ${index}: ${error.message}`, error.outcome);
      onReject(error, index);
    } catch (thrown) {
      (error.outcome === 'not-applied' ? this.#notApplied : this.#unknown).push(index);
      if (this.#stoppedBy) return;
      this.#stoppedBy = { error: thrown };
      this.#giveUp((pending) => (pending.context as number) > index && !pending.mayHaveArrived, aborted());
    }
  }

  #giveUp(isChosen: (pending: PendingEvent) => boolean, reason: SlotmeshError): void {
    for (const pending of this.#sender.open()) {
      if (pending.completion === this && isChosen(pending)) this.#sender.giveUp(pending, reason);
    }
  }

  async #read(payloads: Source): Promise<void> {
    try {
      if (payloads instanceof Runs) {
        for await (const run of payloads.runs) if (!(await this.#postAll(run))) break;
      } else if (Symbol.asyncIterator in Object(payloads)) {
        for await (const payload of payloads) if (this.#post(payload) && !(await this.#pause())) break;
      } else await this.#postAll(payloads as Iterable<unknown>);
    } catch (error) {
      this.#stoppedBy ??= { error };
    }
  }

  /** Returns whether to go on. */
  async #postAll(payloads: Iterable<unknown>): Promise<boolean> {
    for (const payload of payloads) if (this.#post(payload) && !(await this.#pause())) return false;
    return true;
  }

  /** Returns whether to pause before the next. */
  #post(payload: unknown): boolean {
    if (this.#stoppedBy) return true;
    const { id, parent, feed } = this.#options;
    if (payload instanceof Seek) {
      this.#index = payload.index;
      return false;
    }
    const index = this.#index++;
    this.#count++;
    if (this.#pending++ === 0) {
      this.deadlineMs = Number.POSITIVE_INFINITY;
      this.#sender.start(this);
    }
    this.#pendingBefore++;
    try {
      const idempotencyKey = id === undefined ? undefined : itemKey(id, index);
      this.#sender.post(this.#event, payload, this, index, idempotencyKey, parent, feed);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) {
        this.#pending--;
        this.#notApplied.push(index);
        throw error;
      }
      this.fail(index, error);
    }
    return this.#count % runEvents === 0 || this.#isFull() || this.#stoppedBy !== undefined;
  }

  /** Returns whether to go on. */
  async #pause(): Promise<boolean> {
    await new Promise<void>((resolve) => this.#clock.soon(resolve));
    while (this.#isFull() && !this.#stoppedBy) await this.#progress();
    return !this.#stoppedBy;
  }

  #isFull(): boolean {
    const { window } = this.#options;
    return this.#pending >= window.events || (this.#pending > 0 && this.#sender.producer.bytes >= windowBytes);
  }

  #progress(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  readonly #progressed = (): void => {
    if (this.#pending < this.#pendingBefore) this.start(this.#clock);
    this.#pendingBefore = this.#pending;
    this.#wake?.();
  };
}
