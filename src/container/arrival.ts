import type { Route } from '../app/app.ts';
import { decode } from '../base/codec.ts';
import type { Failure } from '../base/errors.ts';
import type { Reader } from '../base/reader.ts';
import type { Status } from '../wire/answer.ts';
import { Entry } from '../wire/entry.ts';
import { Suspicion } from '../wire/events-frame.ts';
import type { Cell } from './cell.ts';

/** Something that a handler asked for, to be done if its event commits. Its bytes are in the turn's writer. */
export class Output {
  kind: 'reply' | 'emit' | 'publish' | 'timer' | 'cancel' = 'reply';
  /** The event's name, or the timer's row. */
  name = '';
  /** The slot that it goes to, or when the timer is due. */
  target = 0;
  start = 0;
  end = 0;
  /** The same event's next one. */
  next: Output | undefined = undefined;
}

export interface UnitFailure extends Failure {
  readonly unit: string | undefined;
  /** How many tries the unit allows. */
  readonly attempts: number;
}

/** The sender's side of an arrival. It gets one answer, which leaves when the open batch is committed. */
export interface Answers {
  add(arrival: Arrival, status: Status, source?: Buffer, start?: number, end?: number): void;
}

/** An event at its slot, from a frame, a mailbox or a timer. */
export class Arrival extends Entry {
  readonly slot: number;
  /** Set while its sender waits for an answer. */
  answers: Answers | undefined;
  /** Its place in its frame. */
  index: number;
  route: Route | undefined;
  /** The key behind whose other events it takes its turn. */
  key: string | undefined;
  /** The upper bits of its key's hash, which its slot does not tell. */
  keyHash: number;
  /** Where it must go instead, if this is not its key's slot. */
  onward: number | undefined;
  /** The row of the timer that fired it. */
  timer: string | undefined;
  /** The next event of the same key in this batch. */
  next: Arrival | undefined;
  /** It must have a turn to itself. */
  alone: boolean;
  suspicion: Suspicion;
  /** Failed tries so far. */
  tries: number;
  /** Set once it is known to fail, so that it is not run. */
  failure: UnitFailure | undefined;
  /** The first of them. */
  outputs: Output | undefined;
  /** The decoded payload, until a handler takes it. */
  payload: unknown;
  /** Its first unit's cell, if that was looked up ahead, until a turn takes it. */
  cell: Cell | undefined;
  /** The `traceparent` of the span in which it ran last. */
  span: string | undefined;

  constructor(reader: Reader, slot: number, sender: string, number: number, previous?: Arrival) {
    super(reader, sender, number, previous);
    this.slot = slot;
    this.answers = undefined;
    this.index = 0;
    this.route = undefined;
    this.key = undefined;
    this.keyHash = 0;
    this.onward = undefined;
    this.timer = undefined;
    this.next = undefined;
    this.alone = false;
    this.suspicion = Suspicion.none;
    this.tries = 0;
    this.failure = undefined;
    this.outputs = undefined;
    this.payload = undefined;
    this.cell = undefined;
    this.span = undefined;
  }

  /** Whether it was under way on a node that was then lost. */
  get suspect(): boolean {
    return this.suspicion !== Suspicion.none;
  }

  /** A payload that nobody else has, since a handler may change it. */
  takePayload(): unknown {
    const { payload } = this;
    this.payload = undefined;
    return payload === undefined ? decode(this.source, this.start, this.end) : payload;
  }

  /** Gives the sender its answer, unless it has one. */
  answer(status: Status, source?: Buffer, start?: number, end?: number): void {
    this.answers?.add(this, status, source, start, end);
    this.answers = undefined;
  }
}
