import { answerTo, envelopeOf, errorFrom, SlotmeshError } from '../../base/errors.ts';
import type { Cancel } from '../../base/world.ts';
import { isPassing } from '../../client/peers.ts';
import type { Grant } from '../../wire/grant.ts';
import { type PageItem, pageLimits } from '../../wire/page-messages.ts';
import { type Allowance, readBytesPerCall, sentBytesPerCall } from '../subjects.ts';
import { toldToSubject } from '../told.ts';
import { type CallItem, PageCalls } from './calls.ts';
import { Outlet, type PageSocket } from './outlet.ts';
import type { Admitted, PageParts } from './parts.ts';
import { malformed, readItems } from './reader.ts';
import { PageReads } from './reads.ts';

/** Silences are counted in beats, so that a pause of the node's own is not held against a page. */
export const beatMs = 1000;
const helloBeats = 5;
/** So many silent beats bring a ping, and twice as many the end. A page's leaves must not wait long for that. */
const pingBeats = { withLeaves: 3, other: 15 };
/** A page that takes nothing for so long is dropped. It resumes where it was. */
const stalledBeats = 60;
/** A subject that has this long to wait for its rate gets no new connection, or it could run up any debt with hellos. */
const helloDebtMs = 5000;
/** Each may bring a large state. */
const getsMax = 32;

/** The pages of a gateway, as one of them sees them. */
export interface Roster {
  /** Ends an earlier connection of the same session. */
  enter(page: Page, session: string): void;
  leave(page: Page, session: string | undefined): void;
}

/**
 * One WebSocket of a page. It takes the page's items in order. A limit makes it stop reading and never refuses a call,
 * since one that is refused and sent again could come after a later one.
 */
export class Page implements Admitted {
  readonly parts: PageParts;
  grant!: Grant;
  allowance!: Allowance;

  readonly #socket: PageSocket;
  readonly #roster: Roster;
  readonly #outlet: Outlet;
  /** Both are there once it has been let in. */
  #calls: PageCalls | undefined;
  #reads: PageReads | undefined;
  /** Under which the roster has it, also if it is refused after that. */
  #session: string | undefined;
  #inbox: PageItem[] = [];
  #next = 0;
  #isPaused = false;
  #isVerifying = false;
  #isWorking = false;
  #wasFull = false;
  #stopWaiting: Cancel | undefined;
  #silentBeats = 0;
  #stalledBeats = 0;
  #isClosed = false;

  constructor(parts: PageParts, roster: Roster, socket: PageSocket) {
    this.parts = parts;
    this.#roster = roster;
    this.#socket = socket;
    this.#outlet = new Outlet(socket, parts.flusher, () => this.onDrain());
  }

  get isAdmitted(): boolean {
    return this.#calls !== undefined;
  }

  get isReady(): boolean {
    const { isReady } = this.#outlet;
    this.#wasFull ||= !isReady;
    return isReady;
  }

