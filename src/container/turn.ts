import type { UnitDefinition } from '../app/unit.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { tooLarge } from '../base/plain.ts';
import type { Tracer } from '../base/tracer.ts';
import type { Cancel } from '../base/world.ts';
import { type Arrival, Output, type UnitFailure } from './arrival.ts';
import { Cell, type CellSurroundings } from './cell.ts';
import { HandlerContext } from './handler-context.ts';
import type { Routing } from './routing.ts';
import { Staging } from './staging.ts';
import type { Surroundings } from './surroundings.ts';

/** What all turns of a container share. */
export interface Stage {
  readonly around: Surroundings;
  readonly cells: CellSurroundings;
  readonly routing: Routing;
}

/** A message may quote a whole payload, and goes into receipts, reports and logs. */
const messageLengthMax = 2000;
/** About what a record spends on an output besides its name and payload. */
const outputOverheadBytes = 48;
/** Outputs that a turn keeps to use again. */
const keptOutputsMax = 256;

const dropped = new Error('the event is run again elsewhere');

/**
 * Runs one or more events of one key on that key's states, which are decoded once before and encoded once after.
 * Nothing is written until the turn commits, so dropping a turn undoes it.
 */
export class Turn {
  readonly around: Surroundings;
  readonly routing: Routing;
  readonly staging: Staging;
  outputBytes = 0;

  readonly #cellSurroundings: CellSurroundings;
  #firstCell: Cell | undefined;
  #now = 0;
  /** The first `#outputCount` are in use. Those from `#eventStart` on are of the event at work. */
  readonly #outputs: Output[] = [];
  #outputCount = 0;
  #eventStart = 0;
  /** The unit at work, and its context while its handler has not ended. */
  #unit: UnitDefinition | undefined;
  #ctx: HandlerContext | undefined;
  /** Set while a handler's promise is pending. */
  #interrupt: ((reason: Error) => void) | undefined;
  #isTimed = false;
  #stopTimer: Cancel | undefined;

  constructor({ around, cells, routing }: Stage) {
    this.around = around;
    this.routing = routing;
    this.staging = new Staging();
    this.#cellSurroundings = cells;
  }

  get now(): number {
    this.#now ||= this.around.clock.wall();
    return this.#now;
  }

  /** About what it adds to a record. */
  get bytes(): number {
    return this.staging.bytes + this.outputBytes;
  }

