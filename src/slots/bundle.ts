import { SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Reader } from '../base/reader.ts';
import { traceparentOf } from '../base/tracer.ts';
import type { Link } from '../base/world.ts';
import { Writer } from '../base/writer.ts';
import { type Answers, Arrival } from '../container/arrival.ts';
import type { Journal } from '../replication/journal.ts';
import type { Status } from '../wire/answer.ts';
import { isClient, ownEvents } from '../wire/entry.ts';
import { type EventsHead, frameEventsMax, readEventsHead, writeAnswersHead } from '../wire/events-frame.ts';

/** A frame of answers is closed once it is this large. */
const answersBytesMax = 4 * 1024 * 1024;

/** One frame of events, and the answers to them. */
export class Bundle implements Answers {
  readonly head: EventsHead;
  arrivals: readonly Arrival[];
  readonly bytes: number;
  readonly isFromClient: boolean;
  /** While an async schema is at work on some of its events. */
  isValidating = false;
  receivedMs = 0;

  readonly #link: Link;
  readonly #journal: Journal;
  readonly #closedAnswers: Buffer[] = [];
  readonly #refusals: [index: number, status: Status][] = [];
  #answers: Writer;

  /** Throws `BAD_FRAME` for whatever a courier would not send. */
  constructor(frame: Buffer, link: Link, journal: Journal, slotCount: number) {
    const reader = new Reader(frame);
    this.head = readEventsHead(reader);
    this.bytes = frame.length;
    this.#link = link;
    this.#journal = journal;
    const { sender, suspicion } = this.head;
    this.isFromClient = isClient(sender);
    check(this.isFromClient || link.role === 'secret', 'only a node may send as one');
    const arrivals: Arrival[] = [];
    let previous: Arrival | undefined;
    while (!reader.done) {
      const slot = reader.u16();
      const step = reader.uint();
      const arrival = new Arrival(reader, slot, sender, (previous?.number ?? 0) + step, previous);
      check(slot < slotCount && step > 0 && arrivals.length < frameEventsMax, 'an event is out of range');
      if (this.isFromClient) checkClientEvent(arrival);
      arrival.answers = this;
      arrival.index = arrivals.length;
      arrival.suspicion = suspicion;
      arrivals.push(arrival);
      previous = arrival;
    }
    check(Number.isSafeInteger(previous?.number ?? 0), "an event's number is too large");
    this.arrivals = arrivals;
    this.#answers = new Writer(32 + 8 * arrivals.length);
  }

  /** The answer is kept as a receipt too, with the event's effects, for the event's sender to get if it sends again. */
  add(arrival: Arrival, status: Status, source?: Buffer, start = 0, end: number = source?.length ?? 0): void {
    const answers = this.#nextAnswer(arrival.index, 1 + end - start);
    const receiptStart = answers.length;
    answers.u8(status);
    if (source) answers.raw(source, start, end);
    const { slot, sender, number } = arrival;
    this.#journal.note('receipt', slot, sender, number, answers.buffer, receiptStart, answers.length);
  }

  repeat(arrival: Arrival, receipt: Buffer): void {
    this.#nextAnswer(arrival.index, receipt.length).raw(receipt);
  }

  refuse(arrival: Arrival, status: Status): void {
    this.#refusals.push([arrival.index, status]);
  }

  /** Once they have run. Kept until the commit, they would be most of what the collector has to move. */
  forgetEvents(): void {
    this.arrivals = [];
  }

  send(backlogged: boolean): void {
    // Last, because on a refusal the sender takes back all that has no answer yet.
    for (const [index, status] of this.#refusals) {
      this.#answers.uint(index);
      this.#answers.uint(1);
      this.#answers.u8(status);
    }
    for (const answers of this.#closedAnswers) this.#sendPart(answers, backlogged, true);
    this.#sendPart(this.#answers.view(), backlogged, false);
  }

  #sendPart(answers: Buffer, backlogged: boolean, partial: boolean): void {
    const head = new Writer(16);
    writeAnswersHead(head, { frame: this.head.frame, backlogged, partial });
    this.#link.send(head.view(), answers);
  }

  #nextAnswer(index: number, size: number): Writer {
    if (this.#answers.length > answersBytesMax) {
      this.#closedAnswers.push(this.#answers.view());
      this.#answers = new Writer();
    }
    this.#answers.uint(index);
    this.#answers.uint(size);
    return this.#answers;
  }
}

function checkClientEvent({ depth, firstId, home, name, once, origin, parent, sender, start, end }: Arrival): void {
  check(depth === 0 && origin === sender && !home, 'a client sent a hop');
  check(firstId === undefined || /^(.*)\.\d{1,16}$/.exec(firstId)?.[1] === sender, "a client used another's id");
  check(
    !name.startsWith('$') || name === ownEvents.void || name === ownEvents.feed,
    'a client sent an event of the cluster',
  );
  check(end - start <= limits.eventBytes && (once?.length ?? 0) <= 2 * limits.nameBytes, 'an event is too large');
  check(parent === undefined || traceparentOf(parent) !== undefined, 'a traceparent is malformed');
}

function check(holds: boolean, fault: string): void {
  if (!holds) throw new SlotmeshError('BAD_FRAME', fault);
}
