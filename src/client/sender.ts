import type { AnyEvent } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import { type Failure, type Outcome, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Reader } from '../base/reader.ts';
import type { Cancel, Clock } from '../base/world.ts';
import { Courier } from '../delivery/courier.ts';
import { Mark, Parcel, Sheets } from '../delivery/parcel.ts';
import { senderKeepMs } from '../storage/contract.ts';
import { type Report, readReport, Status } from '../wire/answer.ts';
import { dayOf, Entry, hopIdOf, spellingOf, Tracking, writeHead } from '../wire/entry.ts';
import { Addressing, runSchema } from './addressing.ts';
import { Calls } from './calls.ts';
import { errorOf, Failures } from './failures.ts';
import { Flow } from './flow.ts';
import { HeldEvents } from './held-events.ts';
import type { Peers } from './peers.ts';
import type { Ticket } from './ticket.ts';

/** Past any of these, a call is refused rather than queued. The last bounds the receipts that nodes keep for it. */
const pendingEventsMax = 1_000_000;
const pendingBytesMax = 256 * 1024 * 1024;
const spanMax = 8_000_000;
/** Deadlines that lie this close together are looked at together. */
const sweepGapMs = 10;

type Sent = Parcel<Ticket>;

/** A client's events, from the call that sends one to the end of its flow. */
export class Sender {
  readonly courier: Courier<Ticket>;
  readonly failures = new Failures();
  /** Called after each frame of answers. */
  readonly progress = new Set<() => void>();
  /** The longest that an event may be sent again: well within the time for which nodes remember a silent client. */
  readonly resendMaxMs: number;
  era = 0;
  lastNumber = 0;
  /** The number under which an event was last sent anew, to the slot that a node named. */
  lastRedirected = 0;

  readonly #peers: Peers;
  readonly #clock: Clock;
  readonly #addressing: Addressing;
  readonly #held: HeldEvents;
  /** What stands for each event that was sent anew. */
  readonly #redirects = new WeakMap<Sent, Sent>();
  readonly #sheets = new Sheets();
  /** The tracked flows that have not ended with their answer, by number. */
  readonly #flows = new Map<number, { readonly parcel: Sent; readonly flow: Flow }>();
  /** The tickets of this turn of the event loop. Their time begins at its end, so a call need not read the clock. */
  #fresh: Ticket[] = [];
  #sweepMs = Number.POSITIVE_INFINITY;
  #stopSweep: Cancel | undefined;
  #closedBy: SlotmeshError | undefined;

