// A timer that every event puts off would cost a second row per event. So one timer of a key lodges in the state's
// row, which those events write anyway. Its own row keeps the earlier time, and catches up when that time comes.
import { Reader } from '../base/reader.ts';
import { Writer } from '../base/writer.ts';

export interface Lodger {
  readonly name: string;
  readonly firesMs: number;
  /** Whether it has been put off since its own row was written. */
  readonly isAhead: boolean;
  /** Its event's name and payload. */
  readonly event: Buffer;
}

/** A larger one would weigh on every event of the key. */
export const lodgerBytesMax = 256;

/** In the number with which a state's row starts. The lodger comes right after that number. */
export const lodgerFlag = 4;

export function writeLodger(writer: Writer, { name, firesMs, isAhead, event }: Lodger): void {
  writer.text(name);
  writer.f64(firesMs);
  writer.u8(isAhead ? 1 : 0);
  writer.bytes(event);
}

export function readLodger(reader: Reader): Lodger {
  return { name: reader.text(), firesMs: reader.f64(), isAhead: reader.u8() === 1, event: reader.bytes() };
}

/** If the state's row holds the timer of this name: that timer, and the row without it. */
export function evictLodger(row: Buffer, name: string): [lodger: Lodger, row: Buffer] | undefined {
  const reader = new Reader(row);
  const head = reader.uint();
  const lodger = head & lodgerFlag ? readLodger(reader) : undefined;
  if (lodger?.name !== name) return undefined;
  const writer = new Writer(row.length);
  writer.uint(head - lodgerFlag);
  writer.raw(row, reader.at, reader.end);
  return [lodger, writer.view()];
}
