import { Reader } from '../base/reader.ts';
import { type Cancel, type Clock, every } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import { Status } from '../wire/answer.ts';
import type { Connection } from '../wire/connection.ts';
import { isClient, ownEvents, Tracking, writeHead } from '../wire/entry.ts';
import { readAnswersHead } from '../wire/events-frame.ts';
import { Pacing } from './pacing.ts';
import { Mark, type PendingEvent } from './pending-event.ts';
import { SendQueue } from './send-queue.ts';
import { Unfinished } from './unfinished.ts';

/** A refusal usually ends within a few ms, when the new owner has the slot; later tries come ever more slowly. */
const retryFirstMs = 4;
const retryMaxMs = 100;
/** So a wait adds at most a fifth to the trouble that it outlasts. */
const retryGrowth = 1.2;
const tellLowWatermarkMs = 1000;
/** A node with a backlog is asked again so soon. Held back, its feeder would else send nothing, and hear nothing. */
const backlogPollMs = 100;

export interface ProducerOptions<Completion> {
  readonly clock: Clock;
  /** The id under which this producer's user numbers its events. */
  readonly sender: string;
  /** An open connection to the address, whose frames and closing the producer may listen to. */
  connect(address: string): Connection<unknown>;
  /** Called once for a pending event. What follows the status is in `source` from `start` to `end`. */
  onAnswer(pending: PendingEvent<Completion>, status: Status, source: Buffer, start: number, end: number): void;
  /** Called after each frame of answers. */
  onProgress(backlogged: readonly string[]): void;
}

/**
 * Takes events to their slots' owners, in order, and sends them again until they are answered. Clients and nodes
 * use it alike.
 *
 * Order rests on one rule: whenever a slot's events take a new path, they start over from the first unanswered one.
 * A receiver that refuses one event refuses the slot's later ones too, so it never sees a gap.
 */
export class Producer<Completion> {
  readonly unfinished = new Unfinished<Completion>();
  /** Pending events without an answer, inherited ones included, and their bytes. */
  count = 0;
  bytes = 0;

  readonly #options: ProducerOptions<Completion>;
  readonly #queues = new Map<string, SendQueue<Completion>>();
  /** Slots that wait for a path, with all of their pending events. */
  readonly #stalled = new Map<number, PendingEvent<Completion>[]>();
  readonly #polled = new Set<SendQueue<Completion>>();
  readonly #pacing: Pacing;
  readonly #stopTelling: Cancel;
  #addresses: readonly string[] = [];
  /** A short cut, for slots that are not stalled. */
  #queueBySlot: (SendQueue<Completion> | undefined)[] = [];
  #lastOrder = 0;
  #flushing = false;
  #holds = 0;
  #givenUp = 0;
  /** Unsent frames may hold pending events that were given up. */
  #mustRepack = false;
  #retryMs = retryFirstMs;
  #lastRetryMs = 0;
  #cancelRetry: Cancel | undefined;
  #closed = false;

