import { createHash } from 'node:crypto';
import { type AnyEvent, event } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import type { Cancel } from '../base/world.ts';
import { Mark, type PendingEvent } from '../delivery/pending-event.ts';
import { Tracking } from '../wire/entry.ts';
import type { Grant, Rule } from '../wire/grant.ts';
import {
  type Calls,
  type GatewayMessage,
  gatewayEvent,
  packCalls,
  passingKey,
  type Sent,
  type SessionMessage,
  sessionEvent,
  sessionOf,
  subjectKey,
} from '../wire/session.ts';
import { Completion } from './completion.ts';
import { aborted, timeoutOf } from './deadline.ts';
import { type CallOptions, idOf } from './posting.ts';
import type { Sender } from './sender.ts';

/** How a gateway reaches its client's `Sessions`. */
export const sessionsOf = Symbol('sessions');

/** Hears once how a message has ended. */
export interface Answered {
  /** Without a value, the flow has ended with no reply. That of a `send` is how many events its key had waiting. */
  resolve(reply?: { readonly value: unknown }): void;
  reject(error: SlotmeshError): void;
}

/** A reply is kept this much longer than its call's timeout, for clocks that differ. */
const keepMarginMs = 60_000;
/** Calls whose timeouts differ a little are kept equally long, so that their session can note them together. */
const keepStepMs = 10_000;

const ownEvent = (name: string, key: string | typeof sessionOf): AnyEvent => ({
  ...event<never>('own', { key: key as never }),
  name,
});
const [SessionEvent, GatewayEvent] = [ownEvent(sessionEvent, sessionOf), ownEvent(gatewayEvent, 'gateway')];

/** Sends what the holders of grants ask for through their sessions, which check it. Only a holder of the secret may. */
export class Sessions {
  readonly #sender: Sender;
  readonly #id: string;
  #lastLone = 0;

  constructor(sender: Sender, clientId: string) {
    this.#sender = sender;
    this.#id = clientId;
  }

  /** Returns what gives it up. It is not known then whether it has been applied. */
  post(message: SessionMessage | GatewayMessage, timeoutMs: number, answered: Answered): Cancel {
    const type = message.kind === 'renew' ? GatewayEvent : SessionEvent;
    const pending = this.#sender.post(type, message, this.#completionOf(timeoutMs), answered, undefined);
    return () => this.#sender.giveUp(pending, aborted());
  }

  /**
   * Sends the calls as one event, and tells each `Answered` of its own call. Returns what gives up the call at an index.
   * The event is given up with the last of them.
   */
  postCalls(
    sent: Sent,
    calls: Calls,
    timeoutMs: number,
    each: readonly Answered[],
    parent?: string,
  ): (at: number) => void {
    const sender = this.#sender;
    const completion = this.#completionOf(timeoutMs);
    const flows = each.map((answered) => sender.expect(completion, answered));
    const reject = (error: SlotmeshError): void => {
      for (const flow of flows) sender.fail(flow, error);
    };
    let pending: PendingEvent<Completion> | undefined;
    try {
      const message = packCalls(sent, calls, flows[0]!.number);
      pending = sender.post(SessionEvent, message, completion, { resolve() {}, reject }, undefined, parent);
    } catch (error) {
      reject(error as SlotmeshError);
    }
    return (at) => {
      sender.giveUp(flows[at]!, aborted());
      if (pending && flows.every((flow) => flow.is(Mark.ended))) sender.giveUp(pending, aborted());
    };
  }

  /** A call that belongs to no page, as over HTTP. It fails as the client's own do. */
  async call(
    kind: Calls['kind'],
    grant: Grant,
    name: string,
    payload: unknown,
    options: CallOptions,
  ): Promise<unknown> {
    const { subject } = grant;
    const timeoutMs = timeoutOf(options);
    const idempotencyKey =
      givenKeyOf(subject, options) ?? passingKey(`${this.#id}.${++this.#lastLone}`, keepMsFor(timeoutMs));
    const sent = { session: digestOf(subject), subject, connection: 0, gateway: '', lowWatermark: 0 };
    const calls = { kind, number: null, idempotencyKey, event: name, rules: rulesOf(grant, name), payloads: [payload] };
    const reply = await new Promise<Parameters<Answered['resolve']>[0]>((resolve, reject) => {
      this.postCalls(sent, calls, timeoutMs, [{ resolve, reject }], options.traceparent);
    });
    if (!reply && kind === 'request') throw noReply();
    return reply?.value;
  }

  #completionOf(timeoutMs: number): Answering {
    return this.#sender.start(new Answering(Tracking.first, Math.min(timeoutMs, this.#sender.resendMaxMs)));
  }
}

class Answering extends Completion<Answered> {
  reply(answered: Answered, value: unknown): void {
    answered.resolve({ value });
  }

  end(answered: Answered): void {
    answered.resolve();
  }

  fail(answered: Answered, error: SlotmeshError): void {
    answered.reject(error.code === 'NO_REPLY' ? errorFrom(error, 'unknown') : error);
  }
}

export const noReply = (): SlotmeshError => new SlotmeshError('NO_REPLY', 'the flow ended without a reply', 'applied');

/** Throws if no key could make it allowed. So a name outside the grant tells nothing of the app. */
export function rulesOf({ send }: Grant, name: string): Rule[] {
  const rules = send.filter((rule) => rule.name === name);
  if (rules.length === 0) throw new SlotmeshError('FORBIDDEN', `the grant does not allow sending ${shown(name)}`);
  return rules;
}

/** Nothing for a call that has no `id`. */
export function givenKeyOf(subject: string, options: CallOptions): string | undefined {
  const id = idOf(options);
  return id === undefined ? undefined : subjectKey(id, digestOf(subject));
}

/** How long the reply to a call without an `id` is kept. */
export function keepMsFor(timeoutMs: number): number {
  return Math.ceil((timeoutMs + keepMarginMs) / keepStepMs) * keepStepMs;
}

/** Keeps a subject out of the names of rows, where erasing its key would not find it. */
export function digestOf(text: string): string {
  return createHash('sha256').update(text).digest().toString('base64url', 0, 16);
}
