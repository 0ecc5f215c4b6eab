import type { Arrival } from './arrival.ts';
import type { Turn } from './turn.ts';

/** A turn of one event, whose handler has returned a promise. */
export class AsyncTurn {
  readonly turn: Turn;
  readonly arrival: Arrival;
  /** Set once it has ended: to `staged` if it can be committed. */
  ending: 'staged' | { readonly thrown: unknown } | undefined;
  onEnd: (() => void) | undefined;

  constructor(turn: Turn, arrival: Arrival, promise: Promise<void>) {
    this.turn = turn;
    this.arrival = arrival;
    promise.then(
      () => this.#stage(),
      (thrown: unknown) => this.#end({ thrown }),
    );
  }

  #stage(): void {
    try {
      if (!this.arrival.route!.isQuery) this.turn.stage();
    } catch (thrown) {
      this.#end({ thrown });
      return;
    }
    this.#end('staged');
  }

  #end(ending: AsyncTurn['ending']): void {
    this.ending = ending;
    this.onEnd?.();
  }
}
