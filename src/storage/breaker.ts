import { Bug, type SlotmeshError } from '../base/errors.ts';
import { diskFailure } from './disk.ts';

/** Stops storage at the first failure, or when it is closed. */
export class Breaker {
  error: SlotmeshError | undefined;
  /** Nobody is told while storage opens: the failure is thrown instead. */
  onFailure: (error: SlotmeshError) => void = () => {};
  readonly #path: string;
  readonly #waiting = new Set<(error: SlotmeshError) => void>();

  constructor(path: string) {
    this.#path = path;
  }

  /** Returns the error to throw. */
  trip(thrown: unknown): SlotmeshError {
    if (thrown instanceof Bug) throw thrown;
    const error = diskFailure(this.#path, thrown);
    if (!this.error) {
      this.stop(error);
      this.onFailure(error);
    }
    return this.error?.code === 'CLOSED' ? this.error : error;
  }

  stop(error: SlotmeshError): void {
    this.error ??= error;
    for (const reject of this.#waiting) reject(error);
    this.#waiting.clear();
  }

  /** Waits for a callback, unless storage stops first. */
  until(start: (done: () => void) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.error) throw this.error;
      this.#waiting.add(reject);
      start(() => {
        this.#waiting.delete(reject);
        resolve();
      });
    });
  }
}
