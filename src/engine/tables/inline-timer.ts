// A timer that every event puts off would cost a second row per event. So one timer of a key is kept in the state's
// row, which those events write anyway. Its own row keeps the earlier time, and catches up when that time comes.
import { Reader } from '../../base/reader.ts';
import { Writer } from '../../base/writer.ts';

export interface InlineTimer {
  readonly name: string;
  readonly firesMs: number;
  /** Whether it has been put off since its own row was written. */
  readonly isAhead: boolean;
  /** Holds its event's name and payload, from `start` to `end`. */
  readonly source: Buffer;
  readonly start: number;
  readonly end: number;
}

/** A larger one would weigh on every event of the key. */
export const inlineBytesMax = 256;

/** In the number with which a state's row starts. The timer comes right after that number. */
export const inlineFlag = 4;

export function writeInlineTimer(writer: Writer, { name, firesMs, isAhead, source, start, end }: InlineTimer): void {
  writer.text(name);
  writer.f64(firesMs);
  writer.u8(isAhead ? 1 : 0);
  writer.bytes(source, start, end);
}

export function readInlineTimer(reader: Reader): InlineTimer {
  const name = reader.text();
  const firesMs = reader.f64();
  const isAhead = reader.u8() === 1;
  return { name, firesMs, isAhead, source: reader.buffer, start: reader.skip(reader.uint()), end: reader.at };
}

/** If the state's row holds the timer of this name: that timer, and the row without it. */
export function evictInlineTimer(row: Buffer, name: string): [timer: InlineTimer, row: Buffer] | undefined {
  const reader = new Reader(row);
  const head = reader.uint();
  const timer = head & inlineFlag ? readInlineTimer(reader) : undefined;
  if (timer?.name !== name) return undefined;
  const writer = new Writer(row.length);
  writer.uint(head - inlineFlag);
  writer.raw(row, reader.at, reader.end);
  return [timer, writer.view()];
}
