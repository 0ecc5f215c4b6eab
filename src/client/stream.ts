import { setMaxListeners } from 'node:events';
import { SlotmeshError } from '../base/errors.ts';
import { aborted } from './deadline.ts';

/**
 * An async iterator over a generator that gets a signal. Leaving the loop aborts that signal, so that a generator
 * which is waiting for news ends at once. A stream that is `endless` also ends quietly when its client closes.
 */
export function stream<Item>(
  signal: AbortSignal | undefined,
  endless: boolean,
  generate: (signal: AbortSignal) => AsyncGenerator<Item, void>,
): AsyncIterableIterator<Item> {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const done = { done: true, value: undefined } as const;
  const finish = (): typeof done => {
    signal?.removeEventListener('abort', abort);
    abort();
    return done;
  };
  setMaxListeners(0, controller.signal);
  signal?.addEventListener('abort', abort);
  if (signal?.aborted) abort();
  const generator = generate(controller.signal);
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    async next() {
      try {
        const result = await generator.next();
        if (signal?.aborted && !result.done) throw aborted();
        return result.done ? finish() : result;
      } catch (error) {
        const wasLeft = controller.signal.aborted && !signal?.aborted;
        finish();
        if (wasLeft || (endless && error instanceof SlotmeshError && error.code === 'CLOSED')) return done;
        throw error;
      }
    },
    async return() {
      finish();
      await generator.return();
      return done;
    },
  };
}

/** Gives the results of promises in the order in which they settle. More may be added meanwhile. */
export class Pool<Result> {
  /** Added, and not yet taken. */
  size = 0;
  readonly #settled: Promise<Result>[] = [];
  #wake: (() => void) | undefined;

  add(promise: Promise<Result>): void {
    const arrive = (): void => {
      this.#settled.push(promise);
      this.#wake?.();
    };
    this.size++;
    promise.then(arrive, arrive);
  }

  async take(): Promise<Result> {
    while (this.#settled.length === 0) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    this.size--;
    return this.#settled.shift()!;
  }
}

/** Reads the pages of many slots, `atOnce` of them side by side, and each slot's in order. */
export async function* slotPages<Page extends { readonly next: unknown }>(
  slots: readonly number[],
  atOnce: number,
  read: (slot: number, after: Page['next'] | undefined) => Promise<Page>,
): AsyncGenerator<[slot: number, page: Page], void> {
  const pool = new Pool<[number, Page]>();
  const start = (slot: number, after?: Page['next']): void => pool.add(read(slot, after).then((page) => [slot, page]));
  for (let started = 0; started < slots.length || pool.size > 0; ) {
    while (started < slots.length && pool.size < atOnce) start(slots[started++]!);
    const [slot, page] = await pool.take();
    if (page.next !== undefined) start(slot, page.next);
    yield [slot, page];
  }
}
