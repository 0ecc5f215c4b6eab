import type { Route } from '../../app/app.ts';
import { decode } from '../../base/codec.ts';
import type { Status } from '../../wire/answer.ts';
import type { Entry } from '../../wire/entry.ts';
import { Suspicion } from '../../wire/events-frame.ts';
import type { Profile } from '../admission.ts';
import type { Pool } from '../concurrency/pool.ts';
import type { Answers } from '../inbound/answers.ts';
import type { Claim } from '../tables/idempotency.ts';
import type { MailQueue } from '../tables/mailbox.ts';
import type { EventFailure } from './failures.ts';
import type { KeyedState } from './keyed-state.ts';

/** The scheduler's record of one event, from a connection, a mailbox or a timer, until it has run or is put away. */
export class Task {
  /** Replaced once, if the event claims an idempotency key. */
  event: Entry;
  suspicion: Suspicion;
  /** Whether a crash or a move may have cut an earlier run of it short. */
  mayHaveRun: boolean;
  /** Whether its row says that it cannot have run. Only that of a step's attempt which waits for a permit does. */
  isUnbegun = false;
  /** Resolves once that row's correction is committed. */
  begun: Promise<void> | undefined = undefined;
  /** Where it waits, if it is in a mailbox. */
  queue: MailQueue | undefined = undefined;
  /** The row of the timer that fired it. */
  timer: string | undefined = undefined;
  /** Failed tries so far. */
  tries = 0;
  /** On the wall clock: when its back-off ends, if it has had one. */
  retryMs = 0;
  /** That of its last attempt, once its route is a `.failed` handler. */
  lastFailure: EventFailure | undefined = undefined;
  /** What it holds of `concurrency` limits, until its turn has begun. */
  permits: Pool[] | undefined = undefined;
  /** Its idempotency key, until that is written. */
  claim: Claim | undefined = undefined;

  route: Route | undefined = undefined;
  /** The key behind whose other events it takes its turn. */
  key: string | undefined = undefined;
  /** Where it must go instead, if this is not its key's slot. */
  onward: number | undefined = undefined;
  /** Set if it is known to fail without being run. */
  failure: EventFailure | undefined = undefined;
  /** The decoded payload, until a handler takes it. */
  payload: unknown = undefined;
  /** The state of its first unit, if that was sought together with those of its group. Its turn takes it. */
  firstState: KeyedState | undefined = undefined;
  /** Set once its handlers have run. */
  profile: Profile | undefined = undefined;
  /** It has succeeded, or failed for good. */
  isFinished = false;
  /** The `traceparent` of the span in which it ran last. */
  span: string | undefined = undefined;

  #answers: Answers | undefined;
  readonly #index: number;

  /** With `answers`, its sender waits for an answer to the event at this index of its frame. */
  constructor(event: Entry, suspicion: Suspicion, answers?: Answers, index = 0) {
    this.event = event;
    this.suspicion = suspicion;
    this.mayHaveRun = suspicion !== Suspicion.none;
    this.#answers = answers;
    this.#index = index;
  }

  get attempt(): number {
    return this.lastFailure ? this.tries : this.tries + 1;
  }

  get isUnanswered(): boolean {
    return this.#answers !== undefined;
  }

  /** A payload that nobody else has, since a handler may change it. */
  takePayload(): unknown {
    const { payload, event } = this;
    this.payload = undefined;
    return payload === undefined ? decode(event.source, event.start, event.end) : payload;
  }

  /** Gives the sender its answer, unless it has one. */
  answer(status: Status, source?: Buffer, start?: number, end?: number): void {
    this.#answers?.add(this.event, this.#index, status, this.key, source, start, end);
    this.#answers = undefined;
  }

  refuse(status: Status): void {
    this.#answers!.refuse(this.event, this.#index, status);
    this.#answers = undefined;
  }
}
