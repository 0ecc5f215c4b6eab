import type { Clock, Log } from '../../base/world.ts';
import { type Entry, hopIdOf, lastingIdOf } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { EventFailure } from './failures.ts';
import type { PoisonCheck } from './poison-check.ts';
import type { Turn } from './turn.ts';

/** How long a slot that is to move waits for its handlers: the time that a handler has by default. */
const handOverMs = 30_000;

/** A turn whose handler has returned a promise. */
export class AsyncTurn {
  readonly turn: Turn;
  hasEnded = false;
  failure: EventFailure | undefined;
  onEnd: (() => void) | undefined;

  constructor(turn: Turn, promise: Promise<void>) {
    this.turn = turn;
    promise.then(this.#stage, this.#fail);
  }

  readonly #stage = (): void => {
    try {
      this.turn.stage();
    } catch (thrown) {
      this.#fail(thrown);
      return;
    }
    this.#end();
  };

  readonly #fail = (thrown: unknown): void => {
    this.failure = this.turn.fail(thrown);
    this.#end();
  };

  #end(): void {
    this.hasEnded = true;
    this.onEnd?.();
  }
}

/** The async turns that outlast their batch, until they are committed. A slot is not handed over while it has any. */
export class RunningTurns {
  /** In the order in which they ended. */
  readonly ended = new Set<AsyncTurn>();
  count = 0;

  readonly #clock: Clock;
  readonly #log: Log;
  readonly #poison: PoisonCheck;
  readonly #onEnd: (wasSuspect: boolean) => void;
  readonly #bySlot = new Map<number, Set<AsyncTurn>>();
  /** By slot that is to move: until when it waits. */
  #deadlines = new Map<number, number>();
  /** Until when all slots wait, once the node is stopping. */
  #stopMs = Number.POSITIVE_INFINITY;

  constructor(clock: Clock, log: Log, poison: PoisonCheck, onEnd: (wasSuspect: boolean) => void) {
    this.#clock = clock;
    this.#log = log;
    this.#poison = poison;
    this.#onEnd = onEnd;
  }

  /** Whether some turn will be committed without anything from outside. */
  get hasBrief(): boolean {
    return [...this.#bySlot.values()].some((turns) => [...turns].some(({ turn }) => turn.isBrief));
  }

  add(started: AsyncTurn): void {
    const { event, suspicion, profile } = started.turn.task;
    const suspect = suspicion === Suspicion.none ? undefined : hopIdOf(event);
    const turns = this.#bySlot.get(event.slot) ?? new Set();
    this.#bySlot.set(event.slot, turns.add(started));
    this.count++;
    profile!.running++;
    profile!.isAsync = true;
    started.turn.startTiming();
    if (suspect) this.#poison.startWaiting(suspect);
    started.onEnd = () => {
      if (suspect) this.#poison.stopWaiting(suspect);
      if (turns.has(started)) this.ended.add(started);
      this.#onEnd(suspect !== undefined);
    };
  }

  remove(started: AsyncTurn): void {
    const { slot } = started.turn.task.event;
    const turns = this.#bySlot.get(slot)!;
    turns.delete(started);
    if (turns.size === 0) this.#bySlot.delete(slot);
    this.ended.delete(started);
    this.count--;
    started.turn.task.profile!.running--;
  }

  /** Aborts the handlers of slots that are no longer served. */
  forget(slots: ReadonlySet<number>): void {
    for (const slot of slots) {
      for (const started of this.#bySlot.get(slot) ?? []) {
        const { event, key } = started.turn.task;
        const fields = { event: event.name, key, eventId: lastingIdOf(event) };
        this.#log.warn(fields, `a handler of "${event.name}" was cut off as its slot closed, and will run again`);
        this.remove(started);
        started.turn.drop();
      }
    }
  }

  /** Aborts the handlers whose events have been taken out of their mailboxes. */
  dropErased(slot: number): void {
    for (const started of this.#bySlot.get(slot) ?? []) {
      if (started.turn.task.queue!.state !== 'gone') continue;
      this.remove(started);
      started.turn.drop(new Error('its key has been erased'));
    }
  }

  /** Keeps their events equal to the rows that `Mailboxes.retrace` has changed. */
  retrace(change: (event: Entry) => Entry): void {
    for (const turns of this.#bySlot.values()) for (const { turn } of turns) turn.task.event = change(turn.task.event);
  }

  /** Whether the slot should start no handler that is known to be async. */
  isWindingDown(slot: number): boolean {
    return this.#stopMs < Number.POSITIVE_INFINITY || (this.#deadlines.size > 0 && this.#deadlines.has(slot));
  }

  /**
   * Names all slots that are about to move. Returns those that may, since they have no handler at work or no more time,
   * and whether a slot that was winding down no longer is.
   */
  windDown(slots: readonly number[]): [idle: number[], hasResumed: boolean] {
    const nowMs = this.#clock.now();
    const busy = slots.filter((slot) => this.#bySlot.has(slot) || this.#deadlines.has(slot));
    const deadlines = new Map(busy.map((slot) => [slot, this.#deadlines.get(slot) ?? nowMs + handOverMs]));
    const hasResumed = [...this.#deadlines.keys()].some((slot) => !deadlines.has(slot));
    this.#deadlines = deadlines;
    const mayMove = (slot: number): boolean =>
      !this.#bySlot.has(slot) || nowMs >= Math.min(deadlines.get(slot)!, this.#stopMs);
    return [slots.filter(mayMove), hasResumed];
  }

  stopBy(deadlineMs: number): void {
    this.#stopMs = deadlineMs;
  }
}
