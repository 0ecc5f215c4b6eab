/** What one key cost over some time. Both figures are estimates from samples. */
export interface KeyWork {
  readonly key: string;
  readonly slot: number;
  events: number;
  workMs: number;
}

/** Keys that are followed at once. When there are this many, all but the hottest quarter are forgotten. */
const keysMax = 256;

/** The keys with the most work among those that were noted, in bounded memory. */
export class HotKeys {
  #byKey = new Map<string, KeyWork>();

  add(key: string, slot: number, events: number, workMs: number): void {
    const known = this.#byKey.get(key);
    if (known) {
      known.events += events;
      known.workMs += workMs;
      return;
    }
    if (this.#byKey.size >= keysMax) this.#byKey = new Map(this.hottest(keysMax / 4).map((kept) => [kept.key, kept]));
    this.#byKey.set(key, { key, slot, events, workMs });
  }

  hottest(count: number): KeyWork[] {
    return [...this.#byKey.values()].sort((a, b) => b.workMs - a.workMs).slice(0, count);
  }
}
