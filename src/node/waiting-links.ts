import { SlotmeshError } from '../base/errors.ts';
import type { Clock, Link } from '../base/world.ts';
import { Connection } from '../wire/connection.ts';

/** Longer than a join takes. Other nodes often hear of this one a moment before it does itself. */
const holdMs = 1000;

/** Holds data links while the node has no incarnation to serve them. */
export class WaitingLinks {
  readonly #clock: Clock;
  readonly #reason: () => string;
  readonly #held = new Map<Link, Buffer[]>();

  constructor(clock: Clock, reason: () => string) {
    this.#clock = clock;
    this.#reason = reason;
  }

  hold(link: Link): void {
    const frames: Buffer[] = [];
    this.#held.set(link, frames);
    link.onFrame = (frame) => {
      frames.push(frame);
      link.pause();
    };
    link.onClose = () => this.#held.delete(link);
    this.#clock.after(holdMs, () => this.#turnAway(link));
  }

  /**
   * Passes the links on, with what they have said so far. A token's is turned away and dials again, since it was let
   * in before the node could know which tokens are revoked.
   */
  empty(accept: (link: Link) => void): void {
    for (const link of [...this.#held.keys()]) {
      if (link.role === 'token') this.#turnAway(link);
      else this.#pass(link, accept);
    }
  }

  #turnAway(link: Link): void {
    this.#pass(link, () => {
      const connection = new Connection(link);
      connection.refusal = new SlotmeshError('NOT_READY', this.#reason());
      this.#clock.soon(() => connection.close());
    });
  }

  #pass(link: Link, accept: (link: Link) => void): void {
    const frames = this.#held.get(link);
    if (!frames) return;
    this.#held.delete(link);
    accept(link);
    try {
      for (const frame of frames.splice(0)) link.onFrame(frame);
      link.resume();
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      link.close();
    }
  }
}
