import type { Store, StoreBatch } from './disk.ts';

/** What handling one entry costs, in terms of the bytes that could be copied in that time. */
const entryBytes = 512;

export interface SliceWaits {
  /** Resolves once all that was appended so far is on disk. */
  logged(): Promise<void>;
  /** Gives way to other work, and rejects if the writing is to be abandoned. */
  pause(): Promise<void>;
}

/** Cuts a checkpoint or a spill into batches, between which the event loop runs. */
export class Slices {
  readonly #store: Store;
  readonly #sliceBytes: number;
  readonly #waits: SliceWaits;
  #batch: StoreBatch | undefined;
  #bytes = 0;

  constructor(store: Store, sliceEntries: number, waits: SliceWaits) {
    this.#store = store;
    this.#sliceBytes = sliceEntries * entryBytes;
    this.#waits = waits;
  }

  /** Time to call `commit`. */
  get isFull(): boolean {
    return this.#bytes >= this.#sliceBytes;
  }

  put(key: Buffer, value: Buffer): void {
    this.#batch ??= this.#store.batch();
    this.#batch.put(key, value);
    this.spend(value.length);
  }

  delete(key: Buffer): void {
    this.#batch ??= this.#store.batch();
    this.#batch.delete(key);
    this.spend(0);
  }

  /** Counts work on one entry of this size. */
  spend(bytes: number): void {
    this.#bytes += entryBytes + bytes;
  }

  async commit(): Promise<void> {
    const batch = this.#batch;
    this.#batch = undefined;
    this.#bytes = 0;
    // The store must never be ahead of the log, or a crash would leave half of a record.
    await this.#waits.logged();
    await batch?.commit();
    await this.#waits.pause();
  }
}
