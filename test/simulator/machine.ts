import { ok } from 'node:assert';
import { type App, defineApp } from '../../src/app/app.ts';
import type { Failure } from '../../src/base/errors.ts';
import type { Clock, Log } from '../../src/base/world.ts';
import { Membership } from '../../src/keeper/membership.ts';
import { Host } from '../../src/node/host.ts';
import { memoryStorage, openStorage } from '../../src/storage/open.ts';
import { switchesOf } from '../../src/topology/releases.ts';
import type { Settings } from '../../src/topology/topology.ts';
import { SimulatedClock } from './clock.ts';
import type { SimulatedCluster } from './cluster.ts';
import type { SimulatedDisk } from './disk.ts';
import { emptyFolder, type SimulatedFolder } from './folder.ts';
import { SimulatedKeyring } from './keyring.ts';
import type { Endpoint } from './network.ts';

export interface MachineOptions {
  /** Made anew for each start, so that handlers can wait on that process's clock, and for each deploy. */
  readonly app: (clock: Clock, version: number) => App;
  /** The test switches its code by hand. */
  readonly ignoresDeploys?: boolean;
  readonly settings: Partial<Settings>;
  readonly join: readonly string[];
  /** In place of the machine's own. */
  readonly id?: string;
  /** With false, it has no code until a deploy. */
  readonly hasOwnApp?: boolean;
  readonly expect?: number;
  readonly capacity?: number;
  readonly balance?: boolean;
  readonly labels?: Record<string, string>;
  readonly services?: readonly string[];
}

/** Nodes load deployed code at their own pace, so that some run it while others wait. */
const loadMaxMs = 50;

/** One simulated machine with its disk, on which the shipped node starts, dies and starts again. */
export class Machine {
  readonly id: string;
  readonly address: string;
  /** Swap it only while the machine is not running. */
  folder: SimulatedFolder;
  clock!: SimulatedClock;
  endpoint!: Endpoint;
  host!: Host;
  keys!: SimulatedKeyring;
  isRunning = false;
  isRemoved = false;
  failure: Failure | undefined;
  /** The incarnation that others may have taken for crashed. It may think that it serves, and only its answers are checked. */
  mistaken: unknown;

  readonly #cluster: SimulatedCluster;
  #options: MachineOptions;
  #membership: Membership | undefined;

  constructor(cluster: SimulatedCluster, id: string, options: MachineOptions) {
    this.id = id;
    this.address = `${id}:7400`;
    this.folder = emptyFolder(cluster.random);
    this.#cluster = cluster;
    this.#options = options;
  }

  get disk(): SimulatedDisk {
    return this.folder.disk;
  }

  /** The slots for which it would release an answer at this instant. True of a paused node too. */
  get serving(): ReadonlySet<number> | undefined {
    const incarnation = this.isRunning ? this.host.incarnation : undefined;
    return incarnation?.journal.mayRelease ? incarnation.engine.served : undefined;
  }

  /** Changes flags for every later run. */
  reconfigure(changed: Partial<MachineOptions>): void {
    this.#options = { ...this.#options, ...changed };
  }

  /** `changed` stands for flags that are different in this run. */
  start(changed: Partial<MachineOptions> = {}): void {
    ok(!this.isRunning, `${this.id} is running`);
    const cluster = this.#cluster;
    const { random, scheduler, network } = cluster;
    const options = { ...this.#options, ...changed };
    const { id = this.id, app, settings, join, expect, hasOwnApp, capacity = 1, labels = {}, services = [] } = options;
    const { folder } = this;
    const clock = new SimulatedClock(scheduler, {
      drift: (2 * random() - 1) * cluster.driftMax,
      offsetMs: random() * 1e7,
    });
    const endpoint = network.attach(this.address, clock);
    const world = { clock, random, network: endpoint, log: this.#log() };
    let membership: Membership;
    this.keys = new SimulatedKeyring(clock);
    const host = new Host({
      world,
      keys: this.keys,
      app: hasOwnApp === false ? defineApp({ units: [] }) : app(clock, 1),
      supervision: { guard: (task) => task(), limits: cluster.limits },
      node: { id, address: this.address, folder: folder.id, host: this.id, zone: '', capacity, hasOwnApp },
      membership: {
        request: (request) => membership.request(request),
        // Like calls to another thread, these never run within the caller.
        rejoin: (identity) => clock.soon(() => membership.rejoin(identity)),
        served: () => clock.soon(() => membership.served()),
        witness: (marks) => clock.soon(() => membership.witness(marks)),
        stop: () => new Promise((resolve) => clock.soon(() => resolve(membership.stop()))),
      },
      data: {
        open: async (onFailure, watched) =>
          settings.durability === 'memory'
            ? memoryStorage(world)
            : openStorage(watched(folder.disk.mount(clock)), world, { ...cluster.sizes, onFailure }),
        setAside: async () => folder.disk.wipe(),
      },
      balance: this.#options.balance,
      resources: () => ({ load: 0, freeMemoryBytes: 0, labels, services }),
      onEnd: (failure) => {
        this.failure = failure;
        this.isRemoved = !failure;
        this.kill();
      },
    });
    host.watchers.add((topology) => cluster.saw(topology));
    if (!this.#options.ignoresDeploys) this.#followDeploys(host, clock);
    Object.assign(this, { clock, endpoint, host, isRunning: true, failure: undefined });
    this.#membership = undefined;
    endpoint.listen('data', (link) => host.accept(link));
    cluster.onStart?.(this);
    host.open().then(
      ({ identity, marks }) => {
        membership = new Membership(
          world,
          folder.durable.open(clock, random),
          { identity, marks, join, expect, settings },
          host,
        );
        this.#membership = membership;
        endpoint.listen('membership', (link) => membership.accept(link));
        membership.start();
      },
      (error) => {
        // As the command does: it says why, and exits.
        ok(error.code === 'DISK_FAILED', error);
        if (this.clock === clock) this.kill();
      },
    );
  }

  /** As kill -9. */
  kill(): void {
    this.#die(true);
    this.disk.crash();
  }

  cutPower(): void {
    this.#die(false);
    this.disk.powerCut();
  }

  /** As SIGTERM. Resolves only if the process lives to exit. */
  async stop(): Promise<void> {
    const { host, clock } = this;
    const membership = this.#membership;
    if (membership) {
      await host.stop();
      membership.close();
      await host.close();
    }
    if (this.clock === clock && this.isRunning) this.kill();
  }

  #followDeploys(host: Host, clock: Clock): void {
    let heard = 0;
    host.watchers.add((topology) => {
      const switches = switchesOf(topology);
      if (switches <= heard) return;
      heard = switches;
      const app = this.#options.app(clock, switches + 1);
      const loadMs = this.#cluster.random() * loadMaxMs;
      // A node that was away during the deploy has built no index ahead.
      if (loadMs > loadMaxMs / 2) void host.prepare(app, 0);
      clock.after(loadMs, () => {
        if (switches === heard) host.run(app, switches);
      });
    });
  }

  #die(reset: boolean): void {
    if (this.isRunning) this.endpoint.crash({ reset });
    this.isRunning = false;
  }

  #log(): Log {
    const line = (fields: object, message: string): void =>
      this.#cluster.trace?.(`${this.id}: ${message} ${JSON.stringify(fields)}`);
    return { debug: line, info: line, warn: line, error: line };
  }
}
