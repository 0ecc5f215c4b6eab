import { errorFrom } from '../../base/errors.ts';
import { plainBytes } from '../../base/plain.ts';
import type { Cancel } from '../../base/world.ts';
import { HopError } from '../../client/failures.ts';
import { attempted, digestOf, givenKeyOf, keepMsFor, noReply, sessionsOf } from '../../client/sessions.ts';
import { type Packed, type PageItem, pack, pageLimits } from '../../wire/page-messages.ts';
import {
  type Attempted,
  answerLost,
  type Numbered,
  type PackedCall,
  packCall,
  type Sent,
  type SessionReply,
  type Step,
} from '../../wire/session.ts';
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

/** Takes one connection's calls to its session, and their answers back. */
export class PageCalls implements Attached {
  /** The key of its session. It is the subject's own, so no page can take another's. */
  readonly session: string;
  readonly #page: Admitted;
  readonly #connection: number;
  readonly #open = new Map<number, Cancel>();
  #confirmedLeave: number | undefined;
  #lowWatermark = 0;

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

  take(item: CallItem): void {
    const [kind, id, lowWatermark] = item;
    const page = this.#page;
    const timeoutMs = Math.min(item[3], pageLimits.resendMaxMs) + timeoutMarginMs;
    this.#lowWatermark = lowWatermark;
    const message = this.#messageOf(item, timeoutMs);
    const end = (): boolean => this.#open.delete(id) && page.allowance.inFlight-- > 0;
    const giveUp = page.parts.client[sessionsOf].post(message, timeoutMs, {
      resolve: (reply) => void (end() && this.#answer(id, kind, reply)),
      reject: (error) => void (end() && page.fail(id, error, error instanceof HopError)),
    });
    this.#open.set(id, giveUp);
    page.allowance.inFlight++;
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
    const giveUp = this.#open.get(id);
    if (!this.#open.delete(id)) return;
    this.#page.allowance.inFlight--;
    giveUp!();
  }

  /** The connection has ended. */
  close(): void {
    const { lease, clock } = this.#page.parts;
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

  #messageOf(item: CallItem, timeoutMs: number): Step | PackedCall {
    const number = item[1];
    if (item[0] === 'close') return { kind: 'close', number, ...this.#sent() };
    if (item[0] === 'cancelLeave') return { kind: 'cancelLeave', number, leave: item[4], ...this.#sent() };
    const [kind, , , , event, payload, id] = item;
    const checked = this.#attempted(event, payload);
    if (kind === 'onLeave') {
      // First, since the lease may get a new id by it.
      this.noteLeaves(0);
      return { kind, number, ...checked, ...this.#sent() };
    }
    const idempotencyKey = givenKeyOf(this.#page.grant.subject, { id: id ?? undefined }) ?? keepMsFor(timeoutMs);
    return packCall(this.#sent(), number, kind, idempotencyKey, checked);
  }

  /** A short text can stand for a large value, so it is the value that is paid for. */
  #attempted(event: string, packed: Packed): Attempted {
    const { grant, allowance } = this.#page;
    const checked = attempted(grant, event, readValue(packed));
    let bytes: number = pageLimits.messageBytes;
    try {
      bytes = plainBytes(checked.payload, 'payload', bytes);
    } finally {
      allowance.spend(Math.floor(bytes / sentBytesPerCall));
    }
    return checked;
  }

  #answer(id: number, kind: Numbered['kind'], reply: { readonly value: unknown } | undefined): void {
    const page = this.#page;
    if (kind === 'request' && !reply) page.fail(id, noReply());
    else if (kind === 'request') page.done(id, pack(reply!.value));
    else if (kind !== 'send') this.#answerOwn(id, kind, reply!.value as SessionReply);
    else {
      if (reply) page.allowance.payForBacklog(reply.value as number);
      page.done(id);
    }
  }

  #answerOwn(id: number, kind: Numbered['kind'], { failure, sentThrough }: SessionReply): void {
    const page = this.#page;
    if (failure) page.fail(id, errorFrom(failure, failure.code === answerLost.code ? 'unknown' : 'not-applied'), true);
    else page.done(id);
    if (failure || kind !== 'onLeave') return;
    this.noteLeaves(id);
    if (sentThrough >= id) page.tell(`["left",${sentThrough}]`);
  }
}
