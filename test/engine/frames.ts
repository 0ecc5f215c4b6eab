import { Reader } from '../../src/base/reader.ts';
import { Writer } from '../../src/base/writer.ts';
import { Status } from '../../src/wire/answer.ts';
import { Tracking, writeHead } from '../../src/wire/entry.ts';
import { type AnswersHead, readAnswersHead, writeAnswersHead } from '../../src/wire/events-frame.ts';

export type StatusName = keyof typeof Status;
export type Answer = [index: number, status: StatusName];

export const statusName = (status: number): StatusName =>
  (Object.keys(Status) as StatusName[]).find((name) => Status[name] === status)!;

/** Of a client's event, whose caller waits for no reply. */
export function entryOf(name: string, payload: unknown): Buffer {
  const writer = new Writer();
  const flow = { tracking: Tracking.none, depth: 0, origin: '', flow: 0, barrier: 0 };
  writeHead(writer, name, { ...flow, idempotencyKey: undefined, idempotencyRow: undefined });
  writer.value(payload, 'payload', 1024);
  return writer.take();
}

export function answersFrame(head: Partial<AnswersHead> & { frame: number }, answers: readonly Answer[]): Buffer {
  const writer = new Writer();
  writeAnswersHead(writer, { backlogged: [], partial: false, deferred: false, ...head });
  for (const [index, status] of answers) {
    writer.uint(index);
    writer.bytes(Buffer.of(Status[status]));
  }
  return writer.take();
}

export function readAnswers(frame: Buffer): AnswersHead & { answers: Answer[] } {
  const reader = new Reader(frame);
  const head = readAnswersHead(reader);
  const answers: Answer[] = [];
  while (!reader.done) answers.push([reader.uint(), statusName(reader.bytes()[0]!)]);
  return { ...head, answers };
}
