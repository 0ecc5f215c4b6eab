import { errorFrom, invariant } from '../../base/errors.ts';
import { plainBytes } from '../../base/plain.ts';
import { closed } from '../../client/deadline.ts';
import { HopError } from '../../client/failures.ts';
import { type Answered, digestOf, givenKeyOf, keepMsFor, noReply, rulesOf, sessionsOf } from '../../client/sessions.ts';
import { type Packed, type PageItem, pack, pageLimits } from '../../wire/page-messages.ts';
import { answerLost, type Calls, callsMax, type Sent, type SessionReply, type Step } from '../../wire/session.ts';
import { sentBytesPerCall } from '../subjects.ts';
import type { Attached } from './lease.ts';
import type { Admitted } from './parts.ts';
import { readValue } from './reader.ts';

export type CallItem = Extract<
  PageItem,
  readonly ['send' | 'request' | 'onLeave' | 'cancelLeave' | 'close', ...unknown[]]
>;

/** The page keeps its calls' time. The gateway waits a little longer, so that it never gives up one that the page sends again. */
const timeoutMarginMs = 1000;
/** What a page has sent just before it was closed still gets this long to be committed. */
const lingerMs = 5000;

/** Calls are gathered only while their payloads are this small in all, so that the event stays within its limit. */
const gatheredBytesMax = 16 * 1024;

type EventItem = Extract<CallItem, { readonly 5: Packed }>;

/** Calls that go to the session as one event. */
interface Gathered extends Calls {
  readonly number: number;
  readonly payloads: unknown[];
  readonly each: Answered[];
  bytes: number;
  timeoutMs: number;
  /** Takes the id of one of them, once they have been sent. */
  giveUp(id: number): void;
}

/** Takes one connection's calls to its session, and their answers back. */
export class PageCalls implements Attached {
  /** The key of its session. It is the subject's own, so no page can take another's. */
  readonly session: string;
  readonly #page: Admitted;
  readonly #connection: number;
  readonly #open = new Map<number, Pick<Gathered, 'giveUp'>>();
  #gathered: Gathered | undefined;
  #confirmedLeave: number | undefined;
  #lowWatermark = 0;
  #isClosed = false;

  constructor(page: Admitted, session: string, connection: number) {
    this.#page = page;
    this.session = digestOf(`${page.grant.subject}\0${session}`);
    this.#connection = connection;
  }

  get count(): number {
    return this.#open.size;
  }

  has(id: number): boolean {
    return this.#open.has(id);
  }

