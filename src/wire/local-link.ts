import { SlotmeshError } from '../base/errors.ts';
import type { Clock, Link } from '../base/world.ts';

/** One end of a link within a process. Frames are bytes here too, so the two ends share no object. */
class LocalLink implements Link {
  readonly role = 'secret';
  readonly backlogBytes = 0;
  onFrame: Link['onFrame'] = () => {};
  onClose: Link['onClose'] = () => {};
  other!: LocalLink;
  readonly #clock: Clock;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  send(...parts: Uint8Array[]): void {
    if (this.#closed) return;
    const frame = Buffer.concat(parts);
    this.#clock.soon(() => this.other.#receive(frame));
  }

  // The sender shares our memory, and its own window bounds it.
  pause(): void {}
  resume(): void {}

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#clock.soon(() => {
      this.onClose();
      this.other.close();
    });
  }

  #receive(frame: Buffer): void {
    if (this.#closed) return;
    try {
      this.onFrame(frame);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      this.close();
    }
  }
}

/** Gives one end of a new link to `accept`, and returns the other. */
export function localLink(clock: Clock, accept: (link: Link) => void): Link {
  const [near, far] = [new LocalLink(clock), new LocalLink(clock)];
  near.other = far;
  far.other = near;
  accept(far);
  return near;
}
