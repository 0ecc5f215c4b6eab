/** Reads run side by side and a write runs alone. All start in the order of asking, so neither kind starves. */
export class ReadWriteLock {
  #lastWrite: Promise<unknown> = Promise.resolve();
  /** Those that were asked for since the last write was, and have not ended. */
  #reads = new Set<Promise<unknown>>();

  read<T>(work: () => Promise<T>): Promise<T> {
    const reads = this.#reads;
    const result = this.#lastWrite.then(work);
    const forget = (): void => void reads.delete(result);
    reads.add(result);
    result.then(forget, forget);
    return result;
  }

  write<T>(work: () => Promise<T>): Promise<T> {
    const result = Promise.allSettled([this.#lastWrite, ...this.#reads]).then(work);
    this.#lastWrite = result.catch(() => {});
    this.#reads = new Set();
    return result;
  }
}
