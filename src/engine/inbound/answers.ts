import type { Link } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import type { Status } from '../../wire/answer.ts';
import type { Entry } from '../../wire/entry.ts';
import { type AnswersHead, writeAnswersHead } from '../../wire/events-frame.ts';
import type { Batch } from '../batch.ts';

/** A frame of answers is closed once it is this large. */
const frameBytesMax = 4 * 1024 * 1024;

/** Answers that leave together. */
export class AnswerFrames {
  readonly #closed: Buffer[] = [];
  readonly #refusals: [index: number, status: Status][] = [];
  #open: Writer;

  constructor(capacity: number) {
    this.#open = new Writer(capacity);
  }

  /** Returns the writer for the answer's bytes. */
  start(index: number, size: number): Writer {
    if (this.#open.length > frameBytesMax) {
      this.#closed.push(this.#open.view());
      this.#open = new Writer();
    }
    this.#open.uint(index);
    this.#open.uint(size);
    return this.#open;
  }

  refuse(index: number, status: Status): void {
    this.#refusals.push([index, status]);
  }

  send(link: Link, head: AnswersHead): void {
    // Last, because on a refusal the sender takes back all of that slot that has no answer yet.
    for (const [index, status] of this.#refusals) this.start(index, 1).u8(status);
    for (const answers of this.#closed) sendFrame(link, { ...head, partial: true, deferred: false }, answers);
    sendFrame(link, head, this.#open.view());
  }
}

function sendFrame(link: Link, head: AnswersHead, answers: Buffer): void {
  const writer = new Writer(16);
  writeAnswersHead(writer, head);
  link.send(writer.view(), answers);
}

/** What one batch answers to the events of one request batch. */
export class Answers {
  readonly prompt: AnswerFrames;
  /** For the slots with a slow backup. */
  late: AnswerFrames | undefined;

  readonly #batch: Batch;
  readonly #refused: Map<number, Status>;

  /** `refused` is the connection's record of the slots whose further events it must refuse. */
  constructor(batch: Batch, refused: Map<number, Status>, count: number) {
    this.#batch = batch;
    this.#refused = refused;
    this.prompt = new AnswerFrames(32 + 8 * count);
  }

  /** The answer is kept with the event's effects too, for its sender to get if it sends the event again. */
  add(
    event: Entry,
    index: number,
    status: Status,
    source?: Buffer,
    start = 0,
    end: number = source?.length ?? 0,
  ): void {
    const answers = this.#framesOf(event.slot).start(index, 1 + end - start);
    const recordStart = answers.length;
    answers.u8(status);
    if (source) answers.raw(source, start, end);
    this.#batch.note('receipt', event.slot, event.sender, event.number, answers.buffer, recordStart, answers.length);
  }

  repeat(event: Entry, index: number, answer: Buffer): void {
    this.#framesOf(event.slot).start(index, answer.length).raw(answer);
  }

  refuse(event: Entry, index: number, status: Status): void {
    this.#refused.set(event.slot, status);
    this.#framesOf(event.slot).refuse(index, status);
  }

  #framesOf(slot: number): AnswerFrames {
    if (!this.#batch.lag?.slots.has(slot)) return this.prompt;
    this.late ??= new AnswerFrames(64);
    return this.late;
  }
}
