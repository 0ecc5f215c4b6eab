import type { App } from '../app/app.ts';
import type { Tracer } from '../base/tracer.ts';
import type { Clock, Log } from '../base/world.ts';
import type { Report } from '../wire/answer.ts';
import type { Trace } from '../wire/entry.ts';
import type { Rows } from './rows.ts';

/** Counts one client's events that are still under way on this node. */
export interface Tally {
  add(count: number): void;
}

/** Runs a suspect's handler, and throws if it has not returned in time. */
export type Guard = <Result>(task: () => Result, timeoutMs: number) => Result;

/** What the container needs from the node around it. Whatever it writes or sends joins the open batch. */
export interface Surroundings {
  /** Replaced between batches by a deploy. */
  readonly app: App;
  readonly slotCount: number;
  readonly clock: Clock;
  readonly log: Log;
  readonly tracer?: Tracer | undefined;
  readonly rows: Rows;
  readonly guard: Guard;
  /** The id under which this life of the node numbers what it sends. */
  readonly sender: string;
  /** True while so much waits to be sent or committed that no handler should add to it. */
  isCongested(): boolean;
  /** Puts an event in the outbox of slot `from`, and returns its number. */
  emit(from: number, to: number, name: string, trace: Trace, source: Buffer, start: number, end: number): number;
  /** Keeps a report in the slot until its client has it. */
  report(slot: number, origin: string, flow: number, report: Report): void;
  tally(trace: Trace): Tally;
  beforeTurn(slot: number): void;
  /**
   * Called after each turn, when all that was written belongs together, so that a large batch can be split. `events`
   * are those that ended in it: an event that waits, or is run again, counts only when it succeeds or fails for good.
   */
  betweenTurns(slot: number, key: string | undefined, events: number): void;
  /** Lets a large batch be split here, outside any turn. */
  splitIfLarge(slot: number): void;
  /** Asks for another batch. */
  wake(): void;
}
