import type { App } from '../app/app.ts';
import type { Rehearsal } from '../app/workflows/host.ts';
import { senderId } from '../base/ids.ts';
import { type Cancel, every, type World } from '../base/world.ts';
import type { Journal } from '../replication/journal.ts';
import type { Storage } from '../storage/contract.ts';
import type { ClientCalls, CutCalls, NodeCalls } from '../wire/calls.ts';
import type { Connection, Methods } from '../wire/connection.ts';
import type { Lineage } from '../wire/generations.ts';
import { censusCalls } from './admin/census.ts';
import { cutCalls } from './admin/cuts.ts';
import { timerCalls } from './admin/key-timers.ts';
import { outlineOf } from './admin/outline.ts';
import { slotReads } from './admin/reads.ts';
import { slotRepairs } from './admin/repairs.ts';
import { savedStateCalls } from './admin/saved-states.ts';
import { settleCall } from './admin/settling.ts';
import { Sweeper } from './admin/sweeper.ts';
import { topicReads } from './admin/topic-reads.ts';
import { Admission, defaultLimits, type Limits } from './admission.ts';
import { BatchLoop } from './batch-loop.ts';
import { Code } from './code.ts';
import { Permits } from './concurrency/permits.ts';
import { erasureCalls } from './erase/calls.ts';
import { Fences } from './erase/fences.ts';
import { LocalTime } from './event-time/local-time.ts';
import { Timekeeping, type TimekeepingParts } from './event-time/timekeeping.ts';
import { FailureLog } from './execute/failures.ts';
import { Outcomes } from './execute/outcomes.ts';
import { type Guard, PoisonCheck } from './execute/poison-check.ts';
import { Routing } from './execute/routing.ts';
import { RunningTurns } from './execute/running.ts';
import { Scheduler } from './execute/scheduler.ts';
import { sourceBatchRoute } from './execute/source-batch.ts';
import { InFlightCounts } from './in-flight.ts';
import { Deduplicator } from './inbound/deduplicator.ts';
import { keyCalls } from './inbound/key-slots.ts';
import { InboundQueue } from './inbound/queue.ts';
import { readRequestBatch } from './inbound/request-batch.ts';
import { Validation } from './inbound/validation.ts';
import { Indexes } from './indexes/indexes.ts';
import { indexCalls } from './indexes/queries.ts';
import { Meter } from './meter.ts';
import { Opening } from './opening.ts';
import { Owners } from './owners.ts';
import { Served } from './served.ts';
import { sessionRoutes } from './sessions/routes.ts';
import { AppSchedules } from './tables/app-schedules.ts';
import { DeadLetters } from './tables/dead-letters.ts';
import { Idempotency } from './tables/idempotency.ts';
import { Mailboxes } from './tables/mailboxes.ts';
import { Outbox } from './tables/outbox.ts';
import { Reports } from './tables/reports.ts';
import { Rows } from './tables/rows.ts';
import { Timers } from './tables/timers.ts';
import { type OnPublish, Topics } from './tables/topics.ts';
import { Watches } from './watch/watches.ts';

const choresMs = 1000;

/** How a node keeps an eye on its app's code. */
export interface Supervision {
  readonly guard: Guard;
  /** Says that the thread is not stuck, when many handlers run in one turn of the event loop. */
  beat?(): void;
  readonly limits?: Partial<Limits> | undefined;
  readonly onPublish?: OnPublish | undefined;
  /** Event time then moves only when `timekeeping` is told to, or a feed reports. */
  readonly keepsTime?: boolean;
  readonly rehearsal?: Rehearsal | undefined;
}

export interface EngineOptions {
  readonly world: World;
  readonly storage: Storage;
  readonly journal: Journal;
  readonly slotCount: number;
  readonly incarnation: string;
  readonly app: App;
  /** The count of deploys and rollbacks at which `app` became the cluster's code. */
  readonly switches: number;
  readonly supervision: Supervision;
  connect(address: string): Connection<unknown>;
}

/** What the engine needs of the topology. */
export interface Placement {
  readonly epoch: number;
  readonly owned: readonly number[];
  /** By slot: where it is served. */
  readonly addresses: readonly string[];
  readonly switches: number;
  readonly lineage: Lineage;
}

export interface EngineStats {
  /** Events that have ended here, and those of them that became dead letters. */
  readonly handled: number;
  readonly failed: number;
  readonly mailboxEvents: number;
  readonly outboxEvents: number;
  readonly timers: number;
  readonly deadLetters: number;
  readonly runningHandlers: number;
  /** Whether some mail or emitted event can go on without time passing. */
  readonly isBusy: boolean;
  /** No timer fires before this time on the wall clock. */
  readonly nextTimerMs: number;
}

/** Runs an app on the slots that one incarnation of a node serves. This file only joins the parts up. */
export class Engine {
  readonly meter: Meter;
  readonly timekeeping: Timekeeping;
  readonly indexes: Indexes;
  /** What it answers: for anyone, and for holders of the secret. */
  readonly calls: { readonly open: Methods; readonly admin: Methods };

  readonly #options: EngineOptions;
  readonly #parts: ReturnType<typeof partsOf>;
  readonly #stops: Cancel[];
  #placement!: Placement;

