import { unknownName } from '../../app/app.ts';
import type { Context, EmitOptions, HandlerLog } from '../../app/context.ts';
import { recurrenceOf, type ScheduleOptions } from '../../app/cron.ts';
import { type AnyEvent, type Key, timeOf, toKey } from '../../app/event.ts';
import { checkName, shown } from '../../app/name.ts';
import { shownName, storedName } from '../../app/renames.ts';
import type { Topic } from '../../app/topic.ts';
import type { UnitDefinition } from '../../app/unit.ts';
import { firesMsOf } from '../../app/when.ts';
import { type Timing, timing } from '../../app/windows/event-time.ts';
import { type RunHost, runHost } from '../../app/workflows/host.ts';
import { decode } from '../../base/codec.ts';
import { messageOf } from '../../base/errors.ts';
import { slotOf } from '../../base/hash.ts';
import { unitCallId } from '../../base/ids.ts';
import { limits } from '../../base/limits.ts';
import { lastingIdOf, ownEvents } from '../../wire/entry.ts';
import { partitionOf, partitionSlot } from '../../wire/partitions.ts';
import { inlineBytesMax } from '../tables/inline-timer.ts';
import { writeFiring } from '../tables/timer-row.ts';
import { timerName } from '../tables/timers.ts';
import { HandlerTiming } from './handler-timing.ts';
import type { KeyedState } from './keyed-state.ts';
import { HandlerRunHost } from './run-host.ts';
import { fetched } from './stored-collections.ts';
import type { Task } from './task.ts';
import type { Turn } from './turn.ts';

type Ctx = Context<unknown, unknown>;

/** The `ctx` of one run of one handler. Its functions are getters, so that they work when destructured. */
export class HandlerContext implements Ctx {
  readonly #turn: Turn;
  readonly #task: Task;
  readonly #keyed: KeyedState;
  #controller: AbortController | undefined;
  #ended = false;
  #now: number | undefined;
  #timing: Timing | undefined;

