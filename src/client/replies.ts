import { SlotmeshError } from '../base/errors.ts';
import { Tracking } from '../wire/entry.ts';
import { Completion } from './completion.ts';

/** What may wait for a caller that does not read. Several times what one event can reply. */
const unreadBytesMax = 256 * 1024 * 1024;
const replyOverheadBytes = 64;

/** The completion of a `replies` call: it holds replies until the caller takes them. */
export class Replies<Reply> extends Completion<undefined> {
  #queue: Reply[] = [];
  #bytes = 0;
  #ending: { readonly error?: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(timeoutMs: number) {
    super(Tracking.all, timeoutMs);
  }

  reply(_: undefined, value: unknown, bytes: number): void {
    if (this.#ending) return;
    this.#bytes += bytes + replyOverheadBytes;
    if (this.#bytes <= unreadBytesMax) this.#queue.push(value as Reply);
    else {
      const message = `${unreadBytesMax / 2 ** 20} MB of replies wait to be read; the flow goes on, and its further replies are dropped`;
      this.#ending = { error: new SlotmeshError('OVERLOADED', message, 'applied') };
    }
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
      this.#bytes = 0;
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
