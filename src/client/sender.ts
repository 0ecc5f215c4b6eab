import type { AnyEvent } from '../app/event.ts';
import { decode } from '../base/codec.ts';
import { type Failure, type Outcome, SlotmeshError } from '../base/errors.ts';
import { Reader } from '../base/reader.ts';
import type { Cancel, Clock } from '../base/world.ts';
import { Arena, Mark, PendingEvent } from '../delivery/pending-event.ts';
import { Producer } from '../delivery/producer.ts';
import { senderKeepMs } from '../storage/contract.ts';
import { type Report, readReport, Status } from '../wire/answer.ts';
import { dayOf, Entry, hopIdOf, spellingOf, type Trace, Tracking, writeHead } from '../wire/entry.ts';
import { payloadBytesMax } from '../wire/repair.ts';
import { Addressing, runSchema } from './addressing.ts';
import { Calls } from './calls.ts';
import type { Completion } from './completion.ts';
import { errorOf, Failures } from './failures.ts';
import { Flow } from './flow.ts';
import { HeldEvents } from './held-events.ts';
import type { Peers } from './peers.ts';

/** Past any of these, a call is refused rather than queued. The last bounds the dedup records that nodes keep for it. */
const pendingEventsMax = 1_000_000;
const pendingBytesMax = 256 * 1024 * 1024;
const spanMax = 8_000_000;
/** Deadlines that lie this close together are looked at together. */
const sweepGapMs = 10;

const noEntry = Buffer.alloc(0);

type Sent = PendingEvent<Completion>;

/** A client's events, from the call that sends one to the end of its flow. */
export class Sender {
  readonly producer: Producer<Completion>;
  readonly failures = new Failures();
  /** Called after each frame of answers. */
  readonly progress = new Set<() => void>();
  /** The longest that an event may be sent again: well within the time for which nodes remember a silent client. */
  readonly resendMaxMs: number;
  barrier = 0;
  lastNumber = 0;
  /** The number under which an event was last sent anew, to the slot that a node named. */
  lastRedirected = 0;

  readonly #peers: Peers;
  readonly #clock: Clock;
  readonly #addressing: Addressing;
  readonly #held: HeldEvents;
  /** What stands for each event that was sent anew. */
  readonly #redirects = new WeakMap<Sent, Sent>();
  readonly #arena = new Arena();
  /** The tracked flows that have not ended with their answer, by number. */
  readonly #flows = new Map<number, { readonly pending: Sent; readonly flow: Flow }>();
  /** The completions of this turn of the event loop. Their time begins at its end, so a call need not read the clock. */
  #fresh: Completion[] = [];
  #lastTrace: Trace | undefined;
  #sweepMs = Number.POSITIVE_INFINITY;
  #stopSweep: Cancel | undefined;
  #closedBy: SlotmeshError | undefined;

