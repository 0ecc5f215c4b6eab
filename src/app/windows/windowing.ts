import { PermanentError, SlotmeshError } from '../../base/errors.ts';
import { type AnyEvent, type EventType, event, timeOf } from '../event.ts';
import { shown } from '../name.ts';
import type { KnownOptions } from '../options.ts';
import { type PolicyOptions, policyOptions } from '../policy.ts';
import { type Unit, type UnitDefinition, type UnitOptions, unit, type WindowControls } from '../unit.ts';
import { alarmOf, dueUntil, hear, latenessNeeded, noteArrival, pass } from './due.ts';
import { type TimedContext, timing } from './event-time.ts';
import { type FormerLedger, type Layout, Ledger, newLedger, type Span, type StoredLedger } from './ledger.ts';
import { checkPlausible, shownTime } from './plausible.ts';
import { type EventContext, eventContext } from './window-context.ts';

export type Ctx = TimedContext<StoredLedger>;
export type Done = void | Promise<void>;
type Keyed = { readonly key: string };

/** What windows and joins both take. */
export interface EventTimeOptions extends PolicyOptions, Pick<UnitOptions<unknown>, 'emits' | 'formerly'> {
  /** How far out of order events may be. 60 s if an event has a `time`, else 0. */
  readonly lateness?: number;
  /** How far an event's time may be ahead of the clock and of its key's other events. A week by default. */
  readonly futureMs?: number;
}

export const eventTimeOptions: KnownOptions<EventTimeOptions> = {
  ...policyOptions,
  emits: true,
  formerly: true,
  lateness: true,
  futureMs: true,
};

/** What sets a window apart from a join. */
export interface Rules {
  readonly layout: Layout;
  /** Whether what its handlers emit may have the time of an event that it has kept. */
  readonly emitsKept: boolean;
  /** Takes an event in, unless it cannot for the windows that it has `missed`. Returns what runs the app's handlers. */
  add(
    ledger: Ledger,
    event: { type: AnyEvent; time: number; payload: unknown },
    missed: readonly Span[],
    ctx: Ctx,
  ): (() => Done) | undefined;
  /** Closes what the layout has taken. Returns what runs the app's handlers. */
  close(ledger: Ledger, span: Span, ctx: Ctx): () => Done;
}

const latenessDefaultMs = 60_000;
const futureDefaultMs = 7 * 86_400_000;
/** Windows that one event sends on their way to close. Far below the limit on emits, which other units share. */
export const closingsMax = 10_000;
/** No event without a time is ever late, so a key that has only had such is forgotten once it has been idle this long. */
const arrivalsIdleMs = 7 * 86_400_000;
const unreadableRetryMs = 10_000;
/** Sound clocks differ by less. */
const aheadMs = 2000;
/** Well within the range of a Date, which a calendar cannot leave. */
const calendarMs = 8e15;

/**
 * The unit behind a window or a join. It decides which events are late, and when a key's windows close. Each closes by
 * an event of its own, so it has a whole event's limits to itself, and one that fails holds up no other.
 */
export class Windowing {
  readonly definition: UnitDefinition;

  readonly #name: string;
  readonly #rules: Rules;
  readonly #options: EventTimeOptions;
  readonly #live: Unit<StoredLedger>;
  /** The same, but only `end` closes windows. */
  readonly #held: Unit<StoredLedger>;
  readonly #end: EventType<Keyed>;
  readonly #due: EventType<Keyed>;
  readonly #close: EventType<Keyed & Span>;
  readonly #lateHandlers = new Map<string, (payload: never, ctx: EventContext) => Done>();
  /** Whether any of its events has a time. If none has, its windows go by the wall clock alone. */
  #isTimed = false;

