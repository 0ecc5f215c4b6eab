import { type AnyEvent, type EventType, event } from '../event.ts';
import type { Policy } from '../policy.ts';
import { Executions } from './executions.ts';
import type { Answer, RunHost } from './host.ts';
import type { KeptError } from './record.ts';
import type { Work } from './work.ts';

/** Names a run. Its key may have had others before it. */
export interface OfRun {
  readonly key: string;
  readonly run: string;
}

export interface Wake extends OfRun {
  /** Of the step whose timer it is. 0 is the run's own timeout. */
  readonly index: number;
  readonly parent?: string;
}

/** One attempt at a step. */
export interface Attempt extends OfRun {
  readonly index: number;
  readonly name: string;
  readonly attempt: number;
  /** Nothing for the default. */
  readonly policy?: Policy;
  /** The run's, in the turn that sent it. */
  readonly stamp: string;
  readonly isInDoubt?: boolean;
}

/** An attempt's reply. It is `skipped` if the run is stopping, or the code does not lead to the step. */
export type AttemptReply =
  | { readonly value: Buffer }
  | { readonly error: KeptError; readonly retryAfterMs?: number }
  | { readonly skipped: 'stopping' | 'no code' };

export interface Cancelling {
  readonly key: string;
  readonly force?: boolean;
}

type Cancel = EventType<Cancelling, Cancelling, boolean>;

function ownEvent<Type>(workflow: string, role: string, key?: 'key'): Type {
  return { ...event<{ key: string }>(`${workflow}:${role}`, { key }), isPrivate: true } as Type;
}

/** Replies whether the key had a run under way. */
export const cancelEventOf = (workflow: string): Cancel => ownEvent(workflow, 'cancel', 'key');

/** A workflow's function and options, and the events that its unit sends to itself. */
export class Definition {
  readonly name: string;
  readonly start: AnyEvent;
  readonly fn: (payload: never, work: Work) => unknown;
  readonly version: number;
  readonly timeoutMs: number | undefined;
  readonly waitsFor: readonly AnyEvent[];
  readonly answer: EventType<Answer>;
  readonly wake: EventType<Wake>;
  readonly resume: EventType<OfRun>;
  readonly cancel: Cancel;
  /** It has no key, so a run's steps wait neither for each other nor for the run. */
  readonly attempt: EventType<Attempt, Attempt, AttemptReply>;

  readonly #executions = new WeakMap<RunHost['node'], Executions>();

  constructor(
    name: string,
    start: AnyEvent,
    fn: Definition['fn'],
    options: Pick<Definition, 'version' | 'timeoutMs' | 'waitsFor'>,
  ) {
    this.name = name;
    this.start = start;
    this.fn = fn;
    this.version = options.version;
    this.timeoutMs = options.timeoutMs;
    this.waitsFor = options.waitsFor;
    this.answer = ownEvent(name, 'answer', 'key');
    this.wake = ownEvent(name, 'wake', 'key');
    this.resume = ownEvent(name, 'resume', 'key');
    this.cancel = cancelEventOf(name);
    this.attempt = ownEvent(name, 'step');
  }

  titleOf(key: string, step?: string): string {
    return `${step === undefined ? '' : `step "${step}" of `}workflow "${this.name}" for key ${JSON.stringify(key)}`;
  }

  executionsOn({ node }: RunHost): Executions {
    if (!this.#executions.has(node)) this.#executions.set(node, new Executions());
    return this.#executions.get(node)!;
  }
}