  constructor(peers: Peers) {
    const { clock } = peers.world;
    this.#peers = peers;
    this.#clock = clock;
    this.#addressing = new Addressing(peers);
    this.#held = new HeldEvents(peers, {
      send: (parcel) => this.courier.send(parcel),
      refuse: (parcel, failure) => this.giveUp(parcel, failure),
      onProgress: () => this.#progressed(),
    });
    this.resendMaxMs = senderKeepMs(peers.id) / 2;
    this.courier = new Courier<Ticket>({
      clock,
      sender: peers.id,
      connect: (address) => {
        this.#giveUpForgotten();
        return peers.to(address);
      },
      onAnswer: (parcel, status, source, start, end) => this.#answered(parcel, status, source, start, end),
      onProgress: () => this.#progressed(),
    });
    this.courier.route(peers.addressBySlot);
    peers.listener = {
      onRoutes: (addresses) => this.courier.route(addresses),
      onReports: (dispatches) => this.#reported(dispatches),
      onLockedOut: (error) => this.#giveUpAll(error),
    };
  }

  /** The payload is encoded before this returns. Throws if it cannot be sent. */
  post<Stub>(
    event: AnyEvent,
    payload: unknown,
    ticket: Ticket<Stub>,
    stub: Stub,
    once: string | undefined,
    parent?: string,
  ): Sent {
    const { courier } = this;
    if (this.#closedBy) throw this.#closedBy;
    const span = this.lastNumber - courier.unfinished.floor;
    if (courier.count >= pendingEventsMax || courier.bytes >= pendingBytesMax || span >= spanMax) {
      throw new SlotmeshError(
        'OVERLOADED',
        'too many events are waiting to be acknowledged; await them, or use sendAll',
      );
    }
    let slot = this.#addressing.slotFor(event, payload, once && spellingOf(once));
    const writer = this.#sheets.next();
    const start = writer.length;
    const { tracking } = ticket;
    const day = once === undefined ? undefined : dayOf(this.#clock.wall());
    const trace = { tracking, depth: 0, origin: '', flow: 0, era: this.era, once, day, home: undefined, parent };
    writeHead(writer, event.name, trace);
    const size = writer.value(payload, 'payload', limits.eventBytes);
    const { buffer, length: end } = writer;
    // On a copy: the schema sees what the node's will, and cannot change the caller's payload.
    if (slot === runSchema) slot = this.#addressing.slotAfterSchema(event, decode(buffer, end - size, end));
    const parcel = new Parcel(this.#peers.id, ++this.lastNumber, slot, buffer, start, end, ticket);
    parcel.stub = stub;
    courier.keep(parcel);
    if (slot >= 0 && this.#held.isEmpty) courier.send(parcel);
    else this.#held.add(parcel);
    return parcel;
  }

  /** The ticket for a `send` or a `request`. */
  calls(tracking: Tracking, timeoutMs: number): Calls {
    const last = this.#fresh.at(-1);
    if (last?.tracking === tracking && last.timeoutMs === timeoutMs && last instanceof Calls) return last;
    return this.start(new Calls(tracking, timeoutMs));
  }

  /** Lets the ticket's time begin, or begin again. */
  start<Kind extends Ticket>(ticket: Kind): Kind {
    if (this.#fresh.push(ticket) === 1) this.#clock.soon(this.#startFresh);
    return ticket;
  }

  /** Fails an event's call, with what is known of its outcome. Does nothing if the call has ended. */
  giveUp(posted: Sent, { code, message }: Failure): void {
    const parcel = this.#redirects.get(posted) ?? posted;
    const followed = this.#flows.get(parcel.number);
    if (parcel.is(Mark.ended) || (parcel.is(Mark.finished) && !followed)) return;
    let outcome: Outcome = followed?.flow.applied ? 'applied' : 'unknown';
    if (!parcel.is(Mark.finished) && !this.courier.giveUp(parcel) && !followed) outcome = 'not-applied';
    this.#end(parcel);
    this.#held.wake();
    parcel.ticket.fail(parcel.stub, new SlotmeshError(code, message, outcome));
  }

  /** Whether every event up to this number has its answer and its verdict, or has been given up. */
  isAcknowledged(last: number): boolean {
    if (this.courier.unfinished.floor <= last) return false;
    for (const [number, { parcel }] of this.#flows) {
      if (number <= last && parcel.ticket.tracking === Tracking.none) return false;
    }
    return true;
  }

  /** The events whose calls have not ended. */
  open(): Set<Sent> {
    return new Set([...this.courier.unfinished, ...[...this.#flows.values()].map(({ parcel }) => parcel)]);
  }

  close(reason: SlotmeshError): void {
    this.#closedBy = reason;
    this.#stopSweep?.();
    this.#giveUpAll(reason);
    this.courier.close();
  }

  readonly #startFresh = (): void => {
    for (const ticket of this.#fresh.splice(0)) {
      ticket.start(this.#clock);
      if (ticket.deadlineMs < this.#sweepMs && !this.#closedBy) this.#sweepAt(ticket.deadlineMs);
    }
  };

  /** The monotonic clock of a suspended machine stands still, while the nodes go on to forget its receipts. */
  #giveUpForgotten(): void {
    const cutOffMs = this.#clock.wall() - 1.5 * this.resendMaxMs;
    const { unfinished } = this.courier;
    if ((unfinished.find(unfinished.floor)?.ticket.startWallMs ?? cutOffMs) >= cutOffMs) return;
    const reason = { code: 'TIMEOUT', message: 'the event is too old to be sent again safely' } as const;
    for (const parcel of unfinished) if (parcel.ticket.startWallMs < cutOffMs) this.giveUp(parcel, reason);
  }

  #answered(parcel: Sent, status: Status, source: Buffer, start: number, end: number): void {
    const { ticket, stub } = parcel;
    if (status === Status.reply) ticket.reply(stub, decode(source, start, end));
    else if (status === Status.done) ticket.end(stub);
    else if (status === Status.misdirected) this.#redirect(parcel, decode(source, start, end));
    else if (status === Status.rejected) {
      const { code, message } = decode<Failure>(source, start, end);
      ticket.fail(stub, new SlotmeshError(code, message, 'not-applied'));
    } else if (ticket.tracking !== Tracking.none || status === Status.passedOn) {
      if (parcel.is(Mark.ended)) return;
      this.#follow(parcel);
      if (status === Status.report) this.#take(parcel.number, readReport(new Reader(source, start, end)));
    } else if (status === Status.report) {
      const report = readReport(new Reader(source, start, end));
      if (ticket.hearsOfFailure && report.failure) ticket.fail(stub, errorOf(report, false));
      else {
        this.failures.add(report);
        ticket.end(stub);
      }
    } else ticket.end(stub);
  }

  /** The old number is spent, since the answer is kept under it. The event goes ahead of the held ones, which are later. */
  #redirect(parcel: Sent, slot: number): void {
    const { sender, number, source, start, end, ticket } = parcel;
    const entry = new Entry(new Reader(source, start, end), slot, sender, number);
    this.#addressing.misdirected(entry.name);
    const writer = this.#sheets.next();
    const from = writer.length;
    writeHead(writer, entry.name, { ...entry, firstId: hopIdOf(entry) });
    writer.bytes(source, entry.start, entry.end);
    this.lastRedirected = ++this.lastNumber;
    const again = new Parcel(sender, this.lastNumber, slot, writer.buffer, from, writer.length, ticket);
    again.stub = parcel.stub;
    this.#redirects.set(parcel, again);
    this.courier.post(again);
  }

  #reported(dispatches: Buffer): void {
    for (const reader = new Reader(dispatches); !reader.done; ) {
      const flow = reader.uint();
      const report = readReport(reader);
      // A report may overtake the answer to its flow's first event.
      const parcel = this.#flows.has(flow) ? undefined : this.courier.unfinished.find(flow);
      const isAwaited = parcel && (parcel.ticket.tracking !== Tracking.none || report.isVerdict);
      if (isAwaited && !parcel.is(Mark.ended)) this.#follow(parcel);
      this.#take(flow, report);
    }
    this.#progressed();
  }

  #follow(parcel: Sent): void {
    if (!this.#flows.has(parcel.number)) this.#flows.set(parcel.number, { parcel, flow: new Flow() });
  }

  #take(number: number, arrived: Report): void {
    const followed = this.#flows.get(number);
    if (!followed) {
      this.failures.add(arrived);
      return;
    }
    const { parcel, flow } = followed;
    const { ticket, stub } = parcel;
    for (const report of flow.add(arrived)) {
      if (!this.#flows.has(number)) this.failures.add(report);
      else if (report.failure) {
        this.failures.told(report);
        this.#end(parcel);
        ticket.fail(stub, errorOf(report, flow.applied));
      } else {
        for (const reply of report.replies) ticket.reply(stub, decode(reply));
        if (report.replies.length > 0 && ticket.tracking === Tracking.first) this.#end(parcel);
      }
    }
    if (!flow.hasEnded || !this.#flows.has(number)) return;
    this.#end(parcel);
    ticket.end(stub);
  }

  #end(parcel: Sent): void {
    for (const report of this.#flows.get(parcel.number)?.flow.early ?? []) this.failures.add(report);
    this.#flows.delete(parcel.number);
    parcel.mark(Mark.ended);
  }

  #giveUpAll(reason: Failure): void {
    for (const parcel of this.open()) this.giveUp(parcel, reason);
    this.#progressed();
  }

  #progressed(): void {
    this.courier.sweep();
    for (const listener of this.progress) listener();
  }

  /** One timer serves all deadlines, so a call costs none. */
  #sweepAt(deadlineMs: number): void {
    this.#stopSweep?.();
    this.#sweepMs = deadlineMs;
    this.#stopSweep = this.#clock.after(deadlineMs - this.#clock.now(), () => {
      const nowMs = this.#clock.now();
      let nextMs = Number.POSITIVE_INFINITY;
      this.#sweepMs = nextMs;
      for (const parcel of this.open()) {
        if (parcel.ticket.deadlineMs <= nowMs) this.giveUp(parcel, this.#lateness(parcel));
        else nextMs = Math.min(nextMs, parcel.ticket.deadlineMs);
      }
      if (nextMs < this.#sweepMs) this.#sweepAt(Math.max(nextMs, nowMs + sweepGapMs));
      this.#progressed();
    });
  }

  #lateness(parcel: Sent): Failure {
    const { ticket, slot } = parcel;
    const late = `no answer in ${ticket.timeoutMs} ms`;
    if (parcel.is(Mark.finished))
      return { code: 'TIMEOUT', message: `${late}: the event is committed, and its flow has not ended` };
    if (parcel.is(Mark.metBacklog))
      return { code: 'OVERLOADED', message: `${late}: the cluster has too long a backlog` };
    if (parcel.order === 0)
      return { code: 'TIMEOUT', message: `${late}: no node has worked out its key, or that of an earlier event` };
    const address = this.#peers.addressBySlot[slot];
    if (!address) return { code: 'TIMEOUT', message: `${late}: slot ${slot} has no live owner` };
    const backups = this.#peers.slowBackups.get(address)?.join(' and ');
    const cause = backups ? `, which is waiting for its backup on ${backups}; look at the disk and the link there` : '';
    return { code: 'TIMEOUT', message: `${late} from ${address}${cause}` };
  }
}
