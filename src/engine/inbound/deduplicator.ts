import type { Storage } from '../../storage/contract.ts';
import { Status } from '../../wire/answer.ts';

/** Past this many senders the marks are dropped, and read from storage again as they are needed. */
const marksMax = 10_000;

/** For an event below its sender's low watermark: the sender has its answer already, or no longer wants one. */
const longDone = Buffer.of(Status.done);

/** Gives the answer that an event has had, if it has been taken before. */
export type Repeats = (number: number) => Buffer | undefined;

/** Tells new events from those that were sent again. Costs nothing per event while a sender's numbers only rise. */
export class Deduplicator {
  readonly #storage: Storage;
  readonly #serves: (slot: number) => boolean;
  /** By sender: no dedup record in a slot that is served here has a higher number. */
  readonly #marks = new Map<string, number>();
  readonly #inBatch = new Set<string>();

  constructor(storage: Storage, serves: (slot: number) => boolean) {
    this.#storage = storage;
    this.#serves = serves;
  }

  startBatch(): void {
    this.#inBatch.clear();
    if (this.#marks.size > marksMax) this.#marks.clear();
  }

  /** Slots have arrived, and brought their dedup records. */
  forgetMarks(): void {
    this.#marks.clear();
  }

  /** False if the numbers might repeat ones in the open batch, whose dedup records cannot be looked up yet. */
  canCheck(sender: string, first: number): boolean {
    return !this.#inBatch.has(sender) || first > this.#markOf(sender);
  }

  /** Nothing if the numbers from `first` to `last` are surely new. */
  check(sender: string, first: number, last: number): Repeats | undefined {
    const lowWatermark = this.#storage.lowWatermark(sender);
    if (first > this.#markOf(sender) && first >= lowWatermark) return undefined;
    const dedupRecords = this.#storage.dedupRecords(sender, first, last, this.#serves);
    return (number) => (number < lowWatermark ? longDone : dedupRecords.get(number));
  }

  /** Call it before the next `check`, with the last number that has had its answer. */
  noteTaken(sender: string, last: number): void {
    this.#marks.set(sender, Math.max(this.#markOf(sender), last));
    this.#inBatch.add(sender);
  }

  #markOf(sender: string): number {
    return this.#marks.get(sender) ?? this.#storage.highestDedupRecord(sender);
  }
}