  onMessage(message: string): void {
    if (this.#isClosed) return;
    try {
      const items = readItems(message);
      this.#inbox = this.#next < this.#inbox.length ? [...this.#inbox.slice(this.#next), ...items] : items;
      this.#next = 0;
      // Padding costs the node as much as anything else does.
      if (this.#calls) this.allowance.spend(Math.max(0, Math.floor(message.length / sentBytesPerCall / 4)));
    } catch (error) {
      this.end(error as SlotmeshError);
    }
    this.onHeard();
    this.#work();
  }

  onHeard(): void {
    if (this.#calls) this.#silentBeats = 0;
  }

  /** Returns whether to answer it. The WebSocket's own pings cannot be held back, so they are paid for or ignored. */
  onPing(): boolean {
    if (!this.#calls || this.allowance.waitMs > 0 || !this.isReady) return false;
    this.allowance.spend(1);
    return true;
  }

  onDrain(): void {
    if (!this.#wasFull || !this.#outlet.isReady) return;
    this.#wasFull = false;
    this.#stalledBeats = 0;
    this.#reads?.resume();
    this.#work();
  }

  beat(): void {
    if (!this.#calls) {
      if (++this.#silentBeats > helloBeats) this.end(new SlotmeshError('UNREACHABLE', 'no token came in time'));
      return;
    }
    this.#stalledBeats = this.#socket.needsDrain ? this.#stalledBeats + 1 : 0;
    const pingAt = this.#calls.hasLeaves ? pingBeats.withLeaves : pingBeats.other;
    // Its own pings are not being read, and it must not take the node for dead.
    if (this.#isPaused && this.isReady) this.tell('["pong"]');
    else if (!this.#isPaused && ++this.#silentBeats === pingAt) this.#socket.ping();
    if (this.#silentBeats > 2 * pingAt || this.#stalledBeats > stalledBeats) this.#drop();
    this.#work();
  }

  /** Ends the connection if its grant has ended. */
  review(wallMs: number): void {
    const refusal = this.#calls && this.parts.grants.refusalOf(this.grant, wallMs);
    if (refusal) this.end(refusal);
  }

  tell(item: string): void {
    if (!this.#isClosed) this.#outlet.add(item);
  }

  done(id: number, value?: string): void {
    if (value !== undefined) this.allowance.spend(Math.floor(value.length / readBytesPerCall));
    if (value === undefined) this.#answer(`["done",${id}]`);
    else if (this.#outlet.backlogBytes > pageLimits.backlogBytes) this.again(id, value.length);
    else this.#answer(`["done",${id},${value}]`);
  }

  again(id: number, length = 0): void {
    this.#answer(`["again",${id},${length}]`);
  }

  fail(id: number, thrown: unknown, isOfSession = false): void {
    const error = errorFrom(answerTo("a page's call", thrown, this.parts.log));
    const isOfNode = !isOfSession && (isPassing(error) || error.code === 'UNAUTHORIZED');
    if (isOfNode) this.end(error.code === 'BAD_FRAME' ? error : notReady());
    else this.#answer(JSON.stringify(['fail', id, envelopeOf(toldToSubject(error)), isOfSession]));
  }

  /** Says why, and closes. */
  end(cause: SlotmeshError): void {
    if (this.#isClosed) return;
    this.#outlet.add(byeItem(cause));
    this.onClose();
    this.#outlet.flush();
    this.#socket.close();
  }

  onClose(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#inbox = [];
    this.#stopWaiting?.();
    this.#roster.leave(this, this.#session);
    if (!this.#calls) return;
    this.#calls.close();
    this.#reads!.close();
    this.allowance.connections--;
  }

  #drop(): void {
    this.onClose();
    this.#socket.destroy();
  }

  #answer(item: string): void {
    this.tell(item);
    // Not from within the sender, which is still going through its answers.
    if (this.#isPaused) this.#workAfter(0);
  }

  #work(): void {
    if (this.#isWorking) return;
    this.#isWorking = true;
    while (this.#next < this.#inbox.length && this.#mayTake(this.#inbox[this.#next]!))
      this.#take(this.#inbox[this.#next++]!);
    this.#calls?.flush();
    this.#isWorking = false;
    const hasMore = this.#next < this.#inbox.length;
    if (!hasMore) [this.#inbox, this.#next] = [[], 0];
    if (this.#isClosed || hasMore === this.#isPaused) return;
    this.#isPaused = hasMore;
    if (hasMore) this.#socket.pause();
    else this.#socket.resume();
  }

  #workAfter(delayMs: number): void {
    this.#stopWaiting ??= this.parts.clock.after(delayMs, () => {
      this.#stopWaiting = undefined;
      this.#work();
    });
  }

  #mayTake([kind]: PageItem): boolean {
    if (this.#isVerifying) return false;
    if (!this.#calls) return true;
    const { waitMs, isFull } = this.allowance;
    // Some calls at a time, since a batch costs as much as many.
    if (waitMs > 0) this.#workAfter(Math.max(waitMs, 10));
    if (waitMs > 0 || !this.isReady) return false;
    if (kind === 'ping' || kind === 'token' || kind === 'stop' || kind === 'pause' || kind === 'resume') return true;
    return !isFull && this.#calls.count < pageLimits.callsInFlight && (kind !== 'get' || this.#reads!.gets < getsMax);
  }

  #take(item: PageItem): void {
    if (item[0] === 'hello' && !this.#calls) this.#verify(item[2], item);
    else if (!this.#calls) this.end(new SlotmeshError('UNAUTHORIZED', 'the first message must bring a token'));
    else {
      const wallMs = this.parts.clock.wall();
      if (wallMs >= this.grant.untilMs) this.review(wallMs);
      this.allowance.spend(1);
      if (item[0] !== 'send' && item[0] !== 'request') this.#calls.flush();
      if (!this.#isClosed) this.#serve(item, this.#calls, this.#reads!);
    }
  }

  #serve(item: PageItem, calls: PageCalls, reads: PageReads): void {
    if (item[0] === 'hello') this.end(malformed('a second hello'));
    else if (item[0] === 'token') this.#verify(item[1]);
    else if (item[0] === 'ping') this.tell('["pong"]');
    else if (item[0] === 'pause' || item[0] === 'resume') reads.pause(item[1], item[0] === 'pause');
    else if (item[0] === 'stop') for (const part of [calls, reads]) part.stop(item[1]);
    else if (calls.has(item[1]) || reads.has(item[1])) this.end(malformed('an id is in use'));
    else {
      try {
        if (item[0] === 'get' || item[0] === 'watch' || item[0] === 'subscribe') reads.take(item);
        else calls.take(item as CallItem);
      } catch (error) {
        this.fail(item[1], error);
      }
    }
  }

  #verify(token: string, hello?: Extract<PageItem, readonly ['hello', ...unknown[]]>): void {
    const { grants, clock, log } = this.parts;
    this.#isVerifying = true;
    if (!hello) this.allowance.spend(verifyCalls);
    (async () => this.#admit(await grants.verifyGrant(token, clock.wall()), hello))()
      .catch((thrown: unknown) => this.end(toldToSubject(errorFrom(answerTo('a hello', thrown, log)))))
      .finally(() => {
        this.#isVerifying = false;
        this.#work();
      });
  }

  #admit(grant: Grant, hello: Extract<PageItem, readonly ['hello', ...unknown[]]> | undefined): void {
    const { grants, clock, subjects } = this.parts;
    if (this.#isClosed) return;
    // It may have been revoked meanwhile.
    const refusal = grants.refusalOf(grant, clock.wall());
    if (refusal) throw refusal;
    // Its calls so far would be unknown to another subject's session, and so be taken again.
    if (((hello ? hello[5] : this.grant.subject) ?? grant.subject) !== grant.subject)
      throw new SlotmeshError('FORBIDDEN', 'the new token is for another subject; close this client and connect again');
    this.grant = grant;
    if (hello) {
      const [, , , session, connection, , confirmedLeave] = hello;
      const calls = new PageCalls(this, session, connection);
      this.allowance = subjects.of(grant.subject);
      if (this.allowance.waitMs > helloDebtMs) throw new SlotmeshError('OVERLOADED', 'this subject calls too often');
      this.#session = calls.session;
      this.#roster.enter(this, calls.session);
      this.allowance.spend(verifyCalls);
      this.allowance.take('connections');
      [this.#calls, this.#reads, this.#silentBeats] = [calls, new PageReads(this), 0];
      if (confirmedLeave !== null) {
        calls.noteLeaves(confirmedLeave);
        calls.attach();
      }
    }
    this.tell(JSON.stringify(['ready', grant.subject, grant.untilMs - clock.wall()]));
    this.#reads!.review();
  }
}

/** Checking a token costs about as much as this many calls. */
const verifyCalls = 10;

export const notReady = (): SlotmeshError => new SlotmeshError('NOT_READY', 'the node cannot serve pages for now');

export const byeItem = (cause: SlotmeshError): string => JSON.stringify(['bye', envelopeOf(cause)]);
