// The only file that imports prom-client. Figures are read when they are scraped, so an event costs them nothing.
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Engine } from '../../engine/engine.ts';
import { isHealthy } from '../../topology/health.ts';
import { isAlive, isUnderReplicated, memberOf, type Topology } from '../../topology/topology.ts';
import type { FeedState } from '../../wire/event-time.ts';
import type { Host } from '../host.ts';

/** From a commit in memory to one that sat out a failover. */
const buckets = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

/** Gauges of prom-client's that are named like counters, which Prometheus's own linter refuses. */
const misnamed = ['nodejs_active_handles_total', 'nodejs_active_requests_total', 'nodejs_active_resources_total'];

const feedStates: readonly FeedState[] = ['caught-up', 'behind', 'paused', 'down'];
/** Callers choose the feeds' names, so only those that have held time back for longest get a series. */
const feedSeriesMax = 100;

export interface Measured {
  readonly id: string;
  readonly host: Host;
  isReady(): boolean;
  streams(): number;
  pages(): number;
  secrets(): number;
}

/** One node's metrics. No label ever holds a key. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #host: Host;
  readonly #commits: Histogram;
  readonly #calls: Counter<'route' | 'status'>;
  readonly #callSeconds: Histogram<'route'>;
  /** Each brings some metrics up to date with the engine, whose own counts start again with each incarnation. */
  readonly #catchUps: (() => void)[] = [];
  #engine: Engine | undefined;

  constructor(measured: Measured) {
    const registers = [this.#registry];
    this.#host = measured.host;
    this.#commits = new Histogram({
      name: 'slotmesh_commit_duration_seconds',
      help: 'Time from the end of a batch until every copy has it.',
      buckets,
      registers,
    });
    this.#calls = new Counter({
      name: 'slotmesh_http_requests_total',
      help: 'HTTP requests answered.',
      labelNames: ['route', 'status'],
      registers,
    });
    this.#callSeconds = new Histogram({
      name: 'slotmesh_http_request_duration_seconds',
      help: 'Time from the headers of an HTTP request to the end of its answer.',
      labelNames: ['route'],
      buckets,
      registers,
    });
    this.#measureWork();
    this.#measureCluster(measured.id);
    this.#measureDisk();
    this.#measureEventTime();
    this.#gauge('ready', '1 while /readyz answers 200.', () => measured.isReady());
    this.#gauge('http_streams', 'Open streams of server-sent events.', measured.streams);
    this.#gauge('web_connections', 'Open WebSockets of pages.', measured.pages);
    this.#gauge('secrets', 'Secrets that this node accepts. More than 1 during a rotation.', measured.secrets);
    collectDefaultMetrics({ register: this.#registry, eventLoopMonitoringPrecision: 50 });
    for (const name of misnamed) this.#registry.removeSingleMetric(name);
    measured.host.watchers.add(() => this.#followIncarnation());
  }

  async scrape(): Promise<{ text: string; contentType: string }> {
    for (const catchUp of this.#catchUps) catchUp();
    return { text: await this.#registry.metrics(), contentType: this.#registry.contentType };
  }

  onAnswered(route: string, status: number, durationMs: number): void {
    this.#calls.inc({ route, status });
    this.#callSeconds.observe({ route }, durationMs / 1000);
  }

  #measureWork(): void {
    const gauge = (name: string, help: string, read: (engine: Engine) => number): void =>
      this.#gauge(name, help, () => (this.#host.incarnation ? read(this.#host.incarnation.engine) : 0));
    this.#counter('events_handled_total', 'Events run on this node, on any hop.', ({ stats }) => stats.handled);
    this.#counter('events_failed_total', 'Events that became dead letters here.', ({ stats }) => stats.failed);
    gauge('mailbox_events', 'Events committed and waiting for their key.', ({ stats }) => stats.mailboxEvents);
    gauge('outbox_events', 'Emitted events not yet acknowledged by their owners.', ({ stats }) => stats.outboxEvents);
    gauge('dead_letters', 'Dead letters in the slots of this node.', ({ stats }) => stats.deadLetters);
    gauge('timers', 'Pending timers in the slots of this node.', ({ stats }) => stats.timers);
    gauge('index_bytes', 'Memory that the indexes of this node take.', ({ indexes }) => indexes.bytes);
    gauge('slots_served', 'Slots for which this node takes events now.', ({ served }) => served.size);
  }

  /** Only the timekeeper's node has feeds and holdups. */
  #measureEventTime(): void {
    const gauge = (name: string, help: string, labelNames: string[]): Gauge =>
      new Gauge({ name: `slotmesh_${name}`, help, labelNames, registers: [this.#registry] });
    const counts = gauge('feeds', 'Feeds that the timekeeper on this node knows.', ['state']);
    const held = gauge('feed_held_seconds', 'For how long a feed has held its windows back.', ['feed', 'event']);
    const underWay = gauge('holdup_seconds', 'For how long events under way have held windows open.', ['event']);
    this.#catchUps.push(() => {
      const { feeds = [], holdups = [] } = this.#host.incarnation?.engine.timekeeping.status ?? {};
      for (const state of feedStates) counts.set({ state }, feeds.filter((feed) => feed.state === state).length);
      held.reset();
      const holding = feeds.filter(({ units }) => units.length > 0).sort((a, b) => a.heldMs - b.heldMs);
      // Feeds without a name share their event's series, in which the last and so the longest stays.
      for (const { name, isLasting, event, heldMs } of holding.slice(-feedSeriesMax)) {
        held.set({ feed: isLasting ? name : '', event }, heldMs / 1000);
      }
      underWay.reset();
      for (const { event, heldMs } of holdups) underWay.set({ event }, heldMs / 1000);
    });
  }

  #measureDisk(): void {
    const { watch } = this.#host.disk;
    this.#gauge('disk_hung', "1 while this node's disk hangs.", () => watch.condition === 'hung');
    this.#gauge('disk_slow', "1 while this node's disk is slow, but does not hang.", () => watch.condition === 'slow');
    this.#gauge(
      'disk_sync_seconds',
      "The median of the disk's latest syncs, in steps of 25 ms.",
      () => watch.syncMs / 1000,
    );
  }

  #measureCluster(id: string): void {
    const host = this.#host;
    const gauge = (name: string, help: string, read: (topology: Topology) => number | boolean): void =>
      this.#gauge(name, help, () => (host.topology ? read(host.topology) : 0));
    const slots = (name: string, help: string, counts: (topology: Topology, slot: number) => boolean): void =>
      gauge(name, help, (topology) => topology.owners.filter((_, slot) => counts(topology, slot)).length);
    slots('slots_owned', 'Slots that this node owns.', ({ owners }, slot) => owners[slot] === id);
    slots('slots_copied', 'Slots of which this node holds an in-sync copy.', (it, slot) =>
      it.inSync[slot]!.includes(id),
    );
    slots('slots_share', 'Slots that the plan gives this node.', ({ plan }, slot) => plan.owners[slot] === id);
    slots(
      'cluster_slots_moving',
      'Slots not where the plan wants them.',
      (it, slot) => it.owners[slot] !== it.plan.owners[slot],
    );
    slots('cluster_slots_thin', 'Slots with fewer copies than they should have.', isUnderReplicated);
    gauge('cluster_slots_unserved', 'Slots without a live owner.', ({ members, owners }) => {
      const alive = new Set(members.filter(isAlive).map((member) => member.id));
      return owners.filter((owner) => !alive.has(owner)).length;
    });
    gauge('capacity', 'The capacity of this node.', (topology) => memberOf(topology, id)?.capacity ?? 0);
    gauge('epoch', 'The latest epoch that this node knows.', ({ epoch }) => epoch);
    gauge('cluster_nodes', 'Members of the cluster.', ({ members }) => members.length);
    gauge('cluster_nodes_down', 'Members that are down.', ({ members }) => members.filter((it) => !isAlive(it)).length);
    gauge('cluster_healthy', '1 while status says healthy.', (topology) => isHealthy(topology, host.status));
    gauge('cluster_has_keeper', '1 while this node hears from a keeper.', () => host.status.keeper !== undefined);
    this.#gauge(
      'clock_skew_seconds',
      "How far this machine's clock is ahead of the cluster's; 0 while they agree.",
      () => host.clock.skewMs / 1000,
    );
    gauge('is_keeper', '1 while this node is the keeper.', () => host.status.keeper === id);
  }

  #gauge(name: string, help: string, read: () => number | boolean): void {
    const collect = (): void => gauge.set(Number(read()));
    const gauge = new Gauge({ name: `slotmesh_${name}`, help, collect, registers: [this.#registry] });
  }

  #counter(name: string, help: string, read: (engine: Engine) => number): void {
    const counter = new Counter({ name: `slotmesh_${name}`, help, registers: [this.#registry] });
    const counted = new WeakMap<Engine, number>();
    this.#catchUps.push(() => {
      if (!this.#engine) return;
      counter.inc(read(this.#engine) - (counted.get(this.#engine) ?? 0));
      counted.set(this.#engine, read(this.#engine));
    });
  }

  #followIncarnation(): void {
    const { engine, journal } = this.#host.incarnation ?? {};
    if (engine === this.#engine) return;
    for (const catchUp of this.#catchUps) catchUp();
    this.#engine = engine;
    if (journal) journal.onCommitted = (durationMs) => this.#commits.observe(durationMs / 1000);
  }
}