  constructor(name: string, rules: Rules, options: EventTimeOptions) {
    const { attempts, backoff, timeoutMs, concurrency, emits, formerly } = options;
    const migrate = (former: FormerLedger): StoredLedger => Ledger.fromFormat1(former, rules.layout);
    const newUnit = (): Unit<StoredLedger> =>
      unit(name, { attempts, backoff, timeoutMs, concurrency, emits, formerly, state: newLedger, version: 2, migrate });
    this.#name = name;
    this.#rules = rules;
    this.#options = options;
    [this.#live, this.#held] = [newUnit(), newUnit()];
    this.#close = this.ownEvent<Keyed & Span>('close', (span, ledger, ctx) => rules.close(ledger, span, ctx));
    this.#due = this.ownEvent('idle', (_, ledger, ctx, isHeld) => void this.#closeDue(ledger, ctx, isHeld));
    this.#end = this.ownEvent('end', (_, ledger, ctx) => void this.#closeAll(ledger, ctx));
    this.definition = this.#definitionOf(false);
  }

  /** Declares an event that the unit sends to itself. `handle` may return what runs the app's handlers. */
  ownEvent<Payload extends Keyed>(
    role: string,
    handle: (payload: Payload, ledger: Ledger, ctx: Ctx, isHeld: boolean) => (() => Done) | undefined,
  ): EventType<Payload> {
    const type = { ...event<Payload>(`${this.#name}:${role}`, { key: ({ key }) => key }), isPrivate: true };
    this.#bind(type, handle as never);
    return type;
  }

  take(type: AnyEvent): void {
    this.#bind(type, (payload, ledger, ctx, isHeld) => this.#add(type, payload, ledger, ctx, isHeld));
    this.#isTimed ||= type.time !== undefined;
  }

  takeLate(type: AnyEvent, handler: (payload: never, ctx: EventContext) => Done): void {
    const isTaken = this.#live.bindings.some(({ event }) => event === type);
    if (!isTaken || typeof handler !== 'function' || this.#lateHandlers.has(type.name)) {
      const cause = '.late takes an event that the unit already takes, and a function, once for each event';
      throw new SlotmeshError('BAD_APP', `unit "${this.#name}": ${cause}`);
    }
    this.#lateHandlers.set(type.name, handler);
  }

  get #latenessMs(): number {
    return this.#options.lateness ?? (this.#isTimed ? latenessDefaultMs : 0);
  }

