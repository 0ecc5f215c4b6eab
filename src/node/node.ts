import { resolve as resolvePath } from 'node:path';
import type { App } from '../app/app.ts';
import { unknownOptionsOf } from '../app/options.ts';
import { holdingWindows } from '../app/windows/window.ts';
import { type Failure, failureOf, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { systemClock, systemRandom } from '../base/system.ts';
import type { Tracer } from '../base/tracer.ts';
import type { Clock, Network, World } from '../base/world.ts';
import { Client } from '../client/client.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { tracerIf } from '../client/tracing.ts';
import { type DataFolder, openDataFolder } from '../storage/data-folder.ts';
import { memoryStorage, openStorage } from '../storage/open.ts';
import { sizesFor } from '../storage/sizes.ts';
import { localLink } from '../wire/local-link.ts';
import { tlsNetwork } from '../wire/network.ts';
import type { NodeConfig } from './config.ts';
import { Credentials } from './credentials.ts';
import { folderBundles, memoryBundles } from './deploy/bundle-store.ts';
import { Deployment } from './deploy/deployment.ts';
import { runOwnApp } from './deploy/own-app.ts';
import { ResourceMeter } from './health/resources.ts';
import { Host } from './host.ts';
import type { HttpService } from './http.ts';
import { whenJoined } from './joining.ts';
import type { StorageSource } from './supervised-storage.ts';
import { interruptingGuard, timersMax } from './threads/guard.ts';
import { MembershipThread } from './threads/membership-thread.ts';

const closedWithoutDisk: Failure = {
  code: 'DISK_FAILED',
  message: 'the disk hangs, so the data folder could not be closed; nothing that was acknowledged is lost',
};

/** A node with its real clock, disk, port and threads. */
export class Node {
  readonly config: NodeConfig;
  /** Where others reach it. */
  readonly address: string;
  readonly host: Host;
  readonly thread: MembershipThread;
  readonly credentials: Credentials;
  /** Set from the start, on a node that serves HTTP. */
  http: HttpService | undefined;
  /** Resolves once the node has closed: with the failure, if the cluster refused it or its disk hangs. Never rejects. */
  readonly closed: Promise<Failure | undefined>;
  /** It has closed, but some of its threads still wait for a disk that hangs, and its folder stays locked until then. */
  isHeldByDisk = false;

  readonly #world: World;
  readonly #folder: DataFolder | undefined;
  readonly #resources: ResourceMeter;
  readonly #deployment: Deployment;
  readonly #stopping = new AbortController();
  /** Set once it has joined with an app of its own. Resolves when that runs. */
  #starting: Promise<void> | undefined;
  #announceClosed!: (failure: Failure | undefined) => void;
  #closing: Promise<void> | undefined;

  /** Resolves once the node listens and has begun to join. An `embedded` node never ends its process. */
  static async start(config: NodeConfig, { embedded }: { embedded: boolean }): Promise<Node> {
    const { listen, secrets, log, join, expect, settings, stuckMs } = config;
    const tracer = await tracerIf(config.tracing, config.id);
    const folder = config.data === undefined ? undefined : await openDataFolder(config.data);
    let node: Node | undefined;
    try {
      const thread = await MembershipThread.start({
        listen,
        secrets,
        log,
        embedded,
        stuckMs,
        durablePath: folder?.durable('membership').path,
        onDataLink: (link) => (node ? node.host.accept(link) : link.close()),
      });
      node = new Node(config, thread, folder, tracer);
      if (config.http) node.http = await (await import('./http.ts')).serveHttp(node, config.http);
      const hasNewAddress = listen.endsWith(':0');
      await thread.join(
        { ...(await node.host.open()), join, expect, settings, etcd: config.etcd, hasNewAddress },
        node.host,
      );
      return node;
    } catch (error) {
      await (node ? node.#shut(false) : folder?.close());
      throw error;
    }
  }

  private constructor(config: NodeConfig, thread: MembershipThread, folder: DataFolder | undefined, tracer?: Tracer) {
    const { id, host, cores, zone, capacity, app, log } = config;
    this.config = config;
    this.thread = thread;
    this.address = config.advertise ?? thread.address;
    this.#folder = folder;
    this.#world = { clock: systemClock, random: systemRandom, network: tlsNetwork(thread.keys), log, tracer };
    this.closed = new Promise((resolve) => {
      this.#announceClosed = resolve;
    });
    this.#resources = new ResourceMeter({ labels: config.labels, services: config.services });
    const adapt = (given: App): App => {
      for (const note of unknownOptionsOf(given)) log.warn({}, note);
      return config.holdWindows ? holdingWindows(given) : given;
    };
    this.#deployment = new Deployment({
      adapt,
      id,
      log,
      hasOwnApp: hasOwnApp(config),
      host: () => this.host,
      store: config.data === undefined ? memoryBundles() : folderBundles(resolvePath(config.data, 'bundles')),
      onFatal: (failure) => void this.#shut(false, failure),
    });
    const { memtableBytes } = sizesFor(config.stateMemoryMb);
    const limits = { timers: timersMax(), indexBytes: memtableBytes };
    this.host = new Host({
      world: this.#world,
      keys: thread.keys,
      app: adapt(app),
      holdsApp: hasOwnApp(config),
      keepsManifest: true,
      supervision: { guard: interruptingGuard(), beat: () => thread.beat(), limits },
      node: {
        id,
        host,
        cores,
        zone,
        capacity,
        address: this.address,
        folder: folder?.id ?? randomId(systemRandom),
        hasOwnApp: hasOwnApp(config),
      },
      membership: {
        request: (request) => thread.request(request),
        rejoin: (identity) => thread.rejoin(identity).catch(() => {}),
        served: () => thread.served().catch(() => {}),
        witness: (marks) => thread.witness(marks).catch(() => {}),
        stop: () => thread.stop().catch(() => {}),
      },
      data: this.#storageSource(),
      adminMethods: this.#deployment.methods,
      balance: config.balance,
      resources: () => ({ ...this.#resources.read(), ...(this.http && { http: this.http.url }) }),
      onEnd: (failure) => void this.#shut(false, failure),
    });
    this.host.watchers.add(() => this.#deployment.update());
    if (hasOwnApp(config)) this.host.watchers.add(() => this.#startOwnApp());
    this.credentials = new Credentials(thread.keys, config.secretFile, log);
  }

  /** A client whose events for this node skip the socket. Resolves once the node has joined. */
  async connect(options?: WaitOptions, clock: Clock = this.#world.clock): Promise<Client> {
    const { network: remote } = this.#world;
    const network: Network = {
      dial: (address, channel) =>
        address === this.address ? localLink(clock, (link) => this.host.accept(link)) : remote.dial(address, channel),
    };
    await this.joined(options?.signal);
    return Client.open({ ...this.#world, clock, network }, [this.address], options);
  }

  /** Resolves once the cluster has admitted the node, and any app of its own runs. Rejects if the node closes first. */
  joined(signal?: AbortSignal): Promise<void> {
    return whenJoined(this.host, this.closed, signal, () => this.#starting);
  }

  /** Replaces its own app, unless that would strand data. Resolves once the cluster knows the new one's names. */
  async runOwnApp(app: App): Promise<void> {
    const { host, config } = this;
    await runOwnApp(app, { host, world: this.#world, acceptLoss: config.acceptLoss, signal: this.#stopping.signal });
    await host.recorded();
  }

  #startOwnApp(): void {
    if (this.#starting || !this.host.incarnation || this.#closing) return;
    this.#starting = this.runOwnApp(this.host.app).catch(async (error: unknown) => {
      if (!(error instanceof SlotmeshError)) throw error;
      // It is a member by now, and perhaps one of two voters, whose crash would stop the other.
      await this.#shut(true, failureOf(error, error.code));
    });
  }

  /** Hands its slots over and stops. It stays a member, and can return. */
  close(): Promise<void> {
    return this.#shut(true);
  }

  #shut(handsOver: boolean, failure?: Failure): Promise<void> {
    this.#closing ??= (async () => {
      const askedMs = systemClock.now();
      this.#stopping.abort();
      // First, since the calls in flight may need this node's slots.
      await this.http?.close();
      this.credentials.close();
      if (handsOver) await this.host.stop(askedMs);
      this.#deployment.close();
      const closing = Promise.allSettled([this.host.close(), this.thread.close()]).then(() => this.#folder?.close());
      this.isHeldByDisk = !(await this.host.disk.finishes(closing));
      this.#resources.close();
      this.#announceClosed(failure ?? (this.isHeldByDisk ? closedWithoutDisk : undefined));
    })();
    return this.#closing;
  }

  #storageSource(): StorageSource {
    const folder = this.config.settings.durability === 'memory' ? undefined : this.#folder;
    const world = this.#world;
    const sizes = sizesFor(this.config.stateMemoryMb);
    return {
      open: async (onFailure, watched) =>
        folder ? openStorage(watched(folder.disk), world, { ...sizes, onFailure }) : memoryStorage(world),
      setAside: async () => folder?.setAside(),
      purgeAside: async (epoch) => folder?.purgeAside(epoch),
    };
  }
}

function hasOwnApp({ app }: NodeConfig): boolean {
  return app.units.size > 0;
}
