// Files and HTTP bodies into a cluster. A record's idempotency key is its place, so mending one line moves no other.
import type { AnyEvent } from '../app/event.ts';
import type { Failure } from '../base/errors.ts';
import { type InputKind, Runs, Seek } from './bulk.ts';
import type { Client } from './client.ts';
import type { SendAllOptions } from './posting.ts';

/** A payload or the reason why there is none, with the line on which the record starts. Lines count from 1. */
export type LineRecord = { line: number; payload: unknown } | { line: number; problem: string };

export interface RecordsOptions extends Omit<SendAllOptions, 'onReject'> {
  readonly input: InputKind;
  /** `source` is an index into the sources. */
  onReject(failure: Failure, line: number, source: number): void;
}

/** Each source has a range of indexes to itself, so that its length does not matter to the next. */
const linesPerSource = 1e10;

/** Sends every good record, and tells of each bad one. Resolves once all are committed. */
export async function sendRecords(
  client: Client,
  event: AnyEvent,
  sources: readonly AsyncIterable<readonly LineRecord[]>[],
  { onReject, input, ...options }: RecordsOptions,
): Promise<void> {
  let next = 0;
  function* itemsOf(records: readonly LineRecord[], source: number): Generator<unknown> {
    for (const record of records) {
      if ('problem' in record) onReject({ code: 'BAD_INPUT', message: record.problem }, record.line, source);
      else {
        const index = source * linesPerSource + record.line - 1;
        if (index !== next) yield new Seek(index);
        next = index + 1;
        yield record.payload;
      }
    }
  }
  async function* runs(): AsyncGenerator<Iterable<unknown>> {
    for (const [source, chunks] of sources.entries())
      for await (const records of chunks) yield itemsOf(records, source);
  }
  await client.sendAll(event, new Runs(runs(), input), {
    ...options,
    onReject: (error, index) => onReject(error, (index % linesPerSource) + 1, Math.floor(index / linesPerSource)),
  });
}
