import type { Failure } from '../base/errors.ts';

/** The first byte of the answer to an event. */
export const Status = {
  /** Committed, and there is nothing to tell. */
  done: 0,
  /** Committed. The flow's one reply follows, and the flow has ended. */
  reply: 1,
  /** Committed. The first hop's `Report` follows. */
  report: 2,
  /** Committed, but not yet run. Reports will come by themselves. */
  waiting: 3,
  /** Not a valid event. A `Failure` follows. */
  rejected: 4,
  /** Not taken: the slot is not served here now. Nor is any later event for it, until the sender starts over. */
  refused: 5,
  /** Like `refused`, because of a backlog. */
  busy: 6,
} as const;
export type Status = (typeof Status)[keyof typeof Status];

/** What one hop of a flow did, for the client that started it. */
export interface Report {
  /** The hop's event id. */
  readonly id: string;
  /** Whether it is the event that the client sent. */
  readonly first: boolean;
  /** False if the event failed, or was only passed on to its key's slot. */
  readonly applied: boolean;
  /** Encoded. */
  readonly replies: readonly Buffer[];
  /** The ids of the hops that it caused and that will report in their turn. */
  readonly next: readonly string[];
  readonly failure?: Failure | undefined;
}

/** A report on its way to a client, which acknowledges it by `name`. */
export interface Dispatch {
  readonly name: string;
  readonly flow: number;
  readonly report: Report;
}
