import type { Arrival } from './arrival.ts';
import type { Outcomes } from './outcomes.ts';
import { type Stage, Turn } from './turn.ts';

/** Keys in a round. What they leave between its steps stays in the processor's nearest cache. */
export const roundKeys = 32;

/** A round is committed early once it has staged this much, which keeps a record within its limit. */
const roundBytesMax = 256 * 1024;

/**
 * Turns of different keys that have run, and are committed together. Each step is taken for all of them before the
 * next: one event's whole path is too much code for the processor to keep decoded, and takes a quarter longer.
 */
export class Round {
  readonly #stage: Stage;
  readonly #outcomes: Outcomes;
  /** The first `#count` have run. All are used again, which costs less than making new ones. */
  readonly #turns: Turn[] = [];
  readonly #firsts: (Arrival | undefined)[] = [];
  readonly #spare: Turn[] = [];
  #count = 0;
  #bytes = 0;

  constructor(stage: Stage, outcomes: Outcomes) {
    this.#stage = stage;
    this.#outcomes = outcomes;
  }

  /** A turn to run. Unless it is then added or given away, the next call takes it back. */
  turn(): Turn {
    if (this.#count === this.#turns.length) this.#turns.push(new Turn(this.#stage));
    return this.#turns[this.#count]!.restart();
  }

  /** Leaves the latest turn to its async handler. */
  giveAway(): void {
    this.#turns[this.#count] = this.#spare.pop() ?? new Turn(this.#stage);
  }

  /** A turn that was given away has ended. */
  takeBack(turn: Turn): void {
    if (this.#spare.length < roundKeys) this.#spare.push(turn.restart());
  }

  /** The latest turn has run and staged the chain that starts with `first`. */
  add(first: Arrival): void {
    this.#bytes += this.#turns[this.#count]!.bytes;
    this.#firsts[this.#count++] = first;
    if (this.#bytes > roundBytesMax) this.commit();
  }

  commit(): void {
    const { around } = this.#stage;
    const turns = this.#turns;
    const firsts = this.#firsts;
    const count = this.#count;
    this.#count = 0;
    this.#bytes = 0;
    for (let index = 0; index < count; index++) turns[index]!.staging.write(around.rows, firsts[index]!.slot);
    for (let index = 0; index < count; index++) {
      const staged = turns[index]!.staging.writer.buffer;
      for (let arrival = firsts[index]; arrival; arrival = arrival.next) this.#outcomes.succeed(arrival, staged);
    }
    for (let index = 0; index < count; index++) {
      around.splitIfLarge(firsts[index]!.slot);
      firsts[index] = undefined;
    }
  }
}