  /** Call `place` before anything else. */
  constructor(options: EngineOptions) {
    const steadiness = () => {
      const { epoch, addresses } = this.#placement;
      return { epoch, addresses, isSteady: this.#isSteady(epoch) };
    };
    const parts = partsOf(options, steadiness);
    const { clock, code, validation, reports } = parts;
    this.#options = options;
    this.#parts = parts;
    this.meter = parts.meter;
    this.indexes = parts.indexes;
    this.timekeeping = parts.timekeeping;
    const own: Pick<NodeCalls, 'outline' | 'acknowledge' | 'settle'> = {
      outline: () => code.whenCurrent(() => outlineOf(code.app, code.running)),
      acknowledge: ({ client, reportBatch }) => reports.acknowledge(client, reportBatch),
      settle: settleCall({ ...parts, steadiness }),
    };
    const watches = new Watches(parts);
    const open = {
      ...own,
      ...slotReads(parts),
      ...topicReads(parts),
      ...watches.calls,
      ...indexCalls(parts),
      ...keyCalls(code, validation, options.slotCount),
      ...this.timekeeping.open,
    };
    this.calls = {
      open,
      admin: {
        ...slotRepairs(parts),
        ...erasureCalls({ ...parts, connect: options.connect }),
        ...censusCalls(parts),
        ...timerCalls(parts),
        ...savedStateCalls(parts),
        ...this.timekeeping.admin,
        ...parts.permits.calls,
      },
    };
    const sweeper = new Sweeper(parts);
    void sweeper.run();
    this.#stops = [every(clock, choresMs, () => this.#doChores()), () => sweeper.stop(), () => watches.close()];
  }

  /** Under its stored names. */
  get app(): App {
    return this.#parts.code.app;
  }

  /** The slots that take events now. */
  get served(): ReadonlySet<number> {
    return this.#parts.served.slots;
  }

  /** The count of deploys and rollbacks at which its code became the cluster's. */
  get switches(): number {
    return this.#parts.code.running;
  }

  get stats(): EngineStats {
    const { mailboxes, outbox, timers, deadLetters, running } = this.#parts;
    return {
      handled: this.meter.handled,
      failed: deadLetters.added,
      mailboxEvents: mailboxes.count,
      outboxEvents: outbox.count,
      timers: timers.count,
      deadLetters: deadLetters.count,
      runningHandlers: running.count,
      isBusy: outbox.count > 0 || !mailboxes.ready.isEmpty || running.hasBrief || this.#parts.permits.isAsking,
      nextTimerMs: timers.nextDueMs,
    };
  }

  /** Whether the app has windows or joins of event time, and the earliest `atMs` that an alarm of theirs waits for. */
  get eventTime(): { isOn: boolean; nextAlarmMs: number } {
    const { localTime, timers } = this.#parts;
    const times = [...timers.alarms.summary().values()].map(({ nextAtMs }) => nextAtMs);
    return { isOn: localTime.isOn, nextAlarmMs: Math.min(...times) };
  }

  longestMailboxes(count: number): [key: string, events: number][] {
    return this.#parts.mailboxes.longest(count);
  }

  /** Gives the app to a task, once that is the cluster's latest. */
  withApp<Result>(task: (app: App) => Result): Result | Promise<Awaited<Result>> {
    return this.#parts.code.whenCurrent(() => task(this.app));
  }

  /** Takes an `events` frame. */
  receive(from: Connection<unknown>, frame: Buffer): void {
    const request = readRequestBatch(frame, from.link, this.#options.slotCount);
    if (request.isFromClient) this.#parts.localTime.enter(request.events);
    this.#parts.inbound.add(from, request);
    this.wake();
  }

  /** From now on the client gets its replies and failures on this connection. */
  greet(client: string, connection: Connection<ClientCalls>): void {
    this.#parts.reports.connect(client, connection);
  }

  cutCallsFor(connection: Connection<unknown>): CutCalls {
    return cutCalls({ ...this.#parts, isSteady: (epoch) => this.#isSteady(epoch) }, connection);
  }

  place(placement: Placement): void {
    this.#placement = placement;
    this.expectCode(placement.switches);
    this.#parts.topics.lineage = placement.lineage;
    this.#parts.outbox.producer.route(placement.addresses);
    this.#parts.owners.route(placement.addresses);
    this.#parts.permits.place(placement.epoch, placement.owned[0]);
  }

  /** Runs no batch until it has the code of this switch. */
  expectCode(switches: number): void {
    this.#parts.code.want(switches);
  }

  setApp(app: App, switches: number = this.switches): void {
    const { code, mailboxes } = this.#parts;
    code.run(app, switches);
    mailboxes.followCode();
    this.indexes.followCode();
    this.wake();
  }

  open(slots: readonly number[]): void {
    void this.#parts.opening.open(slots);
  }

  /** Names all slots that are about to move, and returns those that may now. The others start no more async handlers. */
  windDown(slots: readonly number[]): number[] {
    const { running, mailboxes } = this.#parts;
    const [idle, hasResumed] = running.windDown(slots);
    if (hasResumed) mailboxes.reconsider();
    return idle;
  }

  /** Starts no more async handlers, and gives those at work until this time. */
  stopBy(deadlineMs: number): void {
    this.#parts.running.stopBy(deadlineMs);
  }

  closeSlots(slots: readonly number[]): void {
    this.#parts.opening.close(slots);
  }

  wake(): void {
    this.#parts.loop.wake();
  }

  /** The journal may have become ready. */
  onCommitted(): void {
    this.#parts.loop.retry('commits');
  }

  close(): void {
    const { loop, scheduler, outbox, opening, poison, failures } = this.#parts;
    for (const stop of this.#stops) stop();
    scheduler.abandon();
    loop.close();
    this.#parts.permits.close();
    outbox.close();
    opening.closeAll();
    this.indexes.close();
    poison.close();
    failures.flush(Number.POSITIVE_INFINITY);
  }

  #isSteady(epoch: number): boolean {
    return epoch === this.#placement.epoch && this.#placement.owned.every(this.#parts.served.has);
  }

  #doChores(): void {
    const { clock, inFlight, failures, served, loop, outbox, reports, topics } = this.#parts;
    inFlight.tidy();
    failures.flush(clock.now());
    this.meter.endPeriod(served.slots);
    if (!loop.isReady) return;
    loop.tidy((batch) => {
      outbox.tidy(batch, served.slots);
      reports.tidy(batch, served.slots);
      topics.expire(batch);
    });
  }
}

function partsOf(
  { world, storage, journal, slotCount, incarnation, app, switches, supervision, connect }: EngineOptions,
  steadiness: TimekeepingParts['steadiness'],
) {
  const { clock, log, tracer } = world;
  const { beat = () => {} } = supervision;
  const limits = { ...defaultLimits, ...supervision.limits };
  const sender = senderId('n', incarnation);
  const wake = (): void => loop.wake();
  let lastId = 0;
  const newId = (): string => `${sender}.${++lastId}`;

  const code = new Code(app, switches);
  const served = new Served(slotCount);
  const meter = new Meter(clock, slotCount);
  const localTime = new LocalTime(clock, code);
  const inFlight = new InFlightCounts(clock, localTime);
  const routing = new Routing(code, slotCount, [sourceBatchRoute(code, clock), ...sessionRoutes]);
  const poison = new PoisonCheck(storage, supervision.guard);
  const failures = new FailureLog(clock, log);

  const rows = new Rows(storage);
  const mailboxes = new Mailboxes({ clock, rows, routing, inFlight, quantumMs: limits.quantumMs, wake });
  const timers = new Timers({ clock, rows, sender, countMax: limits.timers, localTime, wake });
  const appSchedules = new AppSchedules({ clock, code, served, timers, slotCount });
  const owners = new Owners(clock, connect);
  const permits = new Permits({ clock, owners, mailboxes });
  const topics = new Topics(clock, rows, code, supervision.onPublish);
  const reports = new Reports(clock, sender, limits.reportBytes);
  const idempotency = new Idempotency(clock, rows, reports, mailboxes, limits.keyBacklog);
  const onProgress = (backlogged: readonly string[]): void => {
    admission.hearOfBacklog(backlogged);
    loop.retry('admission');
  };
  const outbox = new Outbox({ clock, limits, sender, inFlight, connect, onProgress });
  const deadLetters = new DeadLetters({ clock, rows, outbox, idempotency });
  const tables = { rows, mailboxes, timers, appSchedules, topics, reports, idempotency, outbox, deadLetters };

  const admission: Admission = new Admission(limits, clock, { outbox, mailboxes, reports, permits, inFlight });
  const deduplicator = new Deduplicator(storage, served.has);
  const validation = new Validation(code, clock, poison);
  const running = new RunningTurns(clock, log, poison, (wasSuspect) => {
    beat();
    if (wasSuspect) mailboxes.reconsider();
    wake();
  });
  const shared = { ...tables, clock, storage, journal, code, served, meter, inFlight, routing, poison, failures, wake };
  const parts = {
    ...shared,
    slotCount,
    limits,
    admission,
    deduplicator,
    validation,
    running,
    localTime,
    owners,
    permits,
    newId,
    beat,
  };
  const inbound = new InboundQueue(parts);
  const turns = {
    clock,
    log,
    tracer,
    rows,
    timers,
    routing,
    localTime,
    owners,
    permits,
    failures,
    rehearsal: supervision.rehearsal,
    newId,
  };
  const outcomes = new Outcomes(tables);
  const fences = new Fences(routing, outcomes);
  const scheduler = new Scheduler({ ...parts, inbound, turns, outcomes, fences });
  const loop: BatchLoop = new BatchLoop({ ...parts, inbound, scheduler });
  const timekeeping = new Timekeeping({
    ...parts,
    loop,
    connect,
    steadiness,
    isManual: supervision.keepsTime === true,
  });
  const indexes = new Indexes({ ...parts, log, incarnation });
  const opening = new Opening({ ...parts, timekeeping, indexes });
  return { ...parts, inbound, outcomes, fences, scheduler, loop, timekeeping, indexes, opening };
}
