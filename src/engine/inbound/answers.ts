import type { Link } from '../../base/world.ts';
import { Writer } from '../../base/writer.ts';
import { encodeReport, erasedReport, Status } from '../../wire/answer.ts';
import { type Entry, hopIdOf } from '../../wire/entry.ts';
import { keyTagBytes, keyTagOf } from '../../wire/erasure.ts';
import { type AnswersHead, writeAnswersHead } from '../../wire/events-frame.ts';
import type { Batch } from '../batch.ts';

/** A frame of answers is closed once it is this large. */
const frameBytesMax = 4 * 1024 * 1024;

/** In the status of a dedup record that ends in its key's tag. The tag is not a part of the answer. */
const taggedFlag = 0x80;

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
    key: string | undefined,
    source?: Buffer,
    start = 0,
    end: number = source?.length ?? 0,
  ): void {
    const answers = this.#framesOf(event.slot).start(index, 1 + end - start);
    const recordStart = answers.length;
    const isTagged = source !== undefined && key !== undefined;
    answers.u8(isTagged ? status | taggedFlag : status);
    if (source) answers.raw(source, start, end);
    if (isTagged) answers.f64(keyTagOf(key));
    this.#batch.note('receipt', event.slot, event.sender, event.number, answers.buffer, recordStart, answers.length);
    if (!isTagged) return;
    answers.buffer[recordStart] = status;
    answers.length -= keyTagBytes;
  }

  repeat(event: Entry, index: number, record: Buffer): void {
    const [status, rest] = answerIn(record, event);
    const answers = this.#framesOf(event.slot).start(index, 1 + rest.length);
    answers.u8(status);
    answers.raw(rest);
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

/** An empty dedup record is one whose key has been erased. */
function answerIn(record: Buffer, event: Entry): [status: number, rest: Buffer] {
  if (record.length === 0) return [Status.report, encodeReport(erasedReport(hopIdOf(event)))];
  return [record[0]! & ~taggedFlag, record.subarray(1, record[0]! & taggedFlag ? -keyTagBytes : undefined)];
}
