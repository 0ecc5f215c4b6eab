import type { Link, World } from '../base/world.ts';
import { localLink } from '../wire/local-link.ts';
import { type Handler, Line } from './line.ts';

/** A node's membership lines: at most one that it dialled to each address, and those that it accepted. */
export class MemberLines {
  readonly #world: World;
  readonly #ownAddress: string;
  readonly #handler: Handler;
  readonly #dialled = new Map<string, Line>();
  readonly #accepted = new Set<Line>();
  #isClosed = false;

  constructor(world: World, ownAddress: string, handler: Handler) {
    this.#world = world;
    this.#ownAddress = ownAddress;
    this.#handler = handler;
  }

  /** Dials anew if the last line closed. */
  line(address: string): Line {
    const known = this.#dialled.get(address);
    if (known?.isOpen) return known;
    const { clock, network } = this.#world;
    // A node votes for itself and renews with itself like any other, but needs no socket for it.
    const isLocal = address === this.#ownAddress || this.#isClosed;
    const link = isLocal ? localLink(clock, (far) => this.accept(far)) : network.dial(address, 'membership');
    const line = new Line(link, this.#handler);
    if (this.#isClosed) line.close();
    else this.#dialled.set(address, line);
    return line;
  }

  /**
   * Whether a new line to the address is turned away at once, as when its process has died. A node that is cut off or
   * frozen says nothing instead. A firewall can mislead, so this may hasten a decision and never make it safe.
   */
  async isGone(address: string): Promise<boolean> {
    // The first may be an old one, which was reset with all the others.
    for (let tries = 0; tries < 2; tries++) {
      const line = this.line(address);
      await line.call({ kind: 'ping' });
      if (!line.isBroken || this.#isClosed) return false;
      if (!line.hasHeard) return true;
    }
    return false;
  }

  accept(link: Link): void {
    if (link.role === 'secret' && !this.#isClosed) this.#accepted.add(new Line(link, this.#handler));
    else link.close();
  }

  tick(silenceMs: number): void {
    for (const [address, line] of this.#dialled) {
      if (line.isOpen) line.tick(silenceMs);
      else this.#dialled.delete(address);
    }
    for (const line of this.#accepted) {
      if (line.isOpen) line.tick(silenceMs);
      else this.#accepted.delete(line);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const line of [...this.#dialled.values(), ...this.#accepted]) line.close();
  }
}
