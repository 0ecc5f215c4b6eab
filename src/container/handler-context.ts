import { unknownName } from '../app/app.ts';
import type { Context, HandlerLog } from '../app/context.ts';
import { type AnyEvent, timeOf } from '../app/event.ts';
import { checkName, shown } from '../app/name.ts';
import type { Topic } from '../app/topic.ts';
import { decode } from '../base/codec.ts';
import { unitCallId } from '../base/ids.ts';
import { limits } from '../base/limits.ts';
import { ownEvents } from '../wire/entry.ts';
import { partitionOf, partitionSlot } from '../wire/partitions.ts';
import type { Arrival, Output } from './arrival.ts';
import type { Cell } from './cell.ts';
import { lodgerBytesMax } from './lodger.ts';
import { fetched } from './stored-collections.ts';
import { timerName } from './timers.ts';
import type { Turn } from './turn.ts';

type Ctx = Context<unknown, unknown>;

/** The `ctx` of one run of one handler. Its functions are getters, so that they work when destructured. */
export class HandlerContext implements Ctx {
  readonly #turn: Turn;
  readonly #arrival: Arrival;
  readonly #cell: Cell;
  #controller: AbortController | undefined;
  #ended = false;
  #now: number | undefined;

  constructor(turn: Turn, arrival: Arrival, cell: Cell) {
    this.#turn = turn;
    this.#arrival = arrival;
    this.#cell = cell;
  }

  /** From now on the handler's calls count for nothing. With a reason, its signal aborts. */
  static end(ctx: HandlerContext, reason?: Error): void {
    ctx.#ended = true;
    if (!reason) return;
    ctx.#controller ??= new AbortController();
    ctx.#controller.abort(reason);
  }

  /** Takes what a query returned as its reply. */
  static answer(ctx: HandlerContext, value: unknown): void {
    ctx.#addReply(fetched(value));
  }

  get key(): string {
    return this.#arrival.key ?? '';
  }

  get id(): string {
    return unitCallId(this.#arrival.lastingId, this.#cell.unit.name);
  }

  get now(): number {
    // The turn goes on to other events.
    this.#now ??= this.#ended ? this.#turn.around.clock.wall() : this.#turn.now;
    return this.#now;
  }

  get time(): number {
    const { route, source, start, end } = this.#arrival;
    return route!.event.time === undefined ? this.now : timeOf(route!.event, decode(source, start, end))!;
  }

  get state(): unknown {
    if (this.#ended) this.#cell.lose();
    return this.#cell.state;
  }

  set state(state: unknown) {
    if (this.#mayWrite('state')) this.#cell.state = state;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get log(): HandlerLog {
    const at =
      (level: keyof HandlerLog): HandlerLog['info'] =>
      (first, message = '') => {
        const [fields, text] = typeof first === 'string' ? [{}, first] : [first, message];
        this.#turn.around.log[level]({ ...fields, unit: this.#cell.unit.name, key: this.key }, text);
      };
    return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  }

  get clear(): Ctx['clear'] {
    return this.#clear.bind(this);
  }

  get reply(): Ctx['reply'] {
    return this.#reply.bind(this);
  }

  get emit(): Ctx['emit'] {
    return this.#emit.bind(this);
  }

  get publish(): Ctx['publish'] {
    return this.#publish.bind(this);
  }

  get timer(): Ctx['timer'] {
    return this.#timer.bind(this);
  }

  get cancel(): Ctx['cancel'] {
    return this.#cancel.bind(this);
  }

  #reply(value: unknown): void {
    if (this.#mayWrite('reply')) this.#addReply(value);
  }

  #addReply(value: unknown): void {
    this.#add('reply', '', 0, this.#turn.staging.writer.value(value, 'reply', limits.eventBytes));
  }

  #emit(event: AnyEvent, payload: unknown): void {
    if (!this.#mayWrite('emit')) return;
    const { staging, around, routing } = this.#turn;
    const slot = routing.target(around.app, event, payload);
    this.#add('emit', event.name, slot, staging.writer.value(payload, 'payload', limits.eventBytes));
  }

  #publish(topic: Topic, value: unknown): void {
    if (!this.#mayWrite('publish')) return;
    const { staging, around } = this.#turn;
    if (!around.app.topics.has(topic?.name)) throw unknownName('topic', topic?.name, around.app.topics.keys());
    const start = staging.writer.length;
    staging.writer.text(topic.name);
    staging.writer.text(this.key);
    staging.writer.value(value, 'publication', limits.eventBytes);
    const slot = partitionSlot(topic.name, partitionOf(this.key), around.slotCount);
    this.#add('publish', ownEvents.publish, slot, staging.writer.length - start);
  }

  #timer(name: string, delayMs: number, event: AnyEvent, payload: unknown): void {
    if (!this.#mayWrite('timer')) return;
    if (!Number.isFinite(delayMs))
      throw new TypeError(`a timer's delay must be a number of ms, found ${shown(delayMs)}`);
    const { staging, around, routing } = this.#turn;
    const { lodger } = this.#cell;
    const firesMs = this.now + delayMs;
    const isAhead = lodger !== undefined && lodger.name === name && firesMs >= lodger.firesMs;
    const row = isAhead ? undefined : this.#timerRow(name);
    routing.target(around.app, event, payload);
    const start = staging.writer.length;
    staging.writer.text(event.name);
    staging.writer.value(payload, 'payload', limits.eventBytes);
    const { buffer: source, length: end } = staging.writer;
    const fits = end - start <= lodgerBytesMax;
    if (!isAhead || !fits) this.#add('timer', row ?? this.#timerRow(name), firesMs, end - start);
    if (lodger && lodger.name !== name) return;
    this.#cell.lodger = fits ? { name, firesMs, isAhead, source, start, end } : undefined;
  }

  #cancel(name: string): void {
    if (!this.#mayWrite('cancel')) return;
    this.#add('cancel', this.#timerRow(name), 0, 0);
    if (this.#cell.lodger?.name === name) this.#cell.lodger = undefined;
  }

  #clear(): void {
    if (!this.#mayWrite('clear')) return;
    const { lodger } = this.#cell;
    if (lodger?.isAhead) {
      this.#turn.staging.writer.raw(lodger.source, lodger.start, lodger.end);
      this.#add('timer', this.#timerRow(lodger.name), lodger.firesMs, lodger.end - lodger.start);
    }
    this.#cell.clear();
  }

  #timerRow(name: string): string {
    checkName("a timer's name", name, 'INVALID_VALUE');
    // Keyless events share no key, so each has timers of its own.
    return timerName(
      this.#arrival.key === undefined ? this.#cell.name + this.#arrival.lastingId : this.#cell.name,
      name,
    );
  }

  /** Notes the `size` bytes that were just written as an output. */
  #add(kind: Output['kind'], name: string, target: number, size: number): void {
    this.#turn.add(this.#arrival, kind, name, target, size);
  }

  #mayWrite(what: string): boolean {
    // A handler that was interrupted is not at fault for going on: its slot has moved, or it is failed already.
    if (this.#controller?.signal.aborted) return false;
    // Throwing here would be outside any handler, and end the process.
    if (this.#ended) this.log.warn(`ctx.${what} was used after its handler had ended, and counts for nothing`);
    else if (this.#arrival.route!.isQuery) throw new TypeError(`a query cannot use ctx.${what}; it returns its reply`);
    return !this.#ended;
  }
}
