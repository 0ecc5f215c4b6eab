import { shown } from '../app/name.ts';
import { type Outcome, SlotmeshError } from '../base/errors.ts';

export interface KeyFailureOptions {
  /** Hears of each key that fails, while the others go on. Without it the call fails once they are done. */
  readonly onFailure?: ((error: SlotmeshError, key: string) => void) | undefined;
}

const keysNamedMax = 10;

/** Keeps one bad key from costing a call on many keys all the others, and from passing unnoticed. */
export class KeyFailures {
  readonly #onFailure: KeyFailureOptions['onFailure'];
  readonly #otherKeys: string[] = [];
  #first: SlotmeshError | undefined;
  #others = 0;

  constructor(options: KeyFailureOptions | undefined) {
    this.#onFailure = options?.onFailure;
  }

  /** The error's message names the key. */
  add(error: SlotmeshError, key: string): void {
    if (this.#onFailure) this.#onFailure(error, key);
    else if (!this.#first) this.#first = error;
    else if (this.#others++ < keysNamedMax) this.#otherKeys.push(shown(key));
  }

  /** Throws unless there was none, or the caller has heard of each. */
  end(aboutTheRest: string, outcome?: Outcome): void {
    if (!this.#first) return;
    const keys = this.#otherKeys.join(', ') + (this.#others > keysNamedMax ? ', …' : '');
    const more = this.#others > 0 ? ` (and ${this.#others} more: ${keys})` : '';
    throw new SlotmeshError(this.#first.code, `${this.#first.message}${more}; ${aboutTheRest}`, outcome);
  }
}
