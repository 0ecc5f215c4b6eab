import type { Store, StoreBatch } from './disk.ts';

/** What handling one entry costs, in terms of the bytes that could be copied in that time. */
const entryBytes = 512;

/** Cuts a checkpoint into batches, between which the event loop runs. */
export class Slices {
  readonly #store: Store;
  readonly #sliceBytes: number;
  readonly #pause: () => Promise<void>;
  #batch: StoreBatch | undefined;
  #bytes = 0;

  /** `pause` gives way to other work, and rejects if the checkpoint is to be abandoned. */
  constructor(store: Store, sliceEntries: number, pause: () => Promise<void>) {
    this.#store = store;
    this.#sliceBytes = sliceEntries * entryBytes;
    this.#pause = pause;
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
    await batch?.commit();
    await this.#pause();
  }
}
