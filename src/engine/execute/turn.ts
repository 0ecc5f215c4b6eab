import type { Step } from '../../app/app.ts';
import type { Recurrence } from '../../app/cron.ts';
import { shownName } from '../../app/renames.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import type { Alarm } from '../../app/windows/event-time.ts';
import type { Caller, Inherited, Rehearsal, Restart, Waiter } from '../../app/workflows/host.ts';
import { Bug, type Failure, SlotmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { tooLarge } from '../../base/plain.ts';
import type { Tracer } from '../../base/tracer.ts';
import type { Cancel, Log } from '../../base/world.ts';
import { lastingIdOf, type Trace } from '../../wire/entry.ts';
import type { Permits } from '../concurrency/permits.ts';
import type { LocalTime } from '../event-time/local-time.ts';
import type { Owners } from '../owners.ts';
import { HandlerContext } from './context.ts';
import { type EventFailure, type FailureLog, unitFailure } from './failures.ts';
import { KeyedState, type StateSource } from './keyed-state.ts';
import type { Routing } from './routing.ts';
import type { Staging } from './staging.ts';
import type { Task } from './task.ts';

/** What handlers can read and call. Nothing in it writes. */
export interface TurnParts extends StateSource {
  readonly routing: Routing;
  readonly localTime: LocalTime;
  readonly permits: Permits;
  readonly failures: FailureLog;
  readonly owners: Owners;
  readonly rehearsal: Rehearsal | undefined;
  readonly log: Log;
  readonly tracer?: Tracer | undefined;
}

/** What each kind of output is for. Its `name` is that of an event, unless this says otherwise. */
export interface Targets {
  reply: 0;
  emit: 0;
  /** An emit for which the flow's caller does not wait. */
  aside: 0;
  /** The slot that one of the cluster's own events goes to. */
  own: number;
  /** The name of these three is the timer's row. */
  timer: number | Alarm;
  schedule: { readonly recurrence: Recurrence; readonly firstMs: number };
  cancel: 0;
  /** The name is the unit to which the event goes once more. */
  alone: 0;
  call: { readonly slot: number; readonly caller: Caller } & Inherited;
  /** An event with a trace of its own, for which its cause's flow does not wait. */
  relay: { readonly slot: number; readonly trace: Trace };
  /** Has no name. It ends another flow of the event's client, which would have begun with a relayed event. */
  refusal: { readonly flow: number; readonly failure: Failure };
  /** The name is the id of a hop that will report later. */
  defer: 0;
  /** The name is the workflow's. */
  resolve: { readonly waiter: Waiter | undefined; readonly failure?: Failure; readonly restart?: Restart | undefined };
}

/** Something that a handler asked for, to be done if its event commits. Its bytes are in the turn's writer. */
export type Output = { [Kind in keyof Targets]: OutputOf<Kind> }[keyof Targets];

export interface OutputOf<Kind extends keyof Targets> {
  readonly kind: Kind;
  readonly name: string;
  readonly target: Targets[Kind];
  readonly start: number;
  /** Emits are kept as runs, which grow. */
  end: number;
  count: number;
  next: Output | undefined;
}

/** About what a record spends on an output besides its name and payload. */
const outputOverheadBytes = 48;

const moved = new Error('its slot has moved, or its node is stopping');

/**
 * One run of one event through its units. Their states are decoded before it and encoded after it, so what a handler
 * sees never depends on the events beside it. Nothing is written until the turn commits, so dropping it undoes it.
 */
export class Turn {
  readonly parts: TurnParts;
  readonly task: Task;
  readonly staging: Staging;
  /** The first of them. */
  outputs: Output | undefined;
  outputCount = 0;

  #lastOutput: Output | undefined;
  #outputBytes = 0;
  #firstState: KeyedState | undefined;
  #now = 0;
  /** The step at work, or the unit whose state is being encoded. */
  #step: Step | undefined;
  #encoding: UnitDefinition | undefined;
  /** Its context, while its handler has not ended. */
  #ctx: HandlerContext | undefined;
  /** Set while a handler's promise is pending. */
  #interrupt: ((reason: Error) => void) | undefined;
  #isTimed = false;
  #stopTimer: Cancel | undefined;

  /** It clears the staging, which is its own until it is committed or has failed. */
  constructor(parts: TurnParts, task: Task, staging: Staging) {
    this.parts = parts;
    this.task = task;
    this.staging = staging;
    this.outputs = undefined;
    this.#firstState = task.firstState;
    task.firstState = undefined;
    staging.clear();
  }

  get now(): number {
    this.#now ||= this.parts.clock.wall();
    return this.#now;
  }

  /** Whether the handler at work will end without anything from outside. */
  get isBrief(): boolean {
    return this.#step!.isBrief === true;
  }

  /** Whether that is so, and no other unit's handler follows. */
  get endsBriefly(): boolean {
    return this.isBrief && this.#step === this.task.route!.steps.at(-1);
  }

  /** About what it adds to a record. */
  get bytes(): number {
    return this.staging.bytes + this.#outputBytes;
  }

  /** Returns a promise only if a handler did. */
  run(): Promise<void> | undefined {
    const { tracer } = this.parts;
    return tracer ? this.#runTraced(tracer) : this.#runFrom(0);
  }

  /** Notes the `size` bytes that were just staged as something that the event asks for. Throws past a limit. */
  add<Kind extends keyof Targets>(kind: Kind, name: string, target: Targets[Kind], size: number): void {
    if (this.outputCount >= limits.emits) {
      throw new SlotmeshError('TOO_LARGE', `one event may emit, reply, publish or set timers ${limits.emits} times`);
    }
    this.#outputBytes += size + name.length + outputOverheadBytes;
    if (this.#outputBytes > limits.emitBytes) throw tooLarge('what one event sends', limits.emitBytes);
    const end = this.staging.writer.length;
    const last = this.#lastOutput;
    this.outputCount++;
    if ((kind === 'emit' || kind === 'aside') && last?.kind === kind && last.name === name && last.end === end - size) {
      last.end = end;
      last.count++;
      return;
    }
    const output = { kind, name, target, start: end - size, end, count: 1, next: undefined } as Output;
    if (last) last.next = output;
    else this.outputs = output;
    this.#lastOutput = output;
  }

  /** Encodes the states. Throws if one cannot be stored. */
  stage(): void {
    if (this.task.route!.isQuery) return;
    for (let state = this.#firstState; state; state = state.next) {
      this.#encoding = state.unit;
      state.stage(this.staging);
    }
  }

  /** From now on its async handlers can time out. One that ends within its batch is not worth a timer. */
  startTiming(): void {
    this.#isTimed = true;
    if (!this.#interrupt || this.#step!.isBrief) return;
    // A later unit's handler may take any time.
    if (this.task.queue) this.task.queue.isBrief = false;
    const { timeoutMs } = this.#step!.policy;
    const timeOut = (): void => this.drop(new Error(`timed out after ${timeoutMs} ms`));
    this.#stopTimer = this.parts.clock.after(timeoutMs, timeOut, 'timeout');
  }

  /** Ends the turn without effect, and aborts its handler's signal. */
  drop(reason: Error = moved): void {
    this.#interrupt?.(reason);
  }

  /** Ends the turn because of what was thrown. */
  fail(thrown: unknown): EventFailure {
    if (thrown instanceof Bug) throw thrown;
    if (this.#ctx) HandlerContext.end(this.#ctx);
    const { steps } = this.task.route!;
    const step = steps.find(({ unit }) => unit === this.#encoding) ?? this.#step ?? steps[0]!;
    return unitFailure(step, this.task, thrown);
  }

  #runTraced(tracer: Tracer): Promise<void> | undefined {
    const { task } = this;
    const { event, key, route } = task;
    const { slot, depth: hop, parent } = event;
    const units = route!.steps.map(({ unit }) => shownName(unit));
    const name = shownName(route!.event);
    const hopInfo = { event: name, id: lastingIdOf(event), key, units, slot, hop, attempt: task.attempt, parent };
    return tracer.handle(hopInfo, (span) => {
      task.span = span;
      return this.#runFrom(0);
    });
  }

  #runFrom(firstStep: number): Promise<void> | undefined {
    const { task } = this;
    const { steps, isQuery } = task.route!;
    for (let step = firstStep; step < steps.length; step++) {
      this.#step = steps[step]!;
      const { unit, handler, policy } = this.#step;
      const state = this.#stateOf(unit);
      // Any event renews an idle key, also one whose handler never looks at the state.
      if (unit.idleMs !== undefined) state.exists();
      const ctx = new HandlerContext(this, task, state);
      this.#ctx = ctx;
      const result = handler(task.takePayload() as never, ctx as never);
      if (policy.limit) this.parts.permits.learn(this.#step, isPromise(result));
      if (isPromise(result)) return this.#wait(result, step);
      if (isQuery) HandlerContext.answer(ctx, result);
      HandlerContext.end(ctx);
    }
    return undefined;
  }

  #wait(result: PromiseLike<unknown>, step: number): Promise<void> {
    const ctx = this.#ctx!;
    return new Promise((resolve, reject) => {
      const interrupt = (reason: Error): void => {
        this.#endWait(ctx, reason);
        reject(reason);
      };
      const fail = (thrown: unknown): void => {
        if (this.#interrupt === interrupt) this.#endWait(ctx);
        reject(thrown);
      };
      const goOn = (value: unknown): void => {
        if (this.#interrupt !== interrupt) return;
        try {
          if (this.task.route!.isQuery) HandlerContext.answer(ctx, value);
          this.#endWait(ctx);
          resolve(this.#runFrom(step + 1));
        } catch (thrown) {
          fail(thrown);
        }
      };
      this.#interrupt = interrupt;
      if (this.#isTimed) this.startTiming();
      Promise.resolve(result).then(goOn, fail);
    });
  }

  #endWait(ctx: HandlerContext, reason?: Error): void {
    this.#interrupt = undefined;
    this.#stopTimer?.();
    this.#stopTimer = undefined;
    HandlerContext.end(ctx, reason);
  }

  #stateOf(unit: UnitDefinition): KeyedState {
    for (let state = this.#firstState; state; state = state.next) if (state.unit === unit) return state;
    const state = new KeyedState(unit, this.task.event.slot, this.task.key ?? '', this.parts);
    state.next = this.#firstState;
    this.#firstState = state;
    return state;
  }
}

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
