import { type BigList, list } from '../big-list.ts';
import { type BigMap, map } from '../big-map.ts';
import type { Defaults } from '../defaults.ts';
import { delayMaxMs } from './due.ts';

/** `null` for the figure's default, and a time by itself in an array if counting back would round it. */
type Figure = number | null | [number];

/** What a window or a join stores for one key. Part of the stored format. */
export interface StoredLedger {
  /** The `signature` of the layout that its entries follow, or `''` for any. */
  layout: string;
  /**
   * The numbers of a `Ledger`. Every event reads and logs them, so they have no names, and the times are counted back
   * from the first. That keeps the state small enough for the quick codec.
   */
  figures: readonly Figure[];
  /** The numbers of the open entries, as a heap. */
  readonly order: BigList<number>;
  readonly entries: BigMap<unknown>;
  /** With `reviseMs`: the closed windows that are kept, in the order in which they are to be forgotten. */
  kept?: BigList<[forgetMs: number, start: number, end: number]>;
}

/** What format 1 stored. It knew only where the last closed window had ended. */
export interface FormerLedger extends Pick<StoredLedger, 'order' | 'entries'> {
  readonly latestMs: number;
  readonly heardMs: number;
  readonly alarmMs: number;
  readonly nextEndMs: number;
  readonly lastEndMs: number;
  readonly reach: number;
}

const never = Number.NEGATIVE_INFINITY;

export function newLedger(): StoredLedger {
  return { layout: '', figures: [], order: list(), entries: map() };
}

/** One key's account of its windows, for one turn. An event reads these figures, and only the entries that it falls in. */
export class Ledger {
  readonly stored: StoredLedger;
  readonly order: BigList<number>;
  readonly entries: BigMap<unknown>;

  /** No open window ends before this, and none starts before that. Both are infinite when none is open. */
  nextEndMs: number;
  firstMs: number;
  /** The latest end of a window that has been sent on its way to close. */
  lastEndMs: number;
  /** The last stretch of time that has closed with results. See `closed.ts`. */
  closedFromMs: number;
  closedToMs: number;
  /** For gap windows: the first open one is known to stretch at least to this bucket. */
  reach: number;

  // These say when windows close. See `due.ts`.
  latestMs: number;
  heardMs: number;
  passedMs: number;
  passedAtMs: number;
  notBeforeMs: number;
  delayMs: number;
  earlierDelayMs: number;
  alarmMs: number;

  constructor(stored: StoredLedger) {
    const { figures } = stored;
    this.stored = stored;
    this.order = stored.order;
    this.entries = stored.entries;
    const base = figures[0] as number;
    this.nextEndMs = timeOf(figures[1], base, Infinity);
    this.firstMs = timeOf(figures[2], base, Infinity);
    this.lastEndMs = timeOf(figures[3], base, never);
    this.closedFromMs = timeOf(figures[4], base, never);
    this.closedToMs = timeOf(figures[5], base, never);
    this.latestMs = timeOf(figures[6], base, never);
    this.heardMs = timeOf(figures[7], base, never);
    this.passedMs = timeOf(figures[8], base, never);
    this.passedAtMs = timeOf(figures[9], base, never);
    this.notBeforeMs = timeOf(figures[10], base, never);
    this.alarmMs = timeOf(figures[11], base, Infinity);
    this.reach = (figures[12] ?? never) as number;
    this.delayMs = (figures[13] ?? never) as number;
    this.earlierDelayMs = (figures[14] ?? never) as number;
  }

  static fromFormat1(former: FormerLedger, layout: Layout): StoredLedger {
    const { order, entries, latestMs, heardMs, alarmMs, nextEndMs, lastEndMs, reach } = former;
    const ledger = new Ledger({ ...newLedger(), order, entries });
    Object.assign(ledger, { latestMs, heardMs, nextEndMs, lastEndMs, reach });
    layout.adopt(ledger);
    if (order.length > 0) {
      // Its time ran on from its latest event. A replay's age must not count as a delay, or live windows would wait as long.
      const delayMs = Math.ceil(heardMs - latestMs);
      if (delayMs <= delayMaxMs) ledger.delayMs = delayMs;
      else ledger.notBeforeMs = Math.max(layout.firstEnd(latestMs) + delayMs, alarmMs < Infinity ? alarmMs : 0);
    }
    return ledger.save();
  }

