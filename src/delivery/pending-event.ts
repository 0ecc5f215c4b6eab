import { Writer } from '../base/writer.ts';
import { Suspicion } from '../wire/events-frame.ts';

export const Mark = {
  /** An earlier sending was never answered, so it may have been applied. */
  inDoubt: 1,
  /** Last refused because of a backlog. */
  metBacklog: 2,
  /** The producer is done with it. */
  finished: 4,
  /** Its caller has had a result, and wants no other. */
  ended: 8,
  /** It was in flight to a node that was then lost, and may be what killed it. */
  suspect: 16,
  /** That node had been silent for long enough to have hung. */
  mayHang: 32,
} as const;

/** One event in a producer's care. Its entry is in `source` from `start` to `end`. */
export class PendingEvent<Completion = unknown> {
  readonly sender: string;
  readonly number: number;
  /** Negative while its client holds it back to learn its slot. */
  slot: number;
  source: Buffer;
  start: number;
  end: number;
  /** Whatever the producer's user wants back with the answer. */
  readonly completion: Completion;
  /** Tells it from others with the same completion. */
  context: unknown;
  /** Its place in the order of sending, from 1. */
  order: number;
  /** The frame that it is in, which has no body once it has been sent. */
  frame: { readonly body: unknown } | undefined;
  /** `Mark`s. One field for all, because pending events in flight are most of what the collector has to move. */
  marks: number;

  constructor(
    sender: string,
    number: number,
    slot: number,
    source: Buffer,
    start: number,
    end: number,
    completion: Completion,
  ) {
    this.sender = sender;
    this.number = number;
    this.slot = slot;
    this.source = source;
    this.start = start;
    this.end = end;
    this.completion = completion;
    this.context = undefined;
    this.order = 0;
    this.frame = undefined;
    this.marks = 0;
  }

  get mayHaveArrived(): boolean {
    return this.is(Mark.inDoubt) || (this.frame !== undefined && this.frame.body === undefined);
  }

  get suspicion(): Suspicion {
    return !this.is(Mark.suspect) ? Suspicion.none : this.is(Mark.mayHang) ? Suspicion.crashOrHang : Suspicion.crash;
  }

  is(marks: number): boolean {
    return (this.marks & marks) !== 0;
  }

  mark(marks: number, holds = true): void {
    this.marks = holds ? this.marks | marks : this.marks & ~marks;
  }
}

const arenaBytes = 64 * 1024;

/** Hands out a writer that many entries share, so that none needs a buffer of its own. */
export class Arena {
  #writer = new Writer(arenaBytes);

  /** What was written before stays where it is. */
  next(): Writer {
    if (this.#writer.length > arenaBytes - 2048) this.#writer = new Writer(arenaBytes);
    return this.#writer;
  }
}