  constructor(turn: Turn, task: Task, keyed: KeyedState) {
    this.#turn = turn;
    this.#task = task;
    this.#keyed = keyed;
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

  /** For the cluster's own handlers. */
  static turnOf(ctx: HandlerContext): Turn {
    return ctx.#turn;
  }

  get key(): string {
    return this.#task.key ?? '';
  }

  get id(): string {
    const { event, key } = this.#task;
    return unitCallId(lastingIdOf(event), this.#keyed.unit.name, event.name, key);
  }

  get subject(): string | undefined {
    return this.#task.event.subject;
  }

  get now(): number {
    // The turn's time may be long past by then.
    this.#now ??= this.#ended ? this.#turn.parts.clock.wall() : this.#turn.now;
    return this.#now;
  }

  get time(): number {
    const { route, event } = this.#task;
    const { source, start, end, tick } = event;
    if (tick) return tick.dueMs;
    return route!.event.time === undefined ? this.now : timeOf(route!.event, decode(source, start, end))!;
  }

  get attempt(): number {
    return this.#task.attempt;
  }

  get missed(): number {
    return this.#task.event.tick?.missed ?? 0;
  }

  get state(): unknown {
    return this.#keyed.state;
  }

  set state(state: unknown) {
    if (this.#mayWrite('state')) this.#keyed.state = state;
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
        this.#turn.parts.log[level]({ ...fields, unit: shownName(this.#keyed.unit), key: this.key }, text);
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

  get schedule(): Ctx['schedule'] {
    return this.#schedule.bind(this);
  }

  get get(): Ctx['get'] {
    return this.#get.bind(this) as Ctx['get'];
  }

  get cancel(): Ctx['cancel'] {
    return this.#cancel.bind(this);
  }

  get [timing](): Timing {
    this.#timing ??= new HandlerTiming(this.#turn, this.#task, this.#keyed, this.now);
    return this.#timing;
  }

  get [runHost](): RunHost {
    return new HandlerRunHost(this.#turn, this.#task, this.#keyed);
  }

  async #get(unit: UnitDefinition | string, given: Key): Promise<unknown> {
    const { owners, routing } = this.#turn.parts;
    const key = toKey(given);
    const name = { slot: slotOf(key, routing.slotCount), unit: typeof unit === 'string' ? unit : unit?.name, key };
    return owners.peek(name, () => !this.#ended);
  }

  #reply(value: unknown): void {
    if (this.#mayWrite('reply')) this.#addReply(value);
  }

  #addReply(value: unknown): void {
    this.#turn.add('reply', '', 0, this.#turn.staging.writer.value(value, 'reply', limits.eventBytes));
  }

  #emit(event: AnyEvent, payload: unknown, options?: EmitOptions): void {
    if (!this.#mayWrite('emit')) return;
    const { staging, parts } = this.#turn;
    const slot = parts.routing.target(event, payload);
    const name = storedName(parts.routing.app.routes, event.name);
    if (parts.localTime.isOn) {
      const { windows } = this.#keyed.unit;
      const isKept = windows && (windows.emitsKept || this.#task.route!.event.isPrivate);
      parts.localTime.learn(isKept ? windows.closeName : this.#task.event.name, name);
    }
    const start = staging.writer.length;
    staging.writer.u16(slot);
    staging.writer.value(payload, 'payload', limits.eventBytes);
    this.#turn.add(options?.replies === false ? 'aside' : 'emit', name, 0, staging.writer.length - start);
  }

  #publish(topic: Topic, value: unknown): void {
    if (!this.#mayWrite('publish')) return;
    const { staging, parts } = this.#turn;
    const { app, slotCount } = parts.routing;
    if (!app.topics.has(topic?.name)) throw unknownName('topic', topic?.name, app.topics.keys());
    const start = staging.writer.length;
    const name = storedName(app.topics, topic.name);
    staging.writer.text(name);
    staging.writer.text(this.key);
    staging.writer.value(value, 'publication', limits.eventBytes);
    staging.writer.text(this.#keyed.unit.name);
    const slot = partitionSlot(name, partitionOf(this.key), slotCount);
    this.#turn.add('own', ownEvents.publish, slot, staging.writer.length - start);
  }

  #timer(name: string, when: number | Date, event: AnyEvent, payload: unknown): void {
    if (!this.#mayWrite('timer')) return;
    const { staging, parts } = this.#turn;
    const { inlineTimer: inline } = this.#keyed;
    const firesMs = firesMsOf('ctx.timer', when, this.now);
    const isAhead = inline !== undefined && inline.name === name && firesMs >= inline.firesMs;
    const row = isAhead ? undefined : this.#timerRow(name);
    if (row !== undefined) parts.timers.requireRoom(row);
    parts.routing.target(event, payload);
    const start = staging.writer.length;
    writeFiring(staging.writer, storedName(parts.routing.app.routes, event.name), payload);
    const { buffer: source, length: end } = staging.writer;
    const fits = end - start <= inlineBytesMax;
    if (!isAhead || !fits) this.#turn.add('timer', row ?? this.#timerRow(name), firesMs, end - start);
    if (inline && inline.name !== name) return;
    this.#keyed.inlineTimer = fits ? { name, firesMs, isAhead, source, start, end } : undefined;
  }

  #schedule(name: string, options: ScheduleOptions, event: AnyEvent, payload: unknown): void {
    if (!this.#mayWrite('schedule')) return;
    const { staging, parts } = this.#turn;
    const row = this.#timerRow(name);
    const start = staging.writer.length;
    try {
      if (this.#task.key === undefined)
        throw new Error('a keyless event could never cancel it; use defineApp({ schedules })');
      const recurrence = recurrenceOf(options);
      parts.timers.requireRoom(row);
      parts.routing.target(event, payload);
      writeFiring(staging.writer, storedName(parts.routing.app.routes, event.name), payload, recurrence);
      this.#turn.add(
        'schedule',
        row,
        { recurrence, firstMs: recurrence.next(this.now) },
        staging.writer.length - start,
      );
    } catch (cause) {
      throw new RangeError(`schedule ${shown(name)}: ${messageOf(cause)}`);
    }
    if (this.#keyed.inlineTimer?.name === name) this.#keyed.inlineTimer = undefined;
  }

  #cancel(name: string): void {
    if (!this.#mayWrite('cancel')) return;
    this.#turn.add('cancel', this.#timerRow(name), 0, 0);
    if (this.#keyed.inlineTimer?.name === name) this.#keyed.inlineTimer = undefined;
  }

  #clear(): void {
    if (!this.#mayWrite('clear')) return;
    const { inlineTimer: inline } = this.#keyed;
    if (inline?.isAhead) {
      this.#turn.staging.writer.raw(inline.source, inline.start, inline.end);
      this.#turn.add('timer', this.#timerRow(inline.name), inline.firesMs, inline.end - inline.start);
    }
    this.#keyed.clear();
  }

  #timerRow(name: string): string {
    checkName("a timer's name", name, 'INVALID_VALUE');
    // Keyless events share no key, so each has timers of its own.
    return timerName(
      this.#task.key === undefined ? this.#keyed.name + lastingIdOf(this.#task.event) : this.#keyed.name,
      name,
    );
  }

  #mayWrite(what: string): boolean {
    // A handler that was interrupted is not at fault for going on: its slot has moved, or it is failed already.
    if (this.#controller?.signal.aborted) return false;
    // Throwing here would be outside any handler, and end the process.
    if (this.#ended) this.log.warn(`ctx.${what} was used after its handler had ended, and counts for nothing`);
    else if (this.#task.route!.isQuery) throw new TypeError(`a query cannot use ctx.${what}; it returns its reply`);
    return !this.#ended;
  }
}