  get isOpen(): boolean {
    return this.nextEndMs < Infinity;
  }

  /** Call it after the last change. */
  save(): StoredLedger {
    const finite = (value: number): number | null => (Number.isFinite(value) ? value : null);
    const base = Math.ceil(
      Math.max(finite(this.nextEndMs) ?? 0, finite(this.alarmMs) ?? 0, this.latestMs, this.heardMs),
    );
    this.stored.figures = [
      base,
      figureOf(this.nextEndMs, base),
      figureOf(this.firstMs, base),
      figureOf(this.lastEndMs, base),
      figureOf(this.closedFromMs, base),
      figureOf(this.closedToMs, base),
      figureOf(this.latestMs, base),
      figureOf(this.heardMs, base),
      figureOf(this.passedMs, base),
      figureOf(this.passedAtMs, base),
      figureOf(this.notBeforeMs, base),
      figureOf(this.alarmMs, base),
      finite(this.reach),
      finite(this.delayMs),
      finite(this.earlierDelayMs),
    ];
    return this.stored;
  }
}

/** Whether a ledger, as it is decoded without its collections, may have a window that is open or kept for revision. */
export function holdsWindows(stored: unknown): boolean {
  const { figures, kept } = stored as Partial<StoredLedger>;
  return !figures || kept !== undefined || new Ledger(stored as StoredLedger).isOpen;
}

function figureOf(timeMs: number, base: number): Figure {
  if (!Number.isFinite(timeMs)) return null;
  return base - (base - timeMs) === timeMs ? base - timeMs : [timeMs];
}

function timeOf(figure: Figure | undefined, base: number, otherwise: number): number {
  return typeof figure === 'number' ? base - figure : (figure?.[0] ?? otherwise);
}

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** One window, as its handlers work on it. */
export interface Pane extends Span {
  state: unknown;
  /** The fields of `state()` that its handlers have left it without. */
  deleted?: readonly string[];
}

export interface Timed {
  readonly name: string;
  readonly time: number;
  readonly payload: unknown;
}

/** How a window or a join divides time, and keeps what is open. */
export interface Layout {
  /** Differs for two layouts that cannot read each other's entries. Messages show it. */
  readonly signature: string;
  readonly keepsEvents?: boolean;
  readonly hasSides?: boolean;
  /** The end of the first window that an event of this time could be in. */
  firstEnd(time: number): number;
  /** The earliest start of a window that an event of this time or later could open. */
  firstStart(time: number): number;
  /** The windows that an event of this time belongs in, and that have closed. Some know only the event's own instant. */
  missed(ledger: Ledger, time: number): readonly Span[];
  /** Takes the first window off the open ones, if it ends by `untilMs`. Keeps `nextEndMs` and `firstMs` true. */
  takeFirst(ledger: Ledger, untilMs: number): Span | undefined;
  /** Sets what a ledger of format 1 lacks. */
  adopt(ledger: Ledger): void;
  /** What `get` shows of the open windows. */
  view(ledger: Ledger): unknown;
}

export interface WindowLayout extends Layout {
  /** Of one window's state. */
  readonly defaults: Defaults;
  /** Takes an event in, but not into the windows that it has `missed`. Returns those to apply it to now. */
  add(ledger: Ledger, event: Timed, missed: readonly Span[]): readonly Pane[];
  /** Removes a window that was taken. Returns it, and the events that are still to be applied to it, in order. */
  remove(ledger: Ledger, span: Span): [Pane, readonly Timed[]] | undefined;
}

export const noSpans: readonly Span[] = [];
