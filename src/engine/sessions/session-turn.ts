import { map } from '../../app/big-map.ts';
import type { Context } from '../../app/context.ts';
import { encode } from '../../base/codec.ts';
import type { Failure } from '../../base/errors.ts';
import { fingerprintOf } from '../../base/fingerprint.ts';
import { dayOf, ownEvents, type Trace, Tracking } from '../../wire/entry.ts';
import {
  answerLost,
  graceMs,
  keepMsOf,
  leavesMax,
  passingKey,
  type Sent,
  type SentCalls,
  type SessionMessage,
  type SessionReply,
  type Step,
  sessionEvent,
} from '../../wire/session.ts';
import { HandlerContext } from '../execute/context.ts';
import { onward } from '../execute/flows.ts';
import { isPromise, type Turn } from '../execute/turn.ts';
import { type Allowed, check, checkAgain } from './check.ts';
import { GatewayEvent, SessionEvent } from './events.ts';
import { fateOf, forgetBelow, isWent, noteFate, type Session } from './state.ts';

type Done = void | Promise<void>;
/** What a call comes to: an event to send on, or its refusal. */
type Verdict = Allowed | Failure;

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

  handle(message: SessionMessage | SentCalls): Done {
    if ('flow' in message && message.number === null) return this.#calls(message);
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
      if ('flow' in message) return after(this.#calls(message), () => this.#watch());
      if (message.kind !== 'attach') return after(this.#step(message), () => this.#watch());
      // A session that knows less than its page has expired, or is from a snapshot.
      this.#ctx.reply({ sentThrough: state.last < message.confirmed ? message.confirmed : state.sentThrough });
    }
    this.#watch();
  }

  #step(step: Step): Done {
    const { state, now } = this.#ctx;
    const { number } = step;
    if (number <= state.last) {
      const fate = fateOf(state, number);
      return this.#ctx.reply({ sentThrough: state.sentThrough, failure: (!isWent(fate) && fate) || undefined });
    }
    state.last = number;
    const end = (failure?: Failure): void => {
      noteFate(state, number, now, failure ?? null);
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

  /** Async schemas run side by side, so that a turn of many calls takes no longer than one of a single call. */
  #calls(calls: SentCalls): Done {
    const { number, payloads } = calls;
    const firstNew = number === null ? payloads.length : this.#ctx.state.last + 1 - number;
    const shared = onward(this.#turn.task, calls.kind === 'send' ? Tracking.none : Tracking.first);
    // Before the schema, which may change its input.
    const traces = payloads.map((_, at) => this.#traceOf(calls, at, shared));
    const verdicts = traces.map((trace, at) =>
      number !== null && at < firstNew ? this.#repeat(calls, at, trace) : this.#check(calls, at, trace),
    );
    return after(verdicts.some(isPromise) ? Promise.all(verdicts) : (verdicts as Verdict[]), (all) => {
      for (const [at, verdict] of all.entries()) {
        if (at >= firstNew) this.#note(number! + at, verdict, calls);
        if ('code' in verdict) this.#turn.add('refusal', '', { flow: calls.flow + at, failure: verdict }, 0);
        else this.#relay(verdict, traces[at]!);
      }
    });
  }

  #check({ event, rules, payloads }: SentCalls, at: number, trace: Trace): Verdict | Promise<Verdict> {
    return check(this.#turn.parts, { event, rules, payload: payloads[at] }, trace.idempotencyKey);
  }

  /** A call that has come before gets the same answer, which is kept where its event ran. */
  #repeat(calls: SentCalls, at: number, trace: Trace): Verdict | Promise<Verdict> {
    const fate = fateOf(this.#ctx.state, calls.number! + at);
    if (!isWent(fate)) return fate ?? answerLost;
    const [slot, event, key, idempotencyKey] = fate;
    // It changes nothing, and its failure is not kept.
    if (this.#turn.parts.routing.routeOf(event)?.isQuery) return this.#check(calls, at, trace);
    // It has less time left than it had, and so would get another key.
    Object.assign(trace, this.#traceOf({ ...calls, idempotencyKey }, at, trace));
    return { event: ownEvents.again, slot, key, payload: encode([event, key]) };
  }

  #note(number: number, verdict: Verdict, { idempotencyKey }: SentCalls): void {
    const { state, now } = this.#ctx;
    state.last = number;
    noteFate(
      state,
      number,
      now,
      'code' in verdict ? verdict : [verdict.slot, verdict.event, verdict.key, idempotencyKey],
    );
  }

  #traceOf(calls: SentCalls, at: number, shared: Trace): Trace {
    const { session, number, idempotencyKey: given, subject } = calls;
    const idempotencyKey = typeof given === 'number' ? passingKey(`${session}.${number! + at}`, given) : given;
    const trace = { ...shared, flow: calls.flow + at, idempotencyKey, subject };
    if (typeof given === 'number' || keepMsOf(given) !== undefined) return trace;
    return { ...trace, day: dayOf(this.#ctx.now), fingerprint: fingerprintOf(calls.payloads[at]) };
  }

  #sendLeaves(): void {
    const { state } = this.#ctx;
    for (const [number, leave] of state.leaves ?? []) {
      const allowed = checkAgain(this.#turn.parts, leave);
      if (allowed) this.#relay(allowed, { ...onward(this.#turn.task, Tracking.none), subject: leave.subject });
      state.sentThrough = Number(number);
    }
    state.leaves?.clear();
  }

  #relay({ event, slot, payload }: Allowed, trace: Trace): void {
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

/** Stays out of the promise queue unless a schema is async. */
function after<Value>(value: Value | Promise<Value>, next: (value: Value) => void): Done {
  return isPromise(value) ? (value as Promise<Value>).then(next) : next(value as Value);
}
