import { SlotmeshError } from '../../base/errors.ts';
import { hashText } from '../../base/hash.ts';
import type { StateChange } from '../../base/state-change.ts';
import type { AskForNews } from '../../client/following.ts';
import type { StateNews } from '../../wire/calls.ts';
import type { FanOutLimits } from './limits.ts';
import type { Recipient } from './recipient.ts';

type Watcher = Recipient<StateChange>;

/**
 * Feeds one key's state to its watchers on this node, by one call at a time. It keeps no copy of the state: the owner
 * sends the whole of it for those who join, in the same answer as the change for the others.
 */
export class StateFeed {
  readonly #ask: AskForNews;
  readonly #waitMs: number;
  readonly #reachMs: number;
  /** Of the state that those in step have. */
  #stamp = '';
  readonly #inStep = new Set<Watcher>();
  /** They need the whole state. A watcher that is in neither set has missed a change, and is not ready yet. */
  readonly #joining = new Set<Watcher>();
  #call: { readonly waits: boolean; readonly ending: AbortController } | undefined;
  /** Its watchers, in any state. */
  count = 0;

  constructor(ask: AskForNews, key: string, { watchMs, reachMs }: FanOutLimits) {
    this.#ask = ask;
    this.#waitMs = watchMs + (hashText(key) % watchMs);
    this.#reachMs = reachMs;
  }

  /** Call `read` once all who come together have joined. */
  join(watcher: Watcher): void {
    if (watcher.isOpen && !this.#inStep.has(watcher)) this.#joining.add(watcher);
  }

  remove(watcher: Watcher): void {
    this.#inStep.delete(watcher);
    this.#joining.delete(watcher);
    if (this.#inStep.size > 0 || !this.#call?.waits) return;
    this.#abandon();
    // Otherwise the owner would go on waiting, and watchers who come and go could fill the link with such calls.
    if (this.#joining.size === 0)
      this.#ask({ stamp: this.#stamp, waitMs: 0, wantsWhole: false }, { timeoutMs: this.#reachMs }).catch(() => {});
  }

  read(): void {
    for (const watcher of this.#joining) if (!watcher.isReady) this.#joining.delete(watcher);
    if (this.#call?.waits && this.#joining.size > 0) this.#abandon();
    if (this.#call || this.#inStep.size + this.#joining.size === 0) return;
    // One who joins later may have seen events acknowledged that this answer lacks.
    const joining = [...this.#joining];
    const call = { waits: joining.length === 0, ending: new AbortController() };
    const waitMs = call.waits ? this.#waitMs : 0;
    const watch = { stamp: this.#inStep.size > 0 ? this.#stamp : '', waitMs, wantsWhole: !call.waits };
    const then = (take: () => void): void => {
      if (this.#call !== call) return;
      this.#call = undefined;
      take();
      this.read();
    };
    this.#call = call;
    this.#ask(watch, { signal: call.ending.signal, timeoutMs: waitMs + this.#reachMs }).then(
      (news) => then(() => this.#give(news, joining)),
      (error) => then(() => this.#fail(error, joining)),
    );
  }

  #give({ stamp, change, whole = change }: StateNews, joining: readonly Watcher[]): void {
    this.#stamp = stamp;
    if (change) {
      for (const watcher of this.#inStep) {
        if (watcher.isReady) watcher.give(change);
        else this.#inStep.delete(watcher);
      }
    }
    for (const watcher of joining) {
      if (!this.#joining.delete(watcher) || !watcher.isReady) continue;
      this.#inStep.add(watcher);
      watcher.give(whole!);
    }
  }

  #fail(error: unknown, joining: readonly Watcher[]): void {
    // A state that has outgrown an answer can still be followed by those who have it.
    const isOfWhole = joining.length > 0 && error instanceof SlotmeshError && error.code === 'TOO_LARGE';
    for (const watcher of isOfWhole ? joining : [...this.#inStep, ...joining]) watcher.fail(error);
  }

  #abandon(): void {
    this.#call?.ending.abort();
    this.#call = undefined;
  }
}