  #definitionOf(isHeld: boolean): UnitDefinition {
    const { layout, emitsKept } = this.#rules;
    const windows: WindowControls = {
      signature: layout.signature,
      end: this.#end,
      closeName: this.#close.name,
      emitsKept,
      hasSides: layout.hasSides === true,
      keepsEvents: layout.keepsEvents === true,
      clocked: () =>
        this.#isTimed && !isHeld
          ? {
              latenessMs: this.#latenessMs,
              firstStart: (time) => (Math.abs(time) < calendarMs ? layout.firstStart(time) : time),
            }
          : undefined,
      held: () => this.#definitionOf(true),
      areOpen: (stored) => new Ledger(stored as StoredLedger).isOpen,
      view: (stored) => (windows.areOpen(stored) ? layout.view(this.#read(stored as StoredLedger)) : undefined),
    };
    const idleMs = (): number | undefined => (this.#isTimed || isHeld ? undefined : arrivalsIdleMs);
    return {
      ...((isHeld ? this.#held : this.#live) as UnitDefinition),
      windows,
      get idleMs() {
        return idleMs();
      },
    };
  }

  #bind(
    type: AnyEvent,
    handle: (payload: unknown, ledger: Ledger, ctx: Ctx, isHeld: boolean) => (() => Done) | undefined,
  ): void {
    for (const made of [this.#live, this.#held]) {
      made.on(type, (payload, ctx) => {
        // The alarm outlasts code that cannot read the key's windows.
        if (type === this.#due && !this.#canRead(ctx.state))
          return ctx.timer('idle', unreadableRetryMs, this.#due, { key: ctx.key });
        const ledger = this.#read(ctx.state);
        const runHandlers = handle(payload, ledger, ctx as Ctx, made === this.#held);
        ledger.save();
        return runHandlers?.();
      });
    }
  }

  #canRead(stored: StoredLedger): boolean {
    const isSame = stored.layout === this.#rules.layout.signature || stored.layout === '';
    return isSame || !(new Ledger(stored).isOpen || stored.kept?.length);
  }

  #read(stored: StoredLedger): Ledger {
    const { signature } = this.#rules.layout;
    if (!this.#canRead(stored)) {
      const remedy = 'go back to that, and give the unit a new name to change it';
      throw new PermanentError(
        `the key has windows with ${stored.layout}, and the unit now has ${signature}; ${remedy}`,
      );
    }
    stored.layout = signature;
    return new Ledger(stored);
  }

  #add(type: AnyEvent, payload: unknown, ledger: Ledger, ctx: Ctx, isHeld: boolean): (() => Done) | undefined {
    const { layout } = this.#rules;
    const { now: nowMs } = ctx;
    const ownTime = timeOf(type, payload);
    const futureMs = isHeld ? Infinity : (this.#options.futureMs ?? futureDefaultMs);
    if (ownTime !== undefined) checkPlausible(ownTime, nowMs, Math.max(nowMs, ledger.latestMs) + futureMs);
    // An arrival is never late, though a new owner's clock may be behind the last one's.
    const time = ownTime ?? Math.max(nowMs, ledger.lastEndMs);
    const { nextEndMs, firstMs } = ledger;
    const missed = layout.missed(ledger, time);
    const runHandlers = this.#rules.add(ledger, { type, time, payload }, missed, ctx);
    if (!runHandlers) return this.#late(type, payload, time, missed[0]!, ledger, ctx, isHeld);
    if (isHeld) {
      ledger.latestMs = Math.max(ledger.latestMs, time);
      return runHandlers;
    }
    if (this.#isTimed) {
      const { vouchedMs, arrival } = ctx[timing];
      // A clock that is ahead says nothing of how far the feed has got.
      if (time <= nowMs + aheadMs) ctx[timing].sawTime(time, this.#latenessMs);
      noteArrival(ledger, vouchedMs);
      // One that revises a window has been allowed for.
      if (missed.length === 0) hear(ledger, { time, endMs: layout.firstEnd(time), nowMs, arrival }, this.#latenessMs);
    }
    this.#setAlarm(ledger, ctx, ledger.nextEndMs < nextEndMs || ledger.firstMs < firstMs);
    return runHandlers;
  }

  #late(
    type: AnyEvent,
    payload: unknown,
    time: number,
    { end }: Span,
    ledger: Ledger,
    ctx: Ctx,
    isHeld: boolean,
  ): (() => Done) | undefined {
    const handler = this.#lateHandlers.get(type.name);
    if (handler) return () => handler(payload as never, eventContext(ctx, time, 0));
    // A throw would undo the other units' work on it.
    if (!ctx[timing].isAlone) return void ctx[timing].sendAlone();
    const latenessMs = this.#latenessMs;
    const cause = isHeld
      ? ", as the input has ended: list this unit after those that feed it in the app's units"
      : `: it needs a lateness of ${latenessNeeded(ledger, end, ctx.now, latenessMs)} ms, and the unit has ${latenessMs} ms${this.#rules.emitsKept ? '' : '; reviseMs would let it revise its window'}`;
    throw new PermanentError(`the event of ${shownTime(time)} is late${cause}`);
  }

  #closeDue(ledger: Ledger, ctx: Ctx, isHeld: boolean): void {
    ledger.alarmMs = Infinity;
    if (isHeld) return;
    const latenessMs = this.#latenessMs;
    this.#closeUntil(
      ledger,
      ctx,
      this.#isTimed ? dueUntil(ledger, ctx[timing].clock, latenessMs) : ctx.now - latenessMs,
    );
    pass(ledger, latenessMs);
    this.#setAlarm(ledger, ctx, false);
  }

  #closeAll(ledger: Ledger, ctx: Ctx): void {
    this.#closeUntil(ledger, ctx, Infinity);
    if (ledger.isOpen) ctx.emit(this.#end, { key: ctx.key });
    else ctx.cancel('idle');
    ledger.alarmMs = Infinity;
  }

  #closeUntil(ledger: Ledger, ctx: Ctx, untilMs: number): void {
    for (let left = closingsMax; left > 0; left--) {
      const span = this.#rules.layout.takeFirst(ledger, untilMs);
      if (!span) return;
      ledger.lastEndMs = Math.max(ledger.lastEndMs, span.end);
      ctx.emit(this.#close, { key: ctx.key, ...span });
    }
  }

  /** An alarm that is too early is left alone: it finds nothing to close, and sets the next. */
  #setAlarm(ledger: Ledger, ctx: Ctx, hasEarlierWindow: boolean): void {
    if (!ledger.isOpen) return;
    const alarm = this.#isTimed ? alarmOf(ledger, this.#latenessMs) : undefined;
    const atMs = alarm?.atMs ?? ledger.nextEndMs + this.#latenessMs;
    if (atMs >= ledger.alarmMs && !hasEarlierWindow) return;
    ledger.alarmMs = atMs;
    if (alarm) ctx[timing].setAlarm('idle', alarm, this.#due, { key: ctx.key });
    else ctx.timer('idle', new Date(Math.min(atMs, calendarMs)), this.#due, { key: ctx.key });
  }
}

/** Throws unless each option that is given is a whole number of milliseconds, and at least `least`. */
export function checkDurations(options: object, least: number, refuse: (cause: string) => Error): void {
  for (const [option, value] of Object.entries(options)) {
    if (value === undefined || (Number.isSafeInteger(value) && value >= least)) continue;
    throw refuse(`${option} must be a whole number of milliseconds, ${least} or more, found ${shown(value)}`);
  }
}

/** Runs the task on each item, waiting for each. Returns a promise only if a task did. */
export function inTurn<Item>(
  items: readonly Item[],
  task: (item: Item, index: number) => Done,
): Promise<void> | undefined {
  for (let index = 0; index < items.length; index++) {
    const result = task(items[index]!, index);
    if (typeof result?.then !== 'function') continue;
    return (async () => {
      await result;
      while (++index < items.length) await task(items[index]!, index);
    })();
  }
  return undefined;
}
