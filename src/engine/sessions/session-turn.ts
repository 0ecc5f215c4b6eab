import { map } from '../../app/big-map.ts';
import type { Context } from '../../app/context.ts';
import { encode } from '../../base/codec.ts';
import type { Failure } from '../../base/errors.ts';
import { fingerprintOf } from '../../base/fingerprint.ts';
import { dayOf, ownEvents, type Trace, Tracking } from '../../wire/entry.ts';
import {
  answerLost,
  type Call,
  graceMs,
  keepMsOf,
  leavesMax,
  passingKey,
  type Sent,
  type SessionMessage,
  type SessionReply,
  type Step,
  sessionEvent,
} from '../../wire/session.ts';
import { HandlerContext } from '../execute/context.ts';
import { isPromise, type Turn } from '../execute/turn.ts';
import { type Allowed, check, checkAgain } from './check.ts';
import { GatewayEvent, SessionEvent } from './events.ts';
import { type Fate, fateOf, forgetBelow, isWent, noteFate, type Session } from './state.ts';

type Done = void | Promise<void>;
/** One over HTTP has no number. */
type SubjectCall = Call & Pick<Sent, 'session' | 'subject'> & { readonly number?: number | undefined };

const tooManyLeaves: Failure = { code: 'TOO_LARGE', message: `a client may have ${leavesMax} events for its leaving` };

/**
 * One message to a page's session. A call is checked and sent on by the commit that notes its number. So it takes effect
 * once and in order, whichever gateways bring it, and whatever key its schema or a deploy would give it the next time.
 */
export class SessionTurn {
  readonly #ctx: Context<Session, SessionReply>;
  readonly #turn: Turn;

  constructor(ctx: Context<Session, SessionReply>) {
    this.#ctx = ctx;
    this.#turn = HandlerContext.turnOf(ctx as unknown as HandlerContext);
  }

  handle(message: SessionMessage): Done {
    if (isCall(message) && message.number === undefined) return this.#call(message, () => {});
    const { state, now } = this.#ctx;
    state.seenMs = now;
    if (message.kind === 'gone') this.#sendLeaves();
    else if (message.kind === 'detach') {
      const { connection, gateway } = message;
      if (connection === undefined ? gateway === state.gateway : connection >= state.connection) state.gateway = '';
      state.connection = Math.max(state.connection, connection ?? 0);
    } else {
      const sent = message as Sent;
      if (sent.connection >= state.connection) [state.connection, state.gateway] = [sent.connection, sent.gateway];
      forgetBelow(state, sent.lowWatermark, now);
      // A session that knows less than its page has expired, or is from a snapshot.
      if (message.kind !== 'attach') return after(this.#step(message as Step), () => this.#watch());
      this.#ctx.reply({ sentThrough: state.last < message.confirmed ? message.confirmed : state.sentThrough });
    }
    this.#watch();
  }

  #step(step: Step): Done {
    const { state, now } = this.#ctx;
    const { number } = step;
    if (number <= state.last) return this.#repeat(step, fateOf(state, number));
    state.last = number;
    const note = (fate: Fate): void => noteFate(state, number, now, fate);
    if (isCall(step)) return this.#call(step, note);
    const end = (failure?: Failure): void => {
      note(failure ?? null);
      this.#ctx.reply({ sentThrough: state.sentThrough, failure });
    };
    if (step.kind === 'close') this.#sendLeaves();
    else if (step.kind === 'cancelLeave') state.leaves?.delete(String(step.leave));
    else if ((state.leaves?.size ?? 0) >= leavesMax) return end(tooManyLeaves);
    else {
      return after(check(this.#turn.parts, step), (checked) => {
        if ('code' in checked) return end(checked);
        state.leaves ??= map();
        state.leaves.set(String(number), { ...checked, subject: step.subject, rules: step.rules });
        end();
      });
    }
    end();
  }

