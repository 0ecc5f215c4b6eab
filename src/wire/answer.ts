import type { ErrorCode, Failure } from '../base/errors.ts';
import type { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';
import { erasedFailure, keyTagOf } from './erasure.ts';

/** The first byte of the answer to an event. */
export const Status = {
  /** Committed, and there is nothing to tell. */
  done: 0,
  /** Committed. The flow's one reply follows, and the flow has ended. */
  reply: 1,
  /** Committed. The first hop's `Report` follows. */
  report: 2,
  /** Committed, but not yet run. Reports will come by themselves. */
  waiting: 3,
  /** Not a valid event. A `Failure` follows. */
  rejected: 4,
  /** Like `waiting`, for an untracked event with an idempotency key. Its key's slot will send a verdict. */
  passedOn: 5,
  /** Not run: a client's event whose key is in another slot. That slot's number follows, as a value. */
  misdirected: 6,
  /** Not taken: the slot is not served here now. Nor is any later event for it, until the sender starts over. */
  refused: 7,
  /** Like `refused`, because of a backlog. */
  busy: 8,
} as const;
export type Status = (typeof Status)[keyof typeof Status];

/** What one hop of a flow did, for the client that started it. */
export interface Report {
  /** The hop's event id. */
  readonly id: string;
  /** Whether it is the event that the client sent. */
  readonly first: boolean;
  /** False if the event failed, or was only sent again: to its key's slot, or as a dead letter's retry. */
  readonly applied: boolean;
  /** Encoded. */
  readonly replies: readonly Buffer[];
  /** The ids of the hops that it caused and that will report in their turn. */
  readonly next: readonly string[];
  readonly failure?: Failure | undefined;
  /** It only says whether an event that was passed on has been taken under its idempotency key. */
  readonly isVerdict?: boolean;
  /** Its failure is that of a run, which is no dead letter and so is nothing for `settled` to tell. */
  readonly isOfRun?: boolean;
  /** Whose replies or failure it holds, so that they can be erased with that key. */
  readonly source?: ReportSource | undefined;
}

export interface ReportSource {
  readonly event: string;
  readonly keyTag: number;
}

export function sourceOf({ name }: { readonly name: string }, key: string | undefined): ReportSource | undefined {
  return key === undefined ? undefined : { event: name, keyTag: keyTagOf(key) };
}

/** Ends a flow at its client, whatever that has heard of it so far. */
export function erasedReport(id: string): Report {
  return { id, first: true, applied: false, replies: [], next: [], failure: erasedFailure };
}

const Flag = { first: 1, applied: 2, failure: 4, verdict: 8, run: 16, source: 32 } as const;

export function writeReport(writer: Writer, report: Report): void {
  const { id, first, applied, replies, next, failure, isVerdict, isOfRun, source } = report;
  const rare =
    (failure ? Flag.failure : 0) |
    (isVerdict ? Flag.verdict : 0) |
    (isOfRun ? Flag.run : 0) |
    (source ? Flag.source : 0);
  writer.u8((first ? Flag.first : 0) | (applied ? Flag.applied : 0) | rare);
  writer.text(id);
  writer.uint(replies.length);
  for (const reply of replies) writer.bytes(reply);
  writer.uint(next.length);
  for (const hop of next) writer.text(hop);
  if (failure) {
    writer.text(failure.code);
    writer.text(failure.message);
  }
  if (!source) return;
  writer.text(source.event);
  writer.f64(source.keyTag);
}

export function encodeReport(report: Report): Buffer {
  const writer = new Writer(96);
  writeReport(writer, report);
  return writer.view();
}

/** Its replies are views of the reader's bytes. */
export function readReport(reader: Reader): Report {
  const flags = reader.u8();
  const id = reader.text();
  const replies: Buffer[] = [];
  for (let left = reader.uint(); left > 0; left--) replies.push(reader.bytes());
  const next: string[] = [];
  for (let left = reader.uint(); left > 0; left--) next.push(reader.text());
  const failure = flags & Flag.failure ? { code: reader.text() as ErrorCode, message: reader.text() } : undefined;
  const source = flags & Flag.source ? { event: reader.text(), keyTag: reader.f64() } : undefined;
  const [first, applied] = [(flags & Flag.first) !== 0, (flags & Flag.applied) !== 0];
  const [isVerdict, isOfRun] = [(flags & Flag.verdict) !== 0, (flags & Flag.run) !== 0];
  return { id, first, applied, replies, next, failure, isVerdict, isOfRun, source };
}
