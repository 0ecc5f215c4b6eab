import type { AnyEvent } from '../../app/event.ts';
import { storedName } from '../../app/renames.ts';
import type {
  Arrival,
  Caller,
  Inherited,
  Restart,
  RunHost,
  UnwrittenLetter,
  Waiter,
} from '../../app/workflows/host.ts';
import type { Failure } from '../../base/errors.ts';
import { firstRunOf, restartedRun } from '../../base/ids.ts';
import { hopIdOf, lastingIdOf, ownEvents, Tracking } from '../../wire/entry.ts';
import { unitFailure } from './failures.ts';
import { KeyedState } from './keyed-state.ts';
import type { Task } from './task.ts';
import type { Turn } from './turn.ts';

/** What a workflow may do in one turn. Like a handler's other outputs, all of it commits with the turn. */
export class HandlerRunHost implements RunHost {
  readonly #turn: Turn;
  readonly #task: Task;
  readonly #unit: string;

  constructor(turn: Turn, task: Task, keyed: KeyedState) {
    this.#turn = turn;
    this.#task = task;
    this.#unit = keyed.unit.name;
  }

  get node(): RunHost['node'] {
    return this.#turn.parts;
  }

  get arrival(): Arrival {
    const { event } = this.#task;
    const { caller, tick } = event;
    const id = lastingIdOf(event);
    const isAgain = caller ? firstRunOf(caller.run) !== caller.run : restartedRun(id) !== undefined;
    return { id, caller, isTick: tick !== undefined, isAgain };
  }

  get begun(): Promise<void> | undefined {
    return this.#task.begun;
  }

  get span(): string | undefined {
    return this.#task.span;
  }

  get mayHaveRun(): boolean {
    return this.#task.mayHaveRun;
  }

  get storedName(): RunHost['storedName'] {
    const { routes } = this.#turn.parts.routing.app;
    return storedName.bind(undefined, routes);
  }

  call(
    given: string,
    payload: unknown,
    bytes: Buffer,
    from: Omit<Caller, 'slot'>,
    { parent, subject }: Inherited,
  ): void {
    const { staging, parts } = this.#turn;
    const { slot, name } = this.#task.event;
    const { routes } = parts.routing.app;
    const event = storedName(routes, given);
    const caller = { slot, event: storedName(routes, from.event), key: from.key, run: from.run, index: from.index };
    const target = { slot: this.#slotOf(event, payload) ?? slot, caller, parent, subject };
    staging.writer.raw(bytes);
    this.#turn.add('call', event, target, bytes.length);
    if (!parts.localTime.isOn) return;
    parts.localTime.learn(name, event);
    parts.localTime.learn(event, caller.event);
  }

  defer(): Waiter | undefined {
    const { tracking, depth, origin, flow, idempotencyRow, caller } = this.#task.event;
    if (tracking === Tracking.none) return undefined;
    const id = `${hopIdOf(this.#task.event)}+${this.#unit}`;
    this.#turn.add('defer', id, 0, 0);
    const waiter = { id, depth: depth + 1, origin, flow };
    if (idempotencyRow) return { ...waiter, idempotencyRow: { ...idempotencyRow, first: false } };
    return caller ? { ...waiter, caller } : waiter;
  }

  resolve(waiter: Waiter, reply: Buffer): void {
    this.#turn.staging.writer.raw(reply);
    this.#turn.add('resolve', this.#unit, { waiter }, reply.length);
  }

  reject(waiter: Waiter | undefined, failure: Failure, restart?: Restart): void {
    this.#turn.add('resolve', this.#unit, { waiter, failure, restart }, 0);
  }

  logFailure(title: string, thrown: unknown): string {
    const step = this.#task.route!.steps.find(({ unit }) => unit.name === this.#unit)!;
    const failure = unitFailure({ ...step, title }, this.#task, thrown);
    this.#turn.parts.failures.add(this.#task, { ...failure, attempts: 0 }, true);
    return failure.message;
  }

  writeLetter({ slot, row }: UnwrittenLetter): void {
    this.#turn.staging.writer.raw(row);
    this.#turn.add('own', ownEvents.letter, slot, row.length);
  }

  peek(key: string): unknown {
    const { parts } = this.#turn;
    const unit = parts.routing.app.units.get(this.#unit)!;
    const keyed = new KeyedState(unit, this.#task.event.slot, key, parts);
    return keyed.exists() ? keyed.state : undefined;
  }

  /** Nothing for a step, which runs beside its run, or for an event that is not valid: it then fails as any other does. */
  #slotOf(name: string, payload: unknown): number | undefined {
    const { routing } = this.#turn.parts;
    const event = routing.routeOf(name)?.event as AnyEvent;
    try {
      return event?.isPrivate ? undefined : routing.target(event, payload);
    } catch {
      return undefined;
    }
  }
}