  /**
   * A number that has come before gets the same answer. That of a call is kept where its event ran. One without a fate
   * was overtaken, or has been forgotten by a wrong clock, so its outcome is unknown.
   */
  #repeat(step: Step, fate: Fate = answerLost): Done {
    const failure = (!isWent(fate) && fate) || undefined;
    if (!isCall(step)) return this.#ctx.reply({ sentThrough: this.#ctx.state.sentThrough, failure });
    if (!isWent(fate)) return this.#turn.add('handOver', '', failure ?? answerLost, 0);
    const [slot, event, key, idempotencyKey] = fate;
    // It changes nothing, and its failure is not kept.
    if (this.#turn.parts.routing.routeOf(event)?.isQuery) return this.#call(step, () => {});
    this.#turn.add('handOver', '', undefined, 0);
    const asking = { event: ownEvents.again, slot, key, payload: encode([event, key]) };
    this.#relay(asking, this.#traceOf({ ...step, idempotencyKey }));
  }

  #call(call: SubjectCall, note: (fate: Fate) => void): Done {
    // Before the schema, which may change its input.
    const trace = this.#traceOf(call);
    return after(check(this.#turn.parts, call, trace.idempotencyKey), (checked) => {
      this.#turn.add('handOver', '', 'code' in checked ? checked : undefined, 0);
      if ('code' in checked) return note(checked);
      note([checked.slot, checked.event, checked.key, call.idempotencyKey]);
      this.#relay(checked, trace);
    });
  }

  #traceOf({ kind, session, number, idempotencyKey, subject, payload }: SubjectCall): Partial<Trace> {
    const tracking = kind === 'send' ? Tracking.none : Tracking.first;
    if (typeof idempotencyKey === 'number')
      return { tracking, idempotencyKey: passingKey(`${session}.${number}`, idempotencyKey), subject };
    if (keepMsOf(idempotencyKey) !== undefined) return { tracking, idempotencyKey, subject };
    return { tracking, idempotencyKey, subject, day: dayOf(this.#ctx.now), fingerprint: fingerprintOf(payload) };
  }

  #sendLeaves(): void {
    const { state } = this.#ctx;
    for (const [number, leave] of state.leaves ?? []) {
      const allowed = checkAgain(this.#turn.parts, leave);
      if (allowed) this.#relay(allowed, { tracking: Tracking.none, subject: leave.subject });
      state.sentThrough = Number(number);
    }
    state.leaves?.clear();
  }

  #relay({ event, slot, payload }: Allowed, trace: Partial<Trace>): void {
    const { staging, parts } = this.#turn;
    if (parts.localTime.isOn && event !== ownEvents.again) parts.localTime.learn(sessionEvent, event);
    staging.writer.raw(payload);
    this.#turn.add('relay', event, { slot, trace }, payload.length);
  }

  /** While it has leaves, either its gateway's lease or a timer of its own will notice that the page is gone. */
  #watch(): void {
    const ctx = this.#ctx;
    const { state, key: session } = ctx;
    const [was, is] = [state.watchedBy, !!state.leaves?.size && (state.gateway || true)];
    if (was === is) return;
    state.watchedBy = is;
    if (was === true) ctx.cancel('gone');
    else if (was) ctx.emit(GatewayEvent, { kind: 'remove', gateway: was, session }, { replies: false });
    if (is === true) ctx.timer('gone', graceMs, SessionEvent, { kind: 'gone', session });
    else if (is) ctx.emit(GatewayEvent, { kind: 'add', gateway: is, session }, { replies: false });
  }
}

function isCall<Message extends { readonly kind: string }>(message: Message): message is Extract<Message, Call> {
  return message.kind === 'send' || message.kind === 'request';
}

/** Stays out of the promise queue unless a schema is async. */
function after<Value>(value: Value | Promise<Value>, next: (value: Value) => void): Done {
  return isPromise(value) ? (value as Promise<Value>).then(next) : next(value as Value);
}
