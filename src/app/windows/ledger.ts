import { type BigList, list } from '../big-list.ts';
import { type BigMap, map } from '../big-map.ts';

/** What a window unit keeps for one key. An event reads the few figures here, and only the entries that it falls in. */
export interface WindowStates {
  /** The highest time among its events. */
  latestMs: number;
  /** When its last event came, on the wall clock. */
  heardMs: number;
  /** When its timer fires, on the wall clock. */
  alarmMs: number;
  /** No open window ends before this. Infinite when none is open. */
  nextEndMs: number;
  /** The end of the last window that closed. */
  lastEndMs: number;
  /** For gap windows: the first open one is known to stretch at least to this bucket. */
  reach: number;
  /** The numbers of the open entries, as a heap. */
  readonly order: BigList<number>;
  readonly entries: BigMap<unknown>;
}

export function newLedger(): WindowStates {
  return {
    latestMs: -Infinity,
    heardMs: 0,
    alarmMs: Infinity,
    nextEndMs: Infinity,
    lastEndMs: -Infinity,
    reach: -Infinity,
    order: list(),
    entries: map(),
  };
}

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** One window, as its handlers work on it. */
export interface Pane extends Span {
  state: unknown;
}

export interface Timed {
  readonly name: string;
  readonly time: number;
  readonly payload: unknown;
}

/** How one kind of window divides time, and keeps what is open. */
export interface Layout {
  /** If windows that end by `horizonMs` are closed and this time is too late: the end that it needed to be open. */
  missedEnd(ledger: WindowStates, time: number, horizonMs: number): number | undefined;
  /** Takes an event in. Returns the windows to apply it to now. */
  add(ledger: WindowStates, event: Timed): readonly Pane[];
  /** Takes the first window off the open ones, if it ends by `untilMs`. Keeps `nextEndMs` true. */
  takeFirst(ledger: WindowStates, untilMs: number): Span | undefined;
  /** Removes a window that was taken. Returns it, and the events that are still to be applied to it, in order. */
  remove(ledger: WindowStates, span: Span): [Pane, readonly Timed[]] | undefined;
}
