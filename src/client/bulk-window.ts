const firstEvents = 1024;
const eventsMax = 32_768;

/**
 * How many events of one kind a `sendAll` may have unacknowledged. The client's other calls queue behind them, and nodes
 * take in the first of a kind many times more slowly than later ones. So it starts small, and doubles with each round trip.
 */
export class BulkWindow {
  events = firstEvents;

  acknowledge(): void {
    if (this.events < eventsMax) this.events++;
  }
}
