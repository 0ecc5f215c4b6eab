// What is kept of a run: all that its function has asked for and been given, in order, so that it can be replayed.
import { decode } from '../../base/codec.ts';
import { type ErrorCode, PermanentError, SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { copyOf, Writer } from '../../base/writer.ts';
import type { BigList } from '../big-list.ts';

export type StepKind = 'call' | 'step' | 'sleep' | 'wait' | 'undo';
export type RunStatus = 'running' | 'done' | 'failed';

/** What can be kept of an error. */
export interface KeptError {
  readonly name: string;
  readonly message: string;
  readonly code?: string | number;
  readonly cause?: KeptError;
}

/** One thing that the function asked for. The first of a run stands for its start. */
export interface StepRecord {
  readonly kind: StepKind | 'start';
  readonly name: string;
  /** Of its payload, and of the random numbers drawn before it. */
  readonly print: number;
  /** The function's activation that asked for it, from 0. */
  readonly askedIn: number;
  /** For an undo, nothing until it is sent. */
  startMs?: number | undefined;
  endMs?: number | undefined;
  /** The activation that it began by ending, and that one's `work.now()`. */
  woke?: readonly [activation: number, nowMs: number] | undefined;
  /** Encoded: its result, or the payload of a start or an undo. */
  value?: Buffer | undefined;
  /** A step's last so far, or the first in a call's flow. */
  error?: KeptError | undefined;
  /** By depth: the hops of a call's flow that have yet to answer. Below zero if some have overtaken their causes. */
  open?: number[];
  /** A step's attempts that have failed. */
  tries?: number;
  hasTimer?: boolean;
  /** An attempt may have been cut short, so the next is made even if the run is stopping. */
  isInDoubt?: boolean;
}

export interface RunRecord {
  readonly id: string;
  readonly version: number;
  /** The `traceparent` under which all its spans go. */
  readonly parent?: string;
  /** That of the event which started it. */
  readonly subject?: string;
  status: RunStatus;
  /** Changes whenever the function goes on. One in memory with another stamp is ahead of the record, or behind it. */
  stamp: string;
  /** The function's last activation. */
  activation: number;
  /** In the state's own row while they are few and small. */
  steps: StepRecord[] | BigList<StepRecord>;
  bytes: number;
  /** How many calls, undos and attempts are under way, and how many timers are set. */
  busy: number;
  timers: number;
  /** Indexes of steps: those that have ended and not woken the function, those that wait for events, and those due an attempt. */
  ended: number[];
  waits: number[];
  due: number[];
  /** Each a `Waiter`, encoded: only the last turn needs more. */
  waiters: Buffer[];
  /** Set once it is failing. From activation `from` on, the function can only register undos. */
  stop?: { readonly message: string; readonly from: number; isCancelled: boolean; isForced?: boolean };
  /** The index of the undo that was sent last. */
  undoing?: number;
  /** Why its function cannot go on. */
  paused?: string | undefined;
  result?: Buffer | undefined;
  endMs?: number | undefined;
  early?: EarlyEvents | undefined;
  /** How many events have come early. */
  received?: number;
  /** Whether a dead letter's retry has started it, so that its failure is one again. */
  readonly isRetry?: boolean;
}

/** By event: those that came before their `wait`, numbered across all kinds. */
export interface EarlyEvents {
  [event: `early ${string}`]: BigList<readonly [number: number, payload: Buffer]>;
}

/** A step as clients see it. */
export interface RunStep {
  readonly kind: StepKind;
  /** Of its event, or its own. */
  readonly name: string;
  readonly status: RunStatus;
  readonly startedAt: number;
  readonly endedAt?: number;
  /** Also that of the last attempt, while it waits for the next. */
  readonly error?: string;
}

/** A run as clients see it. It is `running` until its undos have been sent. */
export interface Run<Result = unknown> {
  readonly status: RunStatus;
  readonly result?: Result;
  readonly error?: string;
  /** Why it cannot go on, while the code does not match its record. */
  readonly paused?: string;
  readonly version: number;
  readonly startedAt: number;
  readonly endedAt?: number;
  readonly steps: readonly RunStep[];
}

/** Whether the run has been given such an event and not taken it, or may yet send one as an undo. */
export function holdsEvent({ early, steps }: RunRecord, event: string): boolean {
  if (early?.[`early ${event}`]?.length) return true;
  return [...steps].some(({ kind, name, startMs }) => kind === 'undo' && name === event && startMs === undefined);
}

export function viewOf({ status, result, stop, paused, version, endMs, steps }: RunRecord): Run {
  const shown: RunStep[] = [];
  for (const { kind, name, startMs, endMs, error } of steps) {
    if (kind === 'start' || startMs === undefined) continue;
    const status = endMs === undefined ? 'running' : error ? 'failed' : 'done';
    shown.push({
      kind,
      name,
      status,
      startedAt: startMs,
      ...(endMs && { endedAt: endMs }),
      ...(error && { error: error.message }),
    });
  }
  const undos = shown.filter(({ kind }) => kind === 'undo').reverse();
  return {
    status,
    ...(result && { result: decode(result) }),
    ...(stop && { error: stop.message }),
    ...(paused && { paused }),
    version,
    startedAt: steps.at(0)!.startMs!,
    ...(endMs && { endedAt: endMs }),
    steps: [...shown.filter(({ kind }) => kind !== 'undo'), ...undos],
  };
}

const scratch = new Writer();

/** Values are kept encoded, so that the function cannot change its own record. Throws for one that cannot be stored. */
export function encoded(value: unknown, what: string): Buffer {
  scratch.length = 0;
  const size = scratch.value(value, what, limits.eventBytes);
  return copyOf(scratch.buffer, scratch.length - size, scratch.length);
}

const keptTextMax = 2000;

export function keptError(error: Error, causesLeft = 3): KeptError {
  const text = (value: unknown): string => String(value).slice(0, keptTextMax).toWellFormed();
  const { name, message, code, cause } = error as Error & { code?: unknown };
  return {
    name: text(name),
    message: text(message),
    ...(typeof code === 'number' ? { code } : typeof code === 'string' && { code: text(code) }),
    ...(cause instanceof Error && causesLeft > 0 && { cause: keptError(cause, causesLeft - 1) }),
  };
}

/** The function gets this also the first time, so that a replay cannot take another branch. */
export function errorOf({ name, message, code, cause }: KeptError): Error {
  if (name === 'SlotmeshError') return new SlotmeshError(code as ErrorCode, message, 'unknown');
  const error = new (name === 'PermanentError' ? PermanentError : Error)(message, cause && { cause: errorOf(cause) });
  // With our frames, it would be taken for our own fault if it is still unhandled when the function comes to rest.
  return Object.assign(error, { name, stack: `${name}: ${message}` }, code !== undefined && { code });
}
