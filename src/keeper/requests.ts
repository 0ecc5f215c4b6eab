import { errorFrom, SlotmeshError } from '../base/errors.ts';
import type { Change } from '../topology/change.ts';
import type { Replies } from './messages.ts';

export interface RequestsHost {
  /** Resolves to nothing if there is no keeper, or it did not settle the matter. */
  propose(change: Change): Promise<Replies['propose'] | undefined>;
  shownEpoch(): number;
}

/** A node has one arrange outstanding, so this many can only be a flood of commands. */
const pendingMax = 256;

/** Carries changes to the keeper, again and again if need be. Every change counts once however often it is sent. */
export class Requests {
  readonly #host: RequestsHost;
  readonly #waiters: (() => void)[] = [];
  #pending = 0;

  constructor(host: RequestsHost) {
    this.#host = host;
  }

  /** Resolves once the local topology shows the change. `check` gives up by throwing. */
  async submit(change: Change, check: () => void): Promise<void> {
    if (change.kind === 'command' && this.#pending >= pendingMax) {
      throw new SlotmeshError('OVERLOADED', 'too many changes are waiting for the keeper; retry later');
    }
    this.#pending++;
    try {
      let reply: Replies['propose'] | undefined;
      let isAsking = false;
      // A try that got no answer may have been agreed, or may yet be.
      let isInDoubt = false;
      while (!reply || (!reply.refusal && this.#host.shownEpoch() < reply.epoch)) {
        check();
        if (!reply && !isAsking) {
          isAsking = true;
          void this.#host.propose(change).then((given) => {
            isAsking = false;
            isInDoubt ||= !given;
            reply = given;
            // Without a reply, the next try waits for other news or a tick.
            if (given) this.wake();
          });
        }
        await new Promise<void>((resolve) => this.#waiters.push(resolve));
      }
      if (reply.refusal) throw errorFrom(reply.refusal, isInDoubt ? 'unknown' : undefined);
    } finally {
      this.#pending--;
    }
  }

  /** Something may have changed. */
  wake(): void {
    for (const waiter of this.#waiters.splice(0)) waiter();
  }
}
