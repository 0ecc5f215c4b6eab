// What a workflow needs of the node that runs it, beyond what any unit has. Other units never see it.
import type { Failure } from '../../base/errors.ts';
import type { Clock } from '../../base/world.ts';
import type { TimedContext } from '../windows/event-time.ts';

/** The step of a run that waits for a flow. Each of the flow's hops answers it with an event. */
export interface Caller {
  readonly slot: number;
  /** The name of the answer's event. */
  readonly event: string;
  readonly key: string;
  readonly run: string;
  readonly index: number;
}

/** What a run's calls take over from its start, whatever has woken it since. */
export interface Inherited {
  readonly parent?: string | undefined;
  readonly subject?: string | undefined;
}

/** A dead letter that was not written, because its failure went to a run. */
export interface UnwrittenLetter {
  readonly slot: number;
  readonly row: Buffer;
}

/** What one hop of a call's flow did. */
export interface Answer extends Pick<Caller, 'key' | 'run' | 'index'> {
  /** 1 for the event that was called. */
  readonly depth: number;
  /** How many hops it has caused that will answer too. */
  readonly caused: number;
  /** Its first, encoded. */
  readonly reply?: Buffer;
  readonly failure?: Failure;
  readonly letter?: UnwrittenLetter;
}

/** Where the outcome of a flow goes that a run has taken over. It is stored with the run. */
export interface Waiter {
  /** Of the hop that the run stands for. */
  readonly id: string;
  readonly depth: number;
  readonly origin: string;
  readonly flow: number;
  readonly idempotencyRow?: { readonly slot: number; readonly name: string; readonly first: boolean } | undefined;
  readonly caller?: Caller | undefined;
}

/** The start of a failed run, as a dead letter would send it again. */
export interface Restart {
  readonly event: string;
  readonly id: string;
  readonly payload: Buffer;
  readonly subject: string | undefined;
}

/** How a turn's event has come. */
export interface Arrival {
  /** The same on a retry. */
  readonly id: string;
  readonly caller: Caller | undefined;
  readonly isTick: boolean;
  /** Whether a dead letter's retry has sent it, or a run that such a retry has started. */
  readonly isAgain: boolean;
}

/** What the test kit changes. */
export interface Rehearsal {
  /** What runs in place of a step's function. */
  fakeOf(workflow: string, step: string): ((attempt: never) => unknown) | undefined;
}

export interface RunHost {
  /** The same object for all turns of one incarnation of a node. */
  readonly node: { readonly clock: Clock; readonly rehearsal: Rehearsal | undefined; newId(): string };
  readonly arrival: Arrival;
  /** The `traceparent` of this turn's span. */
  readonly span: string | undefined;
  /** Whether a crash or a move may have cut an earlier run of this event short. */
  readonly mayHaveRun: boolean;
  /** For an attempt that has waited for a permit: resolves once every copy knows that it may have run. */
  readonly begun: Promise<void> | undefined;
  /** The name under which an event is stored and sent, whatever it is called now. It outlives the turn. */
  readonly storedName: (event: string) => string;
  /** Starts a flow whose hops answer the caller. `bytes` is the payload, encoded. */
  call(event: string, payload: unknown, bytes: Buffer, caller: Omit<Caller, 'slot'>, inherited: Inherited): void;
  /** Keeps this event's flow open until `resolve`. Nothing if nobody waits for it. */
  defer(): Waiter | undefined;
  /** Ends a flow that was deferred, with an encoded reply. */
  resolve(waiter: Waiter, reply: Buffer): void;
  /** The same with a failure. `restart` is a dead letter if the waiter's run says so, or if there is no waiter. */
  reject(waiter: Waiter | undefined, failure: Failure, restart?: Restart): void;
  /** Logs a failure as that of a handler is, and returns its message. */
  logFailure(title: string, thrown: unknown): string;
  writeLetter(letter: UnwrittenLetter): void;
  /** For a stateless handler: its unit's state for a key of this slot, as it is now. */
  peek(key: string): unknown;
}

export const runHost = Symbol('runHost');

export interface RunContext<State> extends TimedContext<State> {
  readonly [runHost]: RunHost;
}
