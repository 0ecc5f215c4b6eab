import { schemaTimeoutMs } from '../app/schema.ts';
import { type Failure, SlotmeshError } from '../base/errors.ts';
import { Writer } from '../base/writer.ts';
import { Mark, type PendingEvent } from '../delivery/pending-event.ts';
import { type KeySlot, keySlotsMax } from '../wire/calls.ts';
import { hangMinMs, Suspicion } from '../wire/events-frame.ts';
import type { Completion } from './completion.ts';
import type { Peers } from './peers.ts';

type Held = PendingEvent<Completion>;

/** Enough to keep a few nodes at work. Events that come meanwhile share the next question. */
const questionsMax = 4;
const questionBytesMax = 512 * 1024;
/** Outlasts any schema. After that the slot that was asked is taken to be away, and another is asked. */
const questionMs = 1.5 * schemaTimeoutMs;
/** Released events leave the queue's array this many at a time. */
const compactAt = 4096;

export interface HeldEventsHost {
  send(pending: Held): void;
  refuse(pending: Held, failure: Failure): void;
  onProgress(): void;
}

/**
 * The events whose slots a node has yet to name, and all that were posted after them, since any of those may be for the
 * same key. They leave in the order in which they came. One that is given up meanwhile is passed over.
 */
export class HeldEvents {
  readonly #peers: Peers;
  readonly #host: HeldEventsHost;
  #queue: Held[] = [];
  /** Indexes in the queue: of the next to leave, and of the first that no question has covered. */
  #head = 0;
  #asked = 0;
  /** Told in their turn, so that a `sendAll` can stop before its later items leave. */
  readonly #refusals = new Map<Held, Failure>();
  #questions = 0;
  #lastSlot = 0;
  #isDue = false;

  constructor(peers: Peers, host: HeldEventsHost) {
    this.#peers = peers;
    this.#host = host;
  }

  get isEmpty(): boolean {
    return this.#head === this.#queue.length;
  }

  /** A negative slot is one that is not known. */
  add(pending: Held): void {
    this.#queue.push(pending);
    this.wake();
  }

  /** Something may have changed. */
  wake(): void {
    if (this.#isDue || this.isEmpty) return;
    this.#isDue = true;
    this.#peers.world.clock.soon(() => {
      this.#isDue = false;
      this.#advance();
    });
  }

  #advance(): void {
    this.#release();
    while (this.#questions < questionsMax && this.#asked < this.#queue.length) {
      const pendingEvents = this.#takeUnasked();
      if (pendingEvents.length > 0) void this.#resolve(pendingEvents);
    }
    this.#host.onProgress();
  }

  #release(): void {
    while (!this.isEmpty) {
      const pending = this.#queue[this.#head]!;
      const refusal = pending.slot < 0 ? this.#refusals.get(pending) : undefined;
      if (isUnplaced(pending) && !refusal) break;
      this.#head++;
      if (refusal) {
        this.#refusals.delete(pending);
        this.#host.refuse(pending, refusal);
      } else if (!pending.is(Mark.finished)) this.#host.send(pending);
    }
    this.#asked = Math.max(this.#asked, this.#head);
    if (!this.isEmpty && this.#head < Math.max(compactAt, this.#queue.length / 2)) return;
    this.#queue = this.#queue.slice(this.#head);
    this.#asked -= this.#head;
    this.#head = 0;
  }

  #takeUnasked(): Held[] {
    const pendingEvents: Held[] = [];
    let bytes = 0;
    while (this.#asked < this.#queue.length && pendingEvents.length < keySlotsMax && bytes < questionBytesMax) {
      const pending = this.#queue[this.#asked++]!;
      if (!isUnplaced(pending)) continue;
      pendingEvents.push(pending);
      bytes += pending.end - pending.start;
    }
    return pendingEvents;
  }

  async #resolve(pendingEvents: readonly Held[]): Promise<void> {
    this.#questions++;
    let answers: readonly KeySlot[] | undefined;
    while (!answers && pendingEvents.some(isUnplaced)) {
      try {
        answers = await this.#ask(pendingEvents);
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        if (error.code !== 'TIMEOUT') answers = pendingEvents.map(() => error);
      }
    }
    this.#questions--;
    for (let index = 0; answers && index < pendingEvents.length; index++) {
      const [pending, answer] = [pendingEvents[index]!, answers[index]!];
      if (typeof answer === 'number') pending.slot = answer;
      else if (isUnplaced(pending)) this.#refusals.set(pending, answer);
    }
    this.#advance();
  }

  /** The question follows one slot, as an event does, so a schema that kills its node meets that slot's copies only. */
  #ask(pendingEvents: readonly Held[]): Promise<readonly KeySlot[]> {
    const { id: client, world } = this.#peers;
    const writer = new Writer(pendingEvents.reduce((bytes, { start, end }) => bytes + end - start + 8, 0));
    for (const { number, source, start, end } of pendingEvents) {
      writer.uint(number);
      writer.raw(source, start, end);
    }
    const question = {
      slot: this.#nextLiveSlot(),
      client,
      entries: writer.view(),
      suspicion: Suspicion.none as Suspicion,
    };
    const startMs = world.clock.now();
    return this.#peers.askOwner('keySlots', question, { timeoutMs: questionMs }, () => {
      question.suspicion = world.clock.now() - startMs < hangMinMs ? Suspicion.crash : Suspicion.crashOrHang;
    });
  }

  #nextLiveSlot(): number {
    const { addressBySlot } = this.#peers;
    for (let left = addressBySlot.length; left > 0; left--) {
      this.#lastSlot = (this.#lastSlot + 1) % addressBySlot.length;
      if (addressBySlot[this.#lastSlot]) break;
    }
    return this.#lastSlot;
  }
}

const isUnplaced = (pending: Held): boolean => pending.slot < 0 && !pending.is(Mark.finished);
