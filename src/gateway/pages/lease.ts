import { SlotmeshError } from '../../base/errors.ts';
import { type Random, randomId } from '../../base/random.ts';
import type { Answered, Sessions } from '../../client/sessions.ts';
import { type GatewayMessage, gatewayLeaseMs, type SessionMessage, type SessionReply } from '../../wire/session.ts';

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
  readonly #renewals: Sessions;
  readonly #random: Random;
  readonly #pages = new Set<Attached>();
  /** Whether it may list a page that is gone, or lack one that is here. */
  #isMistaken = false;

  /** `renewals` are of another client, or a backlog of pages' calls would hold them until the lease ran out. */
  constructor(sessions: Sessions, renewals: Sessions, random: Random) {
    this.#renewals = renewals;
    this.#sessions = sessions;
    this.#random = random;
    this.id = randomId(random);
  }

  add(page: Attached): void {
    // It has not been renewed while there were none.
    if (this.#pages.size === 0) this.#takeAnother();
    this.#pages.add(page);
  }

  remove(page: Attached): void {
    this.#pages.delete(page);
  }

  /** Tells a page's session that it is here, or gone. If that fails, a new lease says so of all pages. */
  tell(message: SessionMessage, onReply?: (reply: SessionReply) => void): void {
    this.#post(message, Number.POSITIVE_INFINITY, {
      resolve: (reply) => reply && onReply?.(reply.value as SessionReply),
      reject: () => {
        this.#isMistaken = true;
      },
    });
  }

  /** Call it every `renewMs`. */
  renew(): void {
    if (this.#pages.size === 0) return;
    const gateway = this.id;
    this.#post({ kind: 'renew', gateway }, gatewayLeaseMs, {
      resolve: (holds) => {
        if ((holds?.value && !this.#isMistaken) || gateway !== this.id) return;
        this.#takeAnother();
        for (const page of this.#pages) page.attach();
      },
      // The next renewal will tell.
      reject() {},
    });
  }

  #takeAnother(): void {
    this.id = randomId(this.#random);
    this.#isMistaken = false;
  }

  /** A client that is full or closed refuses by a throw, for which a timer or a socket's end has nobody to tell. */
  #post(message: SessionMessage | GatewayMessage, timeoutMs: number, answered: Answered): void {
    try {
      (message.kind === 'renew' ? this.#renewals : this.#sessions).post(message, timeoutMs, answered);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      answered.reject(error);
    }
  }
}
