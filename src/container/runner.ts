import type { Route } from '../app/app.ts';
import { Bug } from '../base/errors.ts';
import type { Arrival, UnitFailure } from './arrival.ts';
import { AsyncTurn } from './async-turn.ts';
import { Cell } from './cell.ts';
import type { Mailbox, Mailboxes } from './mailboxes.ts';
import type { Once } from './once.ts';
import type { Outcomes } from './outcomes.ts';
import { Round, roundKeys } from './round.ts';
import type { Suspects } from './suspects.ts';
import type { Timers } from './timers.ts';
import { type Stage, type Turn, unitFailure } from './turn.ts';
import { UnderWay } from './under-way.ts';

/** A turn of several events ends once it has staged this much, so that only one event can come near a limit. */
const turnBytesMax = 256 * 1024;
/** Events taken from mailboxes in one batch, so that a backlog does not starve new events. */
const batchMailMax = 2048;
/** Steps of the promise queue for which a round waits. Enough for a handler that awaits a dozen things which are ready. */
const promptStepsMax = 32;
const backOffFirstMs = 100;
const backOffMaxMs = 30_000;

export interface RunnerParts {
  readonly stage: Stage;
  readonly mailboxes: Mailboxes;
  readonly timers: Timers;
  readonly suspects: Suspects;
  readonly once: Once;
  readonly outcomes: Outcomes;
}

/** Decides how each event of a key runs: together with the key's others, alone, or later from its mailbox. */
export class Runner {
  readonly #parts: RunnerParts;
  /** Whether a route's handlers have ever returned a promise. Until that is known, its events run alone. */
  readonly #isAsync = new WeakMap<Route, boolean>();
  /** The async turns that the open round waits for. Their events are neither answered nor in a mailbox. */
  #prompt: AsyncTurn[] = [];
  readonly #underWay: UnderWay;
  /** Events that have ended in the turn that is running. */
  #finished = 0;