  /** Makes it as good as new, which costs less than a new one. Not while its promise is pending. */
  restart(): this {
    this.staging.clear();
    this.outputBytes = 0;
    if (this.#outputCount > keptOutputsMax) this.#outputs.length = keptOutputsMax;
    this.#outputCount = 0;
    this.#firstCell = undefined;
    this.#now = 0;
    this.#unit = undefined;
    this.#ctx = undefined;
    this.#isTimed = false;
    return this;
  }

  /** Runs the event through its units. Returns a promise only if a handler did. */
  run(arrival: Arrival): Promise<void> | undefined {
    const { tracer } = this.around;
    return tracer ? this.#runTraced(arrival, tracer) : this.#runFrom(arrival, 0);
  }

  /** Notes the `size` bytes that were just staged as something that the event asks for. Throws past a limit. */
  add(arrival: Arrival, kind: Output['kind'], name: string, target: number, size: number): void {
    const outputs = this.#outputs;
    if (!arrival.outputs) this.#eventStart = this.#outputCount;
    if (this.#outputCount - this.#eventStart >= limits.emits) {
      throw new SlotmeshError('TOO_LARGE', `one event may emit, reply, publish or set timers ${limits.emits} times`);
    }
    this.outputBytes += size + name.length + outputOverheadBytes;
    if (this.outputBytes > limits.emitBytes) throw tooLarge('what one event sends', limits.emitBytes);
    if (this.#outputCount === outputs.length) outputs.push(new Output());
    const output = outputs[this.#outputCount]!;
    output.kind = kind;
    output.name = name;
    output.target = target;
    output.end = this.staging.writer.length;
    output.start = output.end - size;
    output.next = undefined;
    if (arrival.outputs) outputs[this.#outputCount - 1]!.next = output;
    else arrival.outputs = output;
    this.#outputCount++;
  }

  /** Encodes the states. Throws if one cannot be stored. */
  stage(): void {
    for (let cell = this.#firstCell; cell; cell = cell.next) {
      this.#unit = cell.unit;
      cell.stage(this.staging);
    }
  }

  /** From now on its async handlers can time out. One that ends within its batch is not worth a timer. */
  startTiming(): void {
    this.#isTimed = true;
    if (!this.#interrupt) return;
    const { timeoutMs } = this.#unit!;
    const timeOut = (): void => this.drop(new Error(`timed out after ${timeoutMs} ms`));
    this.#stopTimer = this.around.clock.after(timeoutMs, timeOut, 'timeout');
  }

  /** Ends the turn without effect, and aborts its handler's signal. */
  drop(reason: Error = dropped): void {
    if (this.#interrupt) this.#interrupt(reason);
    else if (this.#ctx) HandlerContext.end(this.#ctx);
  }

  /** Ends the turn because of what was thrown. */
  fail(thrown: unknown, arrival: Arrival): UnitFailure {
    if (this.#ctx) HandlerContext.end(this.#ctx);
    return unitFailure(this.#unit ?? arrival.route!.steps[0]!.unit, arrival, messageOf(thrown));
  }

  #runTraced(arrival: Arrival, tracer: Tracer): Promise<void> | undefined {
    const { name: event, lastingId: id, key, slot, depth: hop, tries, parent } = arrival;
    const units = arrival.route!.steps.map(({ unit }) => unit.name);
    return tracer.handle({ event, id, key, units, slot, hop, attempt: tries + 1, parent }, (span) => {
      arrival.span = span;
      return this.#runFrom(arrival, 0);
    });
  }

  #runFrom(arrival: Arrival, firstStep: number): Promise<void> | undefined {
    const { steps, isQuery } = arrival.route!;
    if (firstStep === 0) arrival.outputs = undefined;
    for (let step = firstStep; step < steps.length; step++) {
      const { unit, handler } = steps[step]!;
      this.#unit = unit;
      const cell = this.#cellOf(unit, arrival);
      // Any event renews an idle key, also one whose handler never looks at the state.
      if (unit.idleMs !== undefined) cell.exists();
      const ctx = new HandlerContext(this, arrival, cell);
      this.#ctx = ctx;
      const result = handler(arrival.takePayload() as never, ctx as never);
      if (isPromise(result)) return this.#wait(result, arrival, step);
      if (isQuery) HandlerContext.answer(ctx, result);
      HandlerContext.end(ctx);
    }
    return undefined;
  }

  #wait(result: PromiseLike<unknown>, arrival: Arrival, step: number): Promise<void> {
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
          if (arrival.route!.isQuery) HandlerContext.answer(ctx, value);
          this.#endWait(ctx);
          resolve(this.#runFrom(arrival, step + 1));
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

  #cellOf(unit: UnitDefinition, arrival: Arrival): Cell {
    for (let cell = this.#firstCell; cell; cell = cell.next) if (cell.unit === unit) return cell;
    const cell = arrival.cell ?? new Cell(unit, arrival.slot, arrival.key ?? '', this.#cellSurroundings);
    arrival.cell = undefined;
    cell.next = this.#firstCell;
    this.#firstCell = cell;
    return cell;
  }
}

export function unitFailure(unit: UnitDefinition, arrival: Arrival, cause: string): UnitFailure {
  const key = arrival.key === undefined ? '' : ` for key ${JSON.stringify(arrival.key)}`;
  const message = `unit "${unit.name}" failed on "${arrival.name}"${key}: ${cause.slice(0, messageLengthMax)}`;
  return { code: 'HANDLER_FAILED', message: message.toWellFormed(), unit: unit.name, attempts: unit.attempts };
}

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
