import type { Defaults } from '../defaults.ts';
import { isClosed, noteClosed } from './closed.ts';
import type { Grid } from './grid.ts';
import { addToHeap, removeLeast } from './heap.ts';
import { type Ledger, noSpans, type Pane, type Span, type Timed, type WindowLayout } from './ledger.ts';

/** Tumbling, sliding and calendar windows. A window's entry is its pane, under its number in the grid. */
export class AlignedWindows implements WindowLayout {
  readonly signature: string;
  readonly #grid: Grid;
  readonly defaults: Defaults;

  constructor(grid: Grid, defaults: Defaults) {
    this.signature = grid.signature;
    this.#grid = grid;
    this.defaults = defaults;
  }

  firstEnd(time: number): number {
    return this.#grid.span(this.#grid.firstHolding(time)).end;
  }

  firstStart(time: number): number {
    return this.#grid.span(this.#grid.firstHolding(time)).start;
  }

  /** A window that is on its way to close still takes events. */
  missed(ledger: Ledger, time: number): readonly Span[] {
    const grid = this.#grid;
    const missed: Span[] = [];
    for (
      let number = grid.firstHolding(time), span = grid.span(number);
      span.start <= time;
      span = grid.span(++number)
    ) {
      if (span.start >= ledger.closedToMs) break;
      if (isClosed(ledger, grid.slideMs ? span.start : time) && !ledger.entries.has(number)) missed.push(span);
    }
    return missed.length > 0 ? missed : noSpans;
  }

  add(ledger: Ledger, { time }: Timed, missed: readonly Span[]): Pane[] {
    const grid = this.#grid;
    const panes: Pane[] = [];
    let nextMissed = 0;
    for (
      let number = grid.firstHolding(time), span = grid.span(number);
      span.start <= time;
      span = grid.span(++number)
    ) {
      if (span.start === missed[nextMissed]?.start) nextMissed++;
      else panes.push((ledger.entries.get(number) as Pane | undefined) ?? this.#open(ledger, number, span));
    }
    return panes;
  }

  takeFirst(ledger: Ledger, untilMs: number): Span | undefined {
    const { order } = ledger;
    if (order.length === 0 || ledger.nextEndMs > untilMs) return undefined;
    const span = this.#grid.span(order.at(0)!);
    removeLeast(order);
    this.#findFirst(ledger);
    return span;
  }

  remove(ledger: Ledger, { start, end }: Span): [Pane, Timed[]] | undefined {
    const number = this.#grid.firstHolding(end - 1);
    const pane = ledger.entries.get(number) as Pane | undefined;
    if (pane?.start !== start || pane.end !== end) return undefined;
    ledger.entries.delete(number);
    noteClosed(ledger, start, this.#grid.slideMs ? start + this.#grid.slideMs : end);
    return [pane, []];
  }

  adopt(ledger: Ledger): void {
    this.#findFirst(ledger);
    if (ledger.lastEndMs > -Infinity) ledger.closedToMs = this.firstStart(ledger.lastEndMs);
  }

  view({ order, entries }: Ledger): Pane[] {
    return [...order]
      .sort((a, b) => a - b)
      .map((number) => {
        const { start, end, state, deleted } = entries.get(number) as Pane;
        return { start, end, state: this.defaults.fill(state, deleted) };
      });
  }

  #findFirst(ledger: Ledger): void {
    const first = ledger.order.length > 0 ? this.#grid.span(ledger.order.at(0)!) : undefined;
    ledger.firstMs = first?.start ?? Infinity;
    ledger.nextEndMs = first?.end ?? Infinity;
  }

  #open(ledger: Ledger, number: number, { start, end }: Span): Pane {
    const pane = { start, end, state: this.defaults.make() };
    ledger.entries.set(number, pane);
    addToHeap(ledger.order, number);
    ledger.firstMs = Math.min(ledger.firstMs, start);
    ledger.nextEndMs = Math.min(ledger.nextEndMs, end);
    return pane;
  }
}