  readonly #round: Round;
  /** The last route that was found to be synchronous. */
  #syncRoute: Route | undefined;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
    this.#round = new Round(parts.stage, parts.outcomes);
    this.#underWay = new UnderWay(parts.stage.around, parts.mailboxes, parts.suspects);
  }

  /**
   * Runs new events. Each chain is of another key. It yields whenever promises should get one step further: an async
   * handler that waits for nothing outside then ends within the batch, and its event needs no mailbox.
   */
  *runChains(chains: readonly Arrival[]): Generator<void, void> {
    for (let start = 0; start < chains.length; start += roundKeys) {
      this.#runRound(chains, start, Math.min(start + roundKeys, chains.length));
      while (this.#prompt.length > 0) {
        this.#parts.suspects.markWaiting();
        for (let step = 0; step < promptStepsMax && !this.#prompt.every(hasEnded); step++) yield;
        this.#goOn();
      }
    }
  }

  /** Runs and commits the event of a timer. */
  runDue(arrival: Arrival): void {
    this.#runChain(arrival);
    this.#round.commit();
  }

  /** Commits the async turns that have ended. */
  commitEnded(): void {
    for (const [mailbox, ended] of this.#underWay.ended) {
      this.#underWay.ended.delete(mailbox);
      this.#conclude(ended, mailbox);
    }
  }

  /** For a batch that will never be finished. */
  abandon(): void {
    for (const { turn } of this.#prompt.splice(0)) turn.drop();
  }

  /** Runs events that have been waiting, a key at a time in turn. */
  runMail(): void {
    const { mailboxes, stage } = this.#parts;
    let left = batchMailMax;
    let passedOver = 0;
    for (const mailbox of mailboxes.ready) {
      if (stage.around.isCongested() || this.#underWay.isFull) return;
      if (left-- === 0) {
        if (passedOver < batchMailMax) stage.around.wake();
        return;
      }
      stage.around.beforeTurn(mailbox.slot);
      const arrival = mailboxes.first(mailbox);
      stage.routing.place(stage.around.app, arrival);
      if (this.#mustWait(arrival)) passedOver++;
      else this.#runAlone(arrival, mailbox);
      this.#endTurn(mailbox.slot, arrival.key);
    }
  }

  #runRound(chains: readonly Arrival[], start: number, end: number): void {
    const { around, cells } = this.#parts.stage;
    for (let index = start; index < end; index++) around.rows.foreseeState(chains[index]!.slot);
    for (let index = start; index < end; index++) {
      const first = chains[index]!;
      const unit = first.route?.steps[0]?.unit;
      if (unit && first.key !== undefined) first.cell = new Cell(unit, first.slot, first.key, cells).find();
    }
    for (let index = start; index < end; index++) this.#runChain(chains[index]!);
    this.#round.commit();
  }

  /** Runs a key's events, up to one that the round has to wait for. */
  #runChain(first: Arrival | undefined): void {
    const { mailboxes, stage, once, outcomes } = this.#parts;
    const waitedFor = this.#prompt.length;
    for (let arrival = first; arrival && this.#prompt.length === waitedFor; ) {
      const current: Arrival = arrival;
      arrival = current.next;
      stage.around.beforeTurn(current.slot);
      const claims = current.once !== undefined && current.onward === undefined;
      if (claims && !once.claim(current)) outcomes.waiting(current);
      else if (mailboxes.of(current) || (stage.around.isCongested() && current.onward === undefined))
        this.#keep(current);
      else if (claims || !this.#canShare(current)) this.#runAlone(current, undefined);
      else arrival = this.#runTogether(current);
      this.#endTurn(current.slot, current.key);
    }
  }

  /** Ends the round's wait, and runs the events that stood behind those it waited for. */
  #goOn(): void {
    const waitedFor = this.#prompt;
    this.#prompt = [];
    for (const started of waitedFor) {
      if (hasEnded(started)) this.#conclude(started, undefined);
      else {
        this.#underWay.add(started, this.#keep(started.arrival));
        this.#parts.stage.around.splitIfLarge(started.arrival.slot);
      }
    }
    for (const { arrival } of waitedFor) this.#runChain(arrival.next);
    this.#round.commit();
  }

  #endTurn(slot: number, key: string | undefined): void {
    const events = this.#finished;
    this.#finished = 0;
    this.#parts.stage.around.betweenTurns(slot, key, events);
  }

  #canShare(arrival: Arrival): boolean {
    if (arrival.alone || arrival.suspect || arrival.failure || arrival.onward !== undefined) return false;
    const route = arrival.route!;
    if (route !== this.#syncRoute && !route.isQuery && this.#isAsync.get(route) === false) this.#syncRoute = route;
    return arrival.once === undefined && route === this.#syncRoute;
  }

  #wentAsync(route: Route): void {
    this.#isAsync.set(route, true);
    this.#syncRoute = undefined;
    this.#round.giveAway();
  }

  #mustWait(arrival: Arrival): boolean {
    return arrival.suspect && this.#parts.suspects.mustWait(arrival.id);
  }

  /** The usual case. Returns the first event that is still to run. */
  #runTogether(first: Arrival): Arrival | undefined {
    const turn = this.#round.turn();
    let last = first;
    let events = 1;
    let isStaging = false;
    try {
      for (; ; last = last.next, events++) {
        const promise = turn.run(last);
        if (promise) {
          this.#wentAsync(last.route!);
          if (last === first) this.#await(turn, promise, first, undefined);
          else {
            promise.catch(() => {});
            turn.drop();
          }
          return last === first ? first.next : separate(first);
        }
        if (!last.next || turn.outputBytes > turnBytesMax || !this.#canShare(last.next)) break;
      }
      isStaging = true;
      turn.stage();
    } catch (error) {
      // The events before the one that threw run again, each in a turn of its own. Which of several left a state
      // that cannot be stored is found the same way.
      const failure = this.#failureOf(turn, error, last);
      if (!isStaging || last === first) last.failure = failure;
      return separate(first);
    }
    const rest = last.next;
    last.next = undefined;
    this.#finished += events;
    this.#round.add(first);
    if (rest) this.#round.commit();
    return rest;
  }

  /** `mailbox` is the one that the event is the first of, if it has been waiting. */
  #runAlone(arrival: Arrival, mailbox: Mailbox | undefined): void {
    const { timers, suspects, outcomes, mailboxes } = this.#parts;
    const { route } = arrival;
    const isStale = arrival.timer !== undefined && !timers.stillStands(arrival);
    if (isStale || (arrival.onward !== undefined && !arrival.failure)) {
      if (!isStale) outcomes.passOn(arrival);
      if (mailbox) mailboxes.removeFirst(mailbox, arrival);
    } else if (arrival.failure) this.#fail(arrival, arrival.failure, mailbox);
    else if (arrival.suspect && suspects.isGuilty(arrival.id)) {
      const failure = unitFailure(route!.steps[0]!.unit, arrival, 'it killed or hung its node');
      this.#fail(arrival, { ...failure, attempts: 1 }, mailbox);
    } else if (!mailbox && (this.#underWay.isFull || this.#mustWait(arrival))) this.#keep(arrival);
    else this.#takeTurn(arrival, route!, mailbox);
  }

  #takeTurn(arrival: Arrival, route: Route, mailbox: Mailbox | undefined): void {
    const turn = this.#round.turn();
    let promise: Promise<void> | undefined;
    try {
      promise = arrival.suspect ? this.#runSuspect(turn, arrival) : turn.run(arrival);
      if (!promise && !route.isQuery) turn.stage();
    } catch (error) {
      this.#fail(arrival, this.#failureOf(turn, error, arrival), mailbox);
      return;
    }
    if (promise) this.#wentAsync(route);
    else if (!this.#isAsync.has(route)) this.#isAsync.set(route, false);
    if (promise) this.#await(turn, promise, arrival, mailbox);
    else this.#commit(turn, arrival, mailbox);
  }

  #runSuspect(turn: Turn, arrival: Arrival): Promise<void> | undefined {
    const timeoutMs = arrival.route!.steps.reduce((sum, { unit }) => sum + unit.timeoutMs, 0);
    return this.#parts.suspects.run(arrival.id, arrival.suspicion, timeoutMs, () => turn.run(arrival));
  }

  #await(turn: Turn, promise: Promise<void>, arrival: Arrival, mailbox: Mailbox | undefined): void {
    const started = new AsyncTurn(turn, arrival, promise);
    if (!mailbox && mayKeepRoundWaiting(arrival)) this.#prompt.push(started);
    else this.#underWay.add(started, mailbox ?? this.#keep(arrival));
  }

  #conclude({ turn, arrival, ending }: AsyncTurn, mailbox: Mailbox | undefined): void {
    this.#parts.stage.around.beforeTurn(arrival.slot);
    if (ending === 'staged') this.#commit(turn, arrival, mailbox);
    else this.#fail(arrival, this.#failureOf(turn, ending!.thrown, arrival), mailbox);
    this.#round.takeBack(turn);
    this.#endTurn(arrival.slot, arrival.key);
  }

  #commit(turn: Turn, arrival: Arrival, mailbox: Mailbox | undefined): void {
    const { stage, outcomes, mailboxes } = this.#parts;
    turn.staging.write(stage.around.rows, arrival.slot);
    outcomes.succeed(arrival, turn.staging.writer.buffer);
    this.#finished++;
    if (mailbox) mailboxes.removeFirst(mailbox, arrival);
  }

  #fail(arrival: Arrival, failure: UnitFailure, waitingIn: Mailbox | undefined): void {
    const { stage, outcomes, mailboxes } = this.#parts;
    if (++arrival.tries >= failure.attempts) {
      outcomes.fail(arrival, failure);
      this.#finished++;
      if (waitingIn) mailboxes.removeFirst(waitingIn, arrival);
      return;
    }
    if (waitingIn) mailboxes.replaceFirst(waitingIn, arrival);
    const mailbox = waitingIn ?? this.#keep(arrival);
    const delayMs = Math.min(backOffFirstMs * 2 ** (arrival.tries - 1), backOffMaxMs);
    const retry = (): void => {
      mailboxes.resume(mailbox);
      stage.around.wake();
    };
    mailboxes.suspend(mailbox, stage.around.clock.after(delayMs, retry, 'back-off'));
  }

  #keep(arrival: Arrival): Mailbox {
    if (arrival.home) this.#parts.once.write(arrival.home);
    const mailbox = this.#parts.mailboxes.add(arrival);
    if (arrival.suspect) mailbox.suspectsEnd = mailbox.end;
    this.#parts.outcomes.waiting(arrival);
    return mailbox;
  }

  #failureOf(turn: Turn, thrown: unknown, arrival: Arrival): UnitFailure {
    if (thrown instanceof Bug) throw thrown;
    return turn.fail(thrown, arrival);
  }
}

/**
 * Suspects and timers need their mailboxes. So does a keyless event with an idempotency key: its claim is written
 * already, and must not be sealed without it.
 */
function mayKeepRoundWaiting({ suspect, timer, home, key }: Arrival): boolean {
  return !suspect && timer === undefined && (key !== undefined || !home);
}

function hasEnded({ ending }: AsyncTurn): boolean {
  return ending !== undefined;
}

/** Gives each event of the chain a turn of its own. */
function separate(first: Arrival): Arrival {
  for (let arrival: Arrival | undefined = first; arrival; arrival = arrival.next) arrival.alone = true;
  return first;
}