  constructor(options: ProducerOptions<Completion>) {
    this.#options = options;
    this.#pacing = new Pacing(options.clock);
    let earlierLowWatermark = 0;
    this.#stopTelling = every(options.clock, tellLowWatermarkMs, () => {
      this.#tellLowWatermark(earlierLowWatermark);
      earlierLowWatermark = this.unfinished.lowWatermark;
      this.unfinished.trim();
    });
  }

  /** By slot: where it is served, or `''` while it is served nowhere. */
  route(addresses: readonly string[]): void {
    this.#addresses = addresses;
    this.#queueBySlot = addresses.map(() => undefined);
    const serving = new Set(addresses);
    for (const [address, queue] of this.#queues) {
      this.#stall(queue.takeBack((slot) => addresses[slot] !== address, !serving.has(address)));
    }
    this.#retryMs = retryFirstMs;
    this.#resume();
  }

  post(pending: PendingEvent<Completion>): void {
    this.keep(pending);
    this.send(pending);
  }

  /** The first half of `post`: the pending event counts as unfinished, and can be given up. */
  keep(pending: PendingEvent<Completion>): void {
    if (pending.sender === this.#options.sender) this.unfinished.add(pending);
    this.count++;
    this.bytes += pending.end - pending.start;
  }

  /** Spends the number of one that will never be sent. */
  skip(pending: PendingEvent<Completion>): void {
    this.keep(pending);
    this.#finish(pending);
  }

  /** The second half of `post`. */
  send(pending: PendingEvent<Completion>): void {
    pending.order = ++this.#lastOrder;
    const queue = this.#queueBySlot[pending.slot];
    if (queue) queue.add(pending);
    else if (this.#stalled.has(pending.slot)) this.#stall([pending]);
    else this.#dispatch(pending);
    this.#flushSoon();
  }

  /** Stops sending a pending event. Returns whether it may have been applied all the same. */
  giveUp(pending: PendingEvent<Completion>): boolean {
    this.#givenUp++;
    this.#mustRepack = true;
    if (!pending.mayHaveArrived) {
      this.#finish(pending);
      return false;
    }
    this.bytes += voidEntry.length - (pending.end - pending.start);
    [pending.source, pending.start, pending.end] = [voidEntry, 0, voidEntry.length];
    return true;
  }

  /** Drops given-up pending events that nothing older waits for: from then on the low watermark keeps them from being applied. */
  sweep(): void {
    const { unfinished } = this;
    while (unfinished.find(unfinished.lowWatermark)?.source === voidEntry)
      this.#finish(unfinished.find(unfinished.lowWatermark)!);
    if (this.#givenUp === 0) return;
    this.#givenUp = 0;
    for (const [slot, pendingEvents] of this.#stalled) this.#stalled.set(slot, pendingEvents.filter(isUnfinished));
  }

  /** Sends nothing until the returned function is called. */
  hold(): Cancel {
    this.#holds++;
    return () => {
      this.#holds--;
      this.#flushSoon();
    };
  }

  close(): void {
    if (this.#closed) return;
    this.#tellLowWatermark(this.unfinished.lowWatermark);
    this.#closed = true;
    this.#stopTelling();
    this.#cancelRetry?.();
  }

  #dispatch(pending: PendingEvent<Completion>): void {
    const address = this.#addresses[pending.slot];
    if (!address) {
      this.#stall([pending]);
      return;
    }
    const queue = this.#queueTo(address);
    this.#queueBySlot[pending.slot] = queue;
    queue.add(pending);
    this.#flushSoon();
  }

  #queueTo(address: string): SendQueue<Completion> {
    const known = this.#queues.get(address);
    if (known) return known;
    const queue = new SendQueue<Completion>(this.#options.connect(address), this.#options.clock);
    this.#queues.set(address, queue);
    queue.connection.onFrame = (frame) => this.#pacing.add(queue.connection, () => this.#answered(queue, frame));
    queue.connection.onClose(() => {
      this.#pacing.takeAll();
      this.#queues.delete(address);
      this.#queueBySlot.fill(undefined);
      this.#stall(queue.takeBack(() => true, true));
      this.#retryLater();
    });
    return queue;
  }

  #flushSoon(): void {
    if (this.#flushing) return;
    this.#flushing = true;
    this.#options.clock.soon(this.#flush);
  }

  readonly #flush = (): void => {
    this.#flushing = false;
    this.#pacing.endTurn();
    if (this.#holds > 0 || this.#closed) return;
    if (this.#mustRepack) for (const queue of this.#queues.values()) queue.repack();
    this.#mustRepack = false;
    for (const queue of this.#queues.values()) queue.flush(this.#options.sender, this.unfinished.lowWatermark);
  };

  #tellLowWatermark(reached: number): void {
    for (const queue of this.#queues.values()) {
      if (queue.toldLowWatermark < reached) queue.tellLowWatermark(this.#options.sender, this.unfinished.lowWatermark);
    }
  }

  #pollLater(queue: SendQueue<Completion>): void {
    if (this.#polled.has(queue)) return;
    this.#polled.add(queue);
    this.#options.clock.after(backlogPollMs, () => {
      this.#polled.delete(queue);
      if (!this.#closed) queue.tellLowWatermark(this.#options.sender, this.unfinished.lowWatermark);
    });
  }

  /** Returns how many events the frame is about. */
  #answered(queue: SendQueue<Completion>, frame: Buffer): number {
    const reader = new Reader(frame);
    const head = readAnswersHead(reader);
    const pendingEvents = queue.pendingEventsOf(head.frame);
    let refused: Set<number> | undefined;
    while (!reader.done) {
      const index = reader.uint();
      const start = reader.skip(reader.uint());
      const pending = pendingEvents[index];
      if (!pending) continue;
      const status = frame[start] as Status;
      if (status >= Status.refused) {
        refused ??= new Set();
        refused.add(pending.slot);
        pending.mark(Mark.metBacklog, status === Status.busy);
        continue;
      }
      pendingEvents[index] = undefined;
      if (pending.is(Mark.finished)) continue;
      this.#finish(pending);
      if (pending.source !== voidEntry) this.#options.onAnswer(pending, status, frame, start + 1, reader.at);
    }
    if (refused) {
      this.#stall(queue.takeBack((slot) => refused.has(slot), false, head.frame));
      this.#retryLater();
    }
    if (!head.partial) queue.finish(head.frame);
    else if (head.deferred) queue.defer(head.frame);
    this.#flushSoon();
    if (head.backlogged.length > 0 && !isClient(this.#options.sender)) this.#pollLater(queue);
    this.#options.onProgress(head.backlogged);
    return pendingEvents.length;
  }

  #finish(pending: PendingEvent<Completion>): void {
    pending.mark(Mark.finished);
    if (pending.sender === this.#options.sender) this.unfinished.remove(pending);
    this.count--;
    this.bytes -= pending.end - pending.start;
  }

  #stall(pendingEvents: readonly PendingEvent<Completion>[]): void {
    for (const pending of pendingEvents) {
      this.#queueBySlot[pending.slot] = undefined;
      const waiting = this.#stalled.get(pending.slot);
      if (waiting) waiting.push(pending);
      else this.#stalled.set(pending.slot, [pending]);
    }
  }

  #retryLater(): void {
    if (this.#cancelRetry || this.#closed) return;
    const { clock } = this.#options;
    // The longer the trouble has lasted, the longer the wait. After a calm it starts short again.
    if (clock.now() - this.#lastRetryMs > 2 * retryMaxMs) this.#retryMs = retryFirstMs;
    this.#lastRetryMs = clock.now();
    this.#cancelRetry = clock.after(this.#retryMs, () => this.#resume());
    this.#retryMs = Math.min(this.#retryMs * retryGrowth, retryMaxMs);
  }

  #resume(): void {
    this.#cancelRetry?.();
    this.#cancelRetry = undefined;
    if (this.#closed) return;
    const pendingEvents: PendingEvent<Completion>[] = [];
    for (const [slot, waiting] of this.#stalled) {
      const address = this.#addresses[slot];
      if (!address) continue;
      this.#stalled.delete(slot);
      this.#queueTo(address).resumed.add(slot);
      for (const pending of waiting) if (!pending.is(Mark.finished)) pendingEvents.push(pending);
    }
    for (const pending of pendingEvents.sort((a, b) => a.order - b.order)) this.#dispatch(pending);
  }
}

const isUnfinished = (pending: PendingEvent): boolean => !pending.is(Mark.finished);

const voidEntry = ((): Buffer => {
  const writer = new Writer();
  const trace = {
    tracking: Tracking.none,
    depth: 0,
    origin: '',
    flow: 0,
    barrier: 0,
    idempotencyKey: undefined,
    idempotencyRow: undefined,
  };
  writeHead(writer, ownEvents.void, trace);
  writer.value(null, 'payload', 1);
  return writer.take();
})();
