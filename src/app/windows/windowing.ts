import type { Context } from '../context.ts';
import { type AnyEvent, type EventType, event, timeOf } from '../event.ts';
import { type Unit, type UnitOptions, unit } from '../unit.ts';
import { type Layout, newLedger, type Span, type WindowStates } from './ledger.ts';
import { PaneContext, type WindowContext } from './window-context.ts';

type Ctx = Context<WindowStates>;
type Done = void | Promise<void>;
type Keyed = { readonly key: string };

const latenessDefaultMs = 60_000;
/** Windows that one event sends on their way to close. Far below the limit on emits, which other units share. */
const closingsMax = 10_000;
/** How long a key with no open window remembers its time, and so can tell that an event is late. */
const memoryMs = 7 * 24 * 60 * 60 * 1000;

/**
 * Decides when a key's windows close. Each closes by an event of its own, so it has a whole event's limits to itself,
 * and one that fails is a dead letter which holds up no other.
 */
export class Windowing {
  readonly handlers = new Map<string, (payload: never, ctx: WindowContext<never>) => Done>();
  onClose: ((ctx: WindowContext<never>) => Done) | undefined;
  readonly live: Unit<WindowStates>;
  /** The same, but only `end` closes windows. */
  readonly held: Unit<WindowStates>;
  /** Closes all that its key has open. */
  readonly end: EventType<Keyed>;

  readonly #idle: EventType<Keyed>;
  readonly #close: EventType<Keyed & Span>;
  readonly #layout: Layout;
  readonly #givenLatenessMs: number | undefined;
  #latenessMs: number;

  constructor(name: string, layout: Layout, latenessMs: number | undefined, options: UnitOptions<WindowStates>) {
    const own = <Payload extends Keyed>(role: string): EventType<Payload> => ({
      ...event<Payload>(`${name}:${role}`, { key: ({ key }) => key }),
      isPrivate: true,
    });
    const newUnit = (): Unit<WindowStates> =>
      unit(name, { ...options, state: newLedger, idleMs: memoryMs })
        .on(this.#close, (span, ctx) => this.#closeOne(span, ctx))
        .on(this.#idle, (_, ctx) => this.#closeIdle(ctx))
        .on(this.end, (_, ctx) => this.#closeAll(ctx));
    this.#layout = layout;
    this.#givenLatenessMs = latenessMs;
    this.#latenessMs = latenessMs ?? 0;
    [this.end, this.#idle, this.#close] = [own('end'), own('idle'), own('close')];
    [this.live, this.held] = [newUnit(), newUnit()];
  }

  take(type: AnyEvent, handler: (payload: never, ctx: WindowContext<never>) => Done): void {
    this.live.on(type, (payload, ctx) => this.#add(type, payload, ctx as Ctx, false));
    this.held.on(type, (payload, ctx) => this.#add(type, payload, ctx as Ctx, true));
    this.handlers.set(type.name, handler);
    if (type.time !== undefined) this.#latenessMs = this.#givenLatenessMs ?? latenessDefaultMs;
  }

  #add(type: AnyEvent, payload: unknown, ctx: Ctx, isHeld: boolean): Done {
    const { state: ledger, now } = ctx;
    const horizonMs = Math.max(ledger.lastEndMs, isHeld ? -Infinity : ledger.latestMs - this.#latenessMs);
    // An arrival is never late, though a new owner's clock may be behind the last one's.
    const time = timeOf(type, payload) ?? Math.max(now, horizonMs);
    const missedMs = this.#layout.missedEnd(ledger, time, horizonMs);
    if (missedMs !== undefined) throw isHeld ? fedBack(time) : this.#late(ctx, time, missedMs);
    ledger.latestMs = Math.max(ledger.latestMs, time);
    ledger.heardMs = now;
    const panes = this.#layout.add(ledger, { name: type.name, time, payload });
    if (!isHeld) {
      this.#closeUntil(ctx, ledger.latestMs - this.#latenessMs);
      this.#setAlarm(ctx);
    }
    const handler = this.handlers.get(type.name)!;
    return inTurn(panes, (pane) => handler(payload as never, new PaneContext(ctx, pane, time) as never));
  }

  #closeIdle(ctx: Ctx): void {
    ctx.state.alarmMs = Infinity;
    this.#closeUntil(ctx, idleTime(ctx) - this.#latenessMs);
    this.#setAlarm(ctx);
  }

  #closeAll(ctx: Ctx): void {
    this.#closeUntil(ctx, Infinity);
    if (ctx.state.nextEndMs < Infinity) ctx.emit(this.end, { key: ctx.key });
    else this.#setAlarm(ctx);
  }

  #closeUntil(ctx: Ctx, untilMs: number): void {
    const ledger = ctx.state;
    for (let left = closingsMax; left > 0; left--) {
      const span = this.#layout.takeFirst(ledger, untilMs);
      if (!span) return;
      ledger.lastEndMs = span.end;
      ctx.emit(this.#close, { key: ctx.key, ...span });
    }
  }

  #closeOne(span: Span, ctx: Ctx): Done {
    const removed = this.#layout.remove(ctx.state, span);
    if (!removed) throw new Error('the window is no longer kept, or was opened with another size, slide or gap');
    const [pane, events] = removed;
    const applying = inTurn(events, ({ name, time, payload }, index) => {
      const handler = this.handlers.get(name);
      if (!handler) throw new Error(`the window holds an event "${name}", which it no longer takes`);
      return handler(payload as never, new PaneContext(ctx, pane, time, index) as never);
    });
    const close = (): Done => this.onClose?.(new PaneContext(ctx, pane, pane.end - 1) as never);
    return applying ? applying.then(close) : close();
  }

  /** An alarm that is too early is left alone: it finds nothing to close, and sets the next. */
  #setAlarm(ctx: Ctx): void {
    const ledger = ctx.state;
    const dueMs = ledger.heardMs + Math.ceil(ledger.nextEndMs + this.#latenessMs - ledger.latestMs);
    if (dueMs < ledger.alarmMs) ctx.timer('idle', dueMs - ctx.now, this.#idle, { key: ctx.key });
    else if (dueMs === Infinity && ledger.alarmMs < Infinity) ctx.cancel('idle');
    else return;
    ledger.alarmMs = dueMs;
  }

  #late(ctx: Ctx, time: number, missedMs: number): Error {
    const bySightMs = ctx.state.latestMs - missedMs;
    const lateMs = bySightMs >= this.#latenessMs ? bySightMs : Math.max(idleTime(ctx) - missedMs, this.#latenessMs);
    const remedy = `it needs a lateness of ${Math.floor(lateMs) + 1} ms, and the window has ${this.#latenessMs} ms`;
    return new Error(`the event of ${new Date(time).toISOString()} is late: ${remedy}`);
  }
}

/** While a key hears nothing, its time runs on with the wall clock. */
function idleTime({ state, now }: Ctx): number {
  return state.latestMs + Math.max(0, now - state.heardMs);
}

function fedBack(time: number): Error {
  const remedy = "list this window after those that feed it in the app's units";
  return new Error(`the event of ${new Date(time).toISOString()} is late, as the input has ended: ${remedy}`);
}

/** Runs the task on each item, waiting for each. Returns a promise only if a task did. */
function inTurn<Item>(items: readonly Item[], task: (item: Item, index: number) => Done): Promise<void> | undefined {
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