  constructor(peers: Peers) {
    const { clock } = peers.world;
    this.#peers = peers;
    this.#clock = clock;
    this.#addressing = new Addressing(peers);
    this.#held = new HeldEvents(peers, {
      send: (pending) => this.producer.send(pending),
      refuse: (pending, failure) => this.giveUp(pending, failure),
      onProgress: () => this.#progressed(),
    });
    this.resendMaxMs = senderKeepMs(peers.id) / 2;
    this.producer = new Producer<Completion>({
      clock,
      sender: peers.id,
      connect: (address) => {
        this.#giveUpForgotten();
        return peers.to(address);
      },
      onAnswer: (pending, status, source, start, end) => this.#answered(pending, status, source, start, end),
      onProgress: () => this.#progressed(),
    });
    this.producer.route(peers.addressBySlot);
    peers.listener = {
      onRoutes: (addresses) => this.producer.route(addresses),
      onReports: (dispatches) => this.#reported(dispatches),
      onLockedOut: (error) => this.#giveUpAll(error),
    };
  }

  /** The payload is encoded before this returns. Throws if it cannot be sent. */
  post<Context>(
    event: AnyEvent,
    payload: unknown,
    completion: Completion<Context>,
    context: Context,
    idempotencyKey: string | undefined,
    parent?: string,
    feed?: number,
  ): Sent {
    const { producer } = this;
    if (this.#closedBy) throw this.#closedBy;
    const span = this.lastNumber - producer.unfinished.lowWatermark;
    if (producer.count >= pendingEventsMax || producer.bytes >= pendingBytesMax || span >= spanMax) {
      throw new SlotmeshError(
        'OVERLOADED',
        'too many events are waiting to be acknowledged; await them, or use sendAll',
      );
    }
    let slot = this.#addressing.slotFor(event, payload, idempotencyKey && spellingOf(idempotencyKey));
    const writer = this.#arena.next();
    const start = writer.length;
    writeHead(writer, event.name, this.#traceOf(completion.tracking, idempotencyKey, parent, feed));
    const size = writer.value(payload, 'payload', payloadBytesMax(event.name));
    const { buffer, length: end } = writer;
    // On a copy: the schema sees what the node's will, and cannot change the caller's payload.
    if (slot === runSchema) slot = this.#addressing.slotAfterSchema(event, decode(buffer, end - size, end));
    const pending = new PendingEvent(this.#peers.id, ++this.lastNumber, slot, buffer, start, end, completion);
    pending.context = context;
    producer.keep(pending);
    if (slot >= 0 && this.#held.isEmpty) producer.send(pending);
    else this.#held.add(pending);
    return pending;
  }

  /** Follows a flow that a node will begin on this client's behalf, under the number of what this returns. */
  expect<Context>(completion: Completion<Context>, context: Context): Sent {
    const pending = new PendingEvent(this.#peers.id, ++this.lastNumber, -1, noEntry, 0, 0, completion);
    pending.context = context;
    this.producer.skip(pending);
    this.#follow(pending);
    return pending;
  }

  /** Fails an expected flow with the error of the event that was to begin it. */
  fail(pending: Sent, error: SlotmeshError): void {
    if (pending.is(Mark.ended)) return;
    this.#end(pending);
    pending.completion.fail(pending.context, error);
  }

  /** The completion for a `send` or a `request`. */
  calls(tracking: Tracking, timeoutMs: number): Calls {
    const last = this.#fresh.at(-1);
    if (last?.tracking === tracking && last.timeoutMs === timeoutMs && last instanceof Calls) return last;
    return this.start(new Calls(tracking, timeoutMs));
  }

  /** Lets the completion's time begin, or begin again. */
  start<Kind extends Completion>(completion: Kind): Kind {
    if (this.#fresh.push(completion) === 1) this.#clock.soon(this.#startFresh);
    return completion;
  }

  /** Fails an event's call, with what is known of its outcome. Does nothing if the call has ended. */
  giveUp(posted: Sent, { code, message }: Failure): void {
    const pending = this.#redirects.get(posted) ?? posted;
    const followed = this.#flows.get(pending.number);
    if (pending.is(Mark.ended) || (pending.is(Mark.finished) && !followed)) return;
    let outcome: Outcome = followed?.flow.applied ? 'applied' : 'unknown';
    if (!pending.is(Mark.finished) && !this.producer.giveUp(pending) && !followed) outcome = 'not-applied';
    this.#end(pending);
    this.#held.wake();
    pending.completion.fail(pending.context, new SlotmeshError(code, message, outcome));
  }

  /** Whether every event up to this number has its answer and its verdict, or has been given up. */
  isAcknowledged(last: number): boolean {
    if (this.producer.unfinished.lowWatermark <= last) return false;
    for (const [number, { pending }] of this.#flows) {
      if (number <= last && pending.completion.tracking === Tracking.none) return false;
    }
    return true;
  }

  /** The events whose calls have not ended. */
  open(): Set<Sent> {
    return new Set([...this.producer.unfinished, ...[...this.#flows.values()].map(({ pending }) => pending)]);
  }

  close(reason: SlotmeshError): void {
    this.#closedBy = reason;
    this.#stopSweep?.();
    this.#giveUpAll(reason);
    this.producer.close();
  }

  /** Events in a row share it where they can. One for each would be a sixth of all that a call allocates. */
  #traceOf(tracking: Tracking, idempotencyKey?: string, parent?: string, feed?: number): Trace {
    const { barrier } = this;
    const last = idempotencyKey === undefined ? this.#lastTrace : undefined;
    if (last?.tracking === tracking && last.barrier === barrier && last.parent === parent && last.feed === feed)
      return last;
    const day = idempotencyKey === undefined ? undefined : dayOf(this.#clock.wall());
    const trace = {
      tracking,
      depth: 0,
      origin: '',
      flow: 0,
      barrier,
      idempotencyKey,
      day,
      idempotencyRow: undefined,
      parent,
      feed,
    };
    if (idempotencyKey === undefined) this.#lastTrace = trace;
    return trace;
  }

  readonly #startFresh = (): void => {
    for (const completion of this.#fresh.splice(0)) {
      completion.start(this.#clock);
      if (completion.deadlineMs < this.#sweepMs && !this.#closedBy) this.#sweepAt(completion.deadlineMs);
    }
  };

  /** The monotonic clock of a suspended machine stands still, while the nodes go on to forget its dedup records. */
  #giveUpForgotten(): void {
    const cutOffMs = this.#clock.wall() - 1.5 * this.resendMaxMs;
    const { unfinished } = this.producer;
    if ((unfinished.find(unfinished.lowWatermark)?.completion.startWallMs ?? cutOffMs) >= cutOffMs) return;
    const reason = { code: 'TIMEOUT', message: 'the event is too old to be sent again safely' } as const;
    for (const pending of unfinished) if (pending.completion.startWallMs < cutOffMs) this.giveUp(pending, reason);
  }

  #answered(pending: Sent, status: Status, source: Buffer, start: number, end: number): void {
    const { completion, context } = pending;
    if (status === Status.reply) completion.reply(context, decode(source, start, end), end - start);
    else if (status === Status.done) completion.end(context);
    else if (status === Status.misdirected) this.#redirect(pending, decode(source, start, end));
    else if (status === Status.rejected) {
      const { code, message } = decode<Failure>(source, start, end);
      completion.fail(context, new SlotmeshError(code, message, 'not-applied'));
    } else if (completion.tracking !== Tracking.none || status === Status.passedOn) {
      if (pending.is(Mark.ended)) return;
      this.#follow(pending);
      if (status === Status.report) this.#take(pending.number, readReport(new Reader(source, start, end)));
    } else if (status === Status.report) {
      const report = readReport(new Reader(source, start, end));
      if (completion.hearsOfFailure && report.failure) {
        this.failures.told(report);
        completion.fail(context, errorOf(report, false));
      } else {
        this.failures.add(report);
        completion.end(context);
      }
    } else completion.end(context);
  }

  /** The old number is spent, since the answer is kept under it. The event goes ahead of the held ones, which are later. */
  #redirect(pending: Sent, slot: number): void {
    const { sender, number, source, start, end, completion } = pending;
    const entry = new Entry(new Reader(source, start, end), slot, sender, number);
    this.#addressing.misdirected(entry.name);
    const writer = this.#arena.next();
    const from = writer.length;
    writeHead(writer, entry.name, { ...entry, firstId: hopIdOf(entry) });
    writer.bytes(source, entry.start, entry.end);
    this.lastRedirected = ++this.lastNumber;
    const again = new PendingEvent(sender, this.lastNumber, slot, writer.buffer, from, writer.length, completion);
    again.context = pending.context;
    this.#redirects.set(pending, again);
    this.producer.post(again);
  }

  #reported(dispatches: Buffer): void {
    for (const reader = new Reader(dispatches); !reader.done; ) {
      const flow = reader.uint();
      const report = readReport(reader);
      // A report may overtake the answer to its flow's first event.
      const pending = this.#flows.has(flow) ? undefined : this.producer.unfinished.find(flow);
      const isAwaited = pending && (pending.completion.tracking !== Tracking.none || report.isVerdict);
      if (isAwaited && !pending.is(Mark.ended)) this.#follow(pending);
      this.#take(flow, report);
    }
    this.#progressed();
  }

  #follow(pending: Sent): void {
    if (!this.#flows.has(pending.number)) this.#flows.set(pending.number, { pending, flow: new Flow() });
  }

  #take(number: number, arrived: Report): void {
    const followed = this.#flows.get(number);
    if (!followed) {
      this.failures.add(arrived);
      return;
    }
    const { pending, flow } = followed;
    const { completion, context } = pending;
    for (const report of flow.add(arrived)) {
      if (!this.#flows.has(number)) this.failures.add(report);
      else if (report.failure) {
        this.failures.told(report);
        this.#end(pending);
        completion.fail(context, errorOf(report, flow.applied));
      } else {
        for (const reply of report.replies) completion.reply(context, decode(reply), reply.length);
        if (report.replies.length > 0 && completion.tracking === Tracking.first) this.#end(pending);
      }
    }
    if (!flow.hasEnded || !this.#flows.has(number)) return;
    this.#end(pending);
    completion.end(context);
  }

  #end(pending: Sent): void {
    for (const report of this.#flows.get(pending.number)?.flow.early ?? []) this.failures.add(report);
    this.#flows.delete(pending.number);
    pending.mark(Mark.ended);
  }

  #giveUpAll(reason: Failure): void {
    for (const pending of this.open()) this.giveUp(pending, reason);
    this.#progressed();
  }

  #progressed(): void {
    this.producer.sweep();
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
      for (const pending of this.open()) {
        if (pending.completion.deadlineMs <= nowMs) this.giveUp(pending, this.#lateness(pending));
        else nextMs = Math.min(nextMs, pending.completion.deadlineMs);
      }
      if (nextMs < this.#sweepMs) this.#sweepAt(Math.max(nextMs, nowMs + sweepGapMs));
      this.#progressed();
    });
  }

  #lateness(pending: Sent): Failure {
    const { completion, slot } = pending;
    const late = `no answer in ${completion.timeoutMs} ms`;
    if (pending.is(Mark.finished))
      return { code: 'TIMEOUT', message: `${late}: the event is committed, and its flow has not ended` };
    if (pending.is(Mark.metBacklog))
      return { code: 'OVERLOADED', message: `${late}: the cluster has too long a backlog` };
    if (pending.order === 0)
      return { code: 'TIMEOUT', message: `${late}: no node has worked out its key, or that of an earlier event` };
    const address = this.#peers.addressBySlot[slot];
    if (!address) return { code: 'TIMEOUT', message: `${late}: slot ${slot} has no live owner` };
    const backups = this.#peers.slowBackups.get(address)?.join(' and ');
    const cause = backups ? `, which is waiting for its backup on ${backups}; look at the disk and the link there` : '';
    return { code: 'TIMEOUT', message: `${late} from ${address}${cause}` };
  }
}
