import { type Random, randomId } from '../../base/random.ts';
import type { Sessions } from '../../client/sessions.ts';
import { gatewayLeaseMs } from '../../wire/session.ts';

/** A page that has leaves. */
export interface Attached {
  /** Tells its session which lease it is under. */
  attach(): void;
}

export const renewMs = gatewayLeaseMs / 4;

/** Tells the cluster that this gateway still has its pages. If it stops, their sessions wait for them, and then send their leaves. */
export class GatewayLease {
  id: string;
  readonly #sessions: Sessions;
  readonly #random: Random;
  readonly #pages = new Set<Attached>();

  constructor(sessions: Sessions, random: Random) {
    this.#sessions = sessions;
    this.#random = random;
    this.id = randomId(random);
  }

  add(page: Attached): void {
    // It has not been renewed while there were none.
    if (this.#pages.size === 0) this.id = randomId(this.#random);
    this.#pages.add(page);
  }

  remove(page: Attached): void {
    this.#pages.delete(page);
  }

  /** Call it every `renewMs`. */
  renew(): void {
    if (this.#pages.size === 0) return;
    const gateway = this.id;
    this.#sessions.post({ kind: 'renew', gateway }, gatewayLeaseMs, {
      resolve: (holds) => {
        if (holds?.value || gateway !== this.id) return;
        this.id = randomId(this.#random);
        for (const page of this.#pages) page.attach();
      },
      // The next renewal will tell.
      reject() {},
    });
  }
}
