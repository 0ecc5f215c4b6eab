const firstEvents = 512;
/** The window grows by this share in each round trip. */
const growth = 1 / 4;

/**
 * How many events of a bulk may be unacknowledged. Other work queues behind them, and a node takes its first thousands
 * many times more slowly than later ones, while V8 compiles their path. So the window starts small.
 */
export class SlowStart {
  events: number;
  readonly #eventsMax: number;

  constructor(eventsMax: number) {
    this.#eventsMax = eventsMax;
    this.events = Math.min(firstEvents, eventsMax);
  }

  acknowledge(): void {
    if (this.events < this.#eventsMax) this.events += growth;
  }
}
