import type { SlotmeshError } from '../base/errors.ts';
import { Tracking } from '../wire/entry.ts';
import { Completion } from './completion.ts';

/** The completion of a `replies` call: it holds replies until the caller takes them. */
export class Replies<Reply> extends Completion<undefined> {
  #queue: Reply[] = [];
  #ending: { readonly error?: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(timeoutMs: number) {
    super(Tracking.all, timeoutMs);
  }

  reply(_: undefined, value: unknown): void {
    this.#queue.push(value as Reply);
    this.#wake?.();
  }

  end(): void {
    this.#ending ??= {};
    this.#wake?.();
  }

  fail(_: undefined, error: SlotmeshError): void {
    this.#ending ??= { error };
    this.#wake?.();
  }

  async *take(): AsyncGenerator<Reply, void> {
    while (this.#queue.length > 0 || !this.#ending) {
      const replies = this.#queue;
      this.#queue = [];
      if (replies.length > 0) yield* replies;
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
    if (this.#ending.error) throw this.#ending.error;
  }
}
