import { SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { Connection } from '../wire/connection.ts';

/** A few milliseconds of callers' work. Fewer would make smaller frames, each of which costs as much as 100 events. */
const turnAnswersMax = 4096;

/**
 * Spreads frames of answers over turns of the event loop. Answers lead to new events, which leave only at the end of a
 * turn: a sender that took all of its answers in one would leave the nodes with nothing to do meanwhile.
 */
export class Pacing {
  readonly #clock: Clock;
  readonly #waiting: [from: Connection<unknown>, take: () => number][] = [];
  #taken = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `take` deals with one frame, and returns how many answers that held. */
  add(from: Connection<unknown>, take: () => number): void {
    if (this.#waiting.length === 0 && this.#taken < turnAnswersMax) this.#taken += take();
    else this.#waiting.push([from, take]);
  }

  /** Call it when the turn's events have left. */
  endTurn(): void {
    this.#taken = 0;
    if (this.#waiting.length > 0) this.#clock.soon(() => this.#takeUpTo(turnAnswersMax));
  }

  takeAll(): void {
    this.#takeUpTo(Number.POSITIVE_INFINITY);
  }

  #takeUpTo(answers: number): void {
    while (this.#waiting.length > 0 && this.#taken < answers) {
      const [from, take] = this.#waiting.shift()!;
      try {
        this.#taken += take();
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        from.close(error);
      }
    }
  }
}
