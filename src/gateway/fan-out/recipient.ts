import { messageOf, SlotmeshError } from '../../base/errors.ts';
import type { Listener } from './listener.ts';

/** The way to one listener. It ends once, and a listener that throws ends alone. */
export class Recipient<Item> {
  isOpen = true;
  /** Takes it out of whatever feeds it. */
  onClose: (() => void) | undefined;
  readonly #listener: Listener<Item>;
  readonly #open: Set<Pick<Recipient<never>, 'end'>>;

  /** It is in `open` until it has ended or is stopped. */
  constructor(listener: Listener<Item>, open: Set<Pick<Recipient<never>, 'end'>>) {
    this.#listener = listener;
    this.#open = open.add(this);
  }

  get isReady(): boolean {
    return this.isOpen && this.#listener.isReady;
  }

  give(item: Item): void {
    try {
      this.#listener.onItem(item);
    } catch (error) {
      this.fail(error);
    }
  }

  fail(error: unknown): void {
    this.end(error instanceof SlotmeshError ? error : new SlotmeshError('INTERNAL', messageOf(error)));
  }

  end(error?: SlotmeshError): void {
    if (!this.isOpen) return;
    this.stop();
    this.#listener.onEnd(error);
  }

  stop(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#open.delete(this);
    this.onClose?.();
  }
}
