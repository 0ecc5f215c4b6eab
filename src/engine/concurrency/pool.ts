import type { MailQueue } from '../tables/mailbox.ts';
import type { Use } from './broker.ts';

/** One node's permits of one limit, and the mail that waits for them. */
export class Pool {
  readonly name: string;
  permits = 0;
  quota = 0;
  held = 0;

  #hasStarted = false;
  /** The waiting are taken from the end of the one, which is refilled from the other. */
  #front: MailQueue[] = [];
  #back: MailQueue[] = [];

  constructor(name: string) {
    this.name = name;
  }

  get waiting(): number {
    return this.#front.length + this.#back.length;
  }

  /** Whether an event that comes now can have a permit. */
  get isOpen(): boolean {
    return this.held < this.quota && this.waiting === 0;
  }

  get use(): Use {
    const { name, permits, held, waiting, quota } = this;
    return { name, permits, held, waiting, quota, hasStarted: this.#hasStarted };
  }

  /** Its use, for the broker. */
  report(): Use {
    const { use } = this;
    this.#hasStarted = false;
    return use;
  }

  take(): void {
    this.held++;
    this.#hasStarted = true;
  }

  wait(queue: MailQueue, isFirst: boolean): void {
    (isFirst ? this.#front : this.#back).push(queue);
  }

  /** Takes a permit for the next that waits, if there are both. */
  admit(): MailQueue | undefined {
    while (this.held < this.quota && this.waiting > 0) {
      if (this.#front.length === 0) [this.#front, this.#back] = [this.#back.reverse(), []];
      const queue = this.#front.pop()!;
      if (queue.state === 'gone') continue;
      this.take();
      return queue;
    }
    return undefined;
  }
}
