import { addToHeap, removeLeast } from './heap.ts';
import type { Layout, Pane, Span, Timed, WindowStates } from './ledger.ts';

/** Tumbling and sliding windows. Window number n starts n slides after the epoch, and its entry is its pane. */
export class AlignedWindows implements Layout {
  readonly #sizeMs: number;
  readonly #slideMs: number;
  readonly #newState: () => unknown;

  constructor(sizeMs: number, slideMs: number, newState: () => unknown) {
    this.#sizeMs = sizeMs;
    this.#slideMs = slideMs;
    this.#newState = newState;
  }

  /** An event that misses one of its windows is late for all, since a part of it would else be lost without a word. */
  missedEnd(_: WindowStates, time: number, horizonMs: number): number | undefined {
    const { end } = this.#span(this.#firstHolding(time));
    return end <= horizonMs ? end : undefined;
  }

  add(ledger: WindowStates, { time }: Timed): Pane[] {
    const panes: Pane[] = [];
    for (let number = this.#firstHolding(time); number * this.#slideMs <= time; number++) {
      panes.push((ledger.entries.get(number) as Pane | undefined) ?? this.#open(ledger, number));
    }
    return panes;
  }

  takeFirst(ledger: WindowStates, untilMs: number): Span | undefined {
    const { order } = ledger;
    if (order.length === 0 || ledger.nextEndMs > untilMs) return undefined;
    const span = this.#span(order.at(0)!);
    removeLeast(order);
    ledger.nextEndMs = order.length > 0 ? this.#span(order.at(0)!).end : Infinity;
    return span;
  }

  remove({ entries }: WindowStates, { start }: Span): [Pane, Timed[]] | undefined {
    const pane = entries.get(start / this.#slideMs) as Pane | undefined;
    entries.delete(start / this.#slideMs);
    return pane && [pane, []];
  }

  #firstHolding(time: number): number {
    return Math.floor((time - this.#sizeMs) / this.#slideMs) + 1;
  }

  #span(number: number): Span {
    return { start: number * this.#slideMs, end: number * this.#slideMs + this.#sizeMs };
  }

  #open(ledger: WindowStates, number: number): Pane {
    const { start, end } = this.#span(number);
    const pane = { start, end, state: this.#newState() };
    ledger.entries.set(number, pane);
    addToHeap(ledger.order, number);
    ledger.nextEndMs = Math.min(ledger.nextEndMs, end);
    return pane;
  }
}
