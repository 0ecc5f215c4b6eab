// What windows and joins need of the node that runs them. Other units never see it.
import type { Context } from '../context.ts';
import type { AnyEvent } from '../event.ts';

/** How far the cluster has got with all that can reach one unit. */
export interface UnitClock {
  /** On the wall clock. All that had come by then has run, on every hop, and no feed was halfway through it. */
  readonly atMs: number;
  /** In event time. A feed, or a window that feeds this one, may still bring events for windows that end later. */
  readonly untilMs: number;
}

/** A timer that goes by its unit's clock. It fires once that has reached both `atMs` and `endMs`. */
export interface Alarm {
  readonly atMs: number;
  readonly endMs: number;
  /** The earliest time that its key still holds, which holds back the windows that the unit feeds. */
  readonly startMs: number;
}

/** The least step of a clock's `atMs`. It moves on by this much while the wall clock stands still. */
export const tickMs = 2 ** -10;

/**
 * How an event came: by a single call, by a feed, or as a backlog. A backlog's lateness is its feed's or its window's
 * doing, and says nothing of its key.
 */
export type Arrival = 'call' | 'feed' | 'backlog';

export interface Timing {
  readonly clock: UnitClock;
  readonly arrival: Arrival;
  /** The `atMs` from which the clock vouches for this event and all that came before it. */
  readonly vouchedMs: number;
  /** Whether no other unit takes the event. */
  readonly isAlone: boolean;
  /** Tells the event's feed how far it has got. */
  sawTime(time: number, latenessMs: number): void;
  /** Like `ctx.timer`. */
  setAlarm(name: string, alarm: Alarm, event: AnyEvent, payload: unknown): void;
  /** Sends the event again, to this unit alone. */
  sendAlone(): void;
  /** The name under which an event is stored, which is not its own once it has been renamed. */
  storedName(event: string): string;
}

export const timing = Symbol('timing');

export interface TimedContext<State> extends Context<State> {
  readonly [timing]: Timing;
}