  /** A `send` or a `request` waits for `flush`, which must come before any other item is served. */
  take(item: CallItem): void {
    const [kind, id, lowWatermark] = item;
    const page = this.#page;
    const timeoutMs = Math.min(item[3], pageLimits.resendMaxMs) + timeoutMarginMs;
    const answered: Answered = {
      resolve: (reply) => void (this.#end(id) && this.#answer(id, kind, reply)),
      reject: (error) => void (this.#end(id) && page.fail(id, error, error instanceof HopError)),
    };
    if (kind === 'send' || kind === 'request') this.#open.set(id, this.#gather(kind, item, timeoutMs, answered));
    else {
      this.#lowWatermark = lowWatermark;
      this.#open.set(id, { giveUp: page.parts.client[sessionsOf].post(this.#stepOf(item), timeoutMs, answered) });
    }
    page.allowance.inFlight++;
  }

  flush(): void {
    const calls = this.#gathered;
    if (!calls) return;
    this.#gathered = undefined;
    const giveUp = this.#page.parts.client[sessionsOf].postCalls(this.#sent(), calls, calls.timeoutMs, calls.each);
    calls.giveUp = (id) => giveUp(id - calls.number);
  }

  /** From now on the session must hear whether this connection lasts. */
  noteLeaves(confirmed: number): void {
    if (this.#confirmedLeave === undefined) this.#page.parts.lease.add(this);
    this.#confirmedLeave = Math.max(this.#confirmedLeave ?? 0, confirmed);
  }

  get hasLeaves(): boolean {
    return this.#confirmedLeave !== undefined;
  }

  attach(): void {
    this.#page.parts.lease.tell(
      { ...this.#sent(), kind: 'attach', confirmed: this.#confirmedLeave! },
      ({ sentThrough }) => {
        if (sentThrough > 0) this.#page.tell(`["left",${sentThrough}]`);
      },
    );
  }

  stop(id: number): void {
    const open = this.#open.get(id);
    if (this.#end(id)) open!.giveUp(id);
  }

  /** The connection has ended. */
  close(): void {
    const { lease, clock } = this.#page.parts;
    this.#isClosed = true;
    this.flush();
    // All at once, so that no later one is applied without an earlier one, which the page would then send in vain.
    if (this.count > 0) clock.after(lingerMs, () => [...this.#open.keys()].map((id) => this.stop(id)));
    if (!this.hasLeaves) return;
    const { session, gateway, connection } = this.#sent();
    lease.tell({ kind: 'detach', session, gateway, connection });
    lease.remove(this);
  }

  #sent(): Sent {
    const { grant, parts } = this.#page;
    return {
      session: this.session,
      subject: grant.subject,
      connection: this.#connection,
      gateway: parts.lease.id,
      lowWatermark: this.#lowWatermark,
    };
  }

  #end(id: number): boolean {
    return this.#open.delete(id) && this.#page.allowance.inFlight-- > 0;
  }

  #gather(kind: Calls['kind'], item: EventItem, timeoutMs: number, answered: Answered): Gathered {
    const [, number, lowWatermark, , event, packed, id] = item;
    const { grant } = this.#page;
    const rules = rulesOf(grant, event);
    const payload = readValue(packed);
    const bytes = this.#payFor(payload);
    const idempotencyKey = id === null ? keepMsFor(timeoutMs) : givenKeyOf(grant.subject, { id })!;
    const last = this.#gathered;
    const follows =
      last?.kind === kind &&
      last.event === event &&
      last.idempotencyKey === idempotencyKey &&
      last.number + last.payloads.length === number;
    if (!follows || last.payloads.length === callsMax || last.bytes + bytes > gatheredBytesMax) this.flush();
    // The calls before it were refused, and it must not overtake them when they come again.
    if (this.#isClosed) throw closed();
    this.#lowWatermark = lowWatermark;
    this.#gathered ??= {
      kind,
      number,
      idempotencyKey,
      event,
      rules,
      payloads: [],
      each: [],
      bytes: 0,
      timeoutMs,
      giveUp: unsent,
    };
    const calls = this.#gathered;
    calls.payloads.push(payload);
    calls.each.push(answered);
    calls.bytes += bytes;
    calls.timeoutMs = Math.max(calls.timeoutMs, timeoutMs);
    return calls;
  }

  #stepOf(item: CallItem): Step {
    const number = item[1];
    if (item[0] === 'close') return { kind: 'close', number, ...this.#sent() };
    if (item[0] === 'cancelLeave') return { kind: 'cancelLeave', number, leave: item[4], ...this.#sent() };
    const [rules, payload] = [rulesOf(this.#page.grant, item[4]), readValue(item[5])];
    this.#payFor(payload);
    // First, since the lease may get a new id by it.
    this.noteLeaves(0);
    return { kind: 'onLeave', number, event: item[4], rules, payload, ...this.#sent() };
  }

  /** A short text can stand for a large value, so it is the value that is paid for. Throws if it cannot be sent. */
  #payFor(payload: unknown): number {
    let bytes: number = pageLimits.messageBytes;
    try {
      bytes = plainBytes(payload, 'payload', bytes, 1);
    } finally {
      if (bytes >= sentBytesPerCall) this.#page.allowance.spend(Math.floor(bytes / sentBytesPerCall));
    }
    return bytes;
  }

  #answer(id: number, kind: CallItem[0], reply: { readonly value: unknown } | undefined): void {
    const page = this.#page;
    if (kind === 'request' && !reply) page.fail(id, noReply());
    else if (kind === 'request') page.done(id, pack(reply!.value));
    else if (kind !== 'send') this.#answerOwn(id, kind, reply!.value as SessionReply);
    else {
      if (reply) page.allowance.payForBacklog(reply.value as number);
      page.done(id);
    }
  }

  #answerOwn(id: number, kind: CallItem[0], { failure, sentThrough }: SessionReply): void {
    const page = this.#page;
    if (failure) page.fail(id, errorFrom(failure, failure.code === answerLost.code ? 'unknown' : 'not-applied'), true);
    else page.done(id);
    if (failure || kind !== 'onLeave') return;
    this.noteLeaves(id);
    if (sentThrough >= id) page.tell(`["left",${sentThrough}]`);
  }
}

const unsent = (): void => invariant(false, 'a call is given up only once it has been sent');
