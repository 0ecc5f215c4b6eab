import type { AsyncTurn } from './async-turn.ts';
import type { Mailbox, Mailboxes } from './mailboxes.ts';
import type { Surroundings } from './surroundings.ts';
import type { Suspects } from './suspects.ts';

/** Past this many, further events wait in their mailboxes. */
const underWayMax = 10_000;

/** The async turns that outlast their batch. Each is the first event of a mailbox, and holds that up meanwhile. */
export class UnderWay {
  /** To be committed by the next batch. */
  readonly ended = new Map<Mailbox, AsyncTurn>();

  readonly #around: Surroundings;
  readonly #mailboxes: Mailboxes;
  readonly #suspects: Suspects;
  #count = 0;

  constructor(around: Surroundings, mailboxes: Mailboxes, suspects: Suspects) {
    this.#around = around;
    this.#mailboxes = mailboxes;
    this.#suspects = suspects;
  }

  get isFull(): boolean {
    return this.#count >= underWayMax;
  }

  add(started: AsyncTurn, mailbox: Mailbox): void {
    const { turn, arrival } = started;
    let isDropped = false;
    this.#count++;
    turn.startTiming();
    if (arrival.suspect) this.#suspects.startWaiting(arrival.id);
    this.#mailboxes.suspend(mailbox, () => {
      isDropped = true;
      this.ended.delete(mailbox);
      turn.drop();
    });
    started.onEnd = () => {
      this.#count--;
      if (arrival.suspect) this.#suspects.stopWaiting(arrival.id);
      if (!isDropped) this.ended.set(mailbox, started);
      this.#around.wake();
    };
  }
}
