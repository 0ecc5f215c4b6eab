import { isDeepStrictEqual } from 'node:util';
import type { App } from '../app/app.ts';
import { type Manifest, manifestOf } from '../app/manifest.ts';
import { type Renames, underStoredNames } from '../app/renames.ts';
import type { Failure } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import { type Cancel, every, type Link, sleep, type World } from '../base/world.ts';
import type { Directory } from '../directory/directory.ts';
import type { Resources } from '../directory/records.ts';
import type { Supervision } from '../engine/engine.ts';
import type { MembershipObserver } from '../keeper/contract.ts';
import { ClusterClock } from '../leases/cluster-clock.ts';
import type { Lease } from '../leases/lease.ts';
import { type LogMarks, type Marks, marksIn, witnessedOf } from '../replication/marks.ts';
import type { Request } from '../topology/change.ts';
import { renamesIn } from '../topology/declared.ts';
import type { MembershipStatus } from '../topology/health.ts';
import { switchesOf } from '../topology/releases.ts';
import { type Identity, isAlive, liveMember, type Topology } from '../topology/topology.ts';
import type { Methods } from '../wire/connection.ts';
import type { Keyring } from '../wire/keyring.ts';
import { ClusterAnswers } from './cluster-calls.ts';
import { revocationsIn } from './credentials.ts';
import { AppRecord } from './deploy/app-record.ts';
import { DiskHealth } from './health/disk-health.ts';
import { Incarnation } from './incarnation.ts';
import { Purging } from './purging.ts';
import { type StorageSource, SupervisedStorage } from './supervised-storage.ts';
import { WaitingLinks } from './waiting-links.ts';

/** Of the 10 s that container runtimes allow between SIGTERM and SIGKILL, this leaves time to tell the keeper. */
const handOverMaxMs = 6000;
/** Async handlers get most of that time to end. The rest is for handing their slots over. */
const handlersMaxMs = 5000;
const handOverPollMs = 10;
/** Less than a node takes to restart, so membership knows how far its log went by the time that it asks. */
const witnessMs = 250;

/** `Membership`, on this thread or behind another. */
export interface MembershipPort {
  request(request: Request): Promise<void>;
  rejoin(identity: Identity): unknown;
  witness(marks: Marks): unknown;
  served(): unknown;
  /** Ends this incarnation, until `rejoin`. */
  stop(): Promise<void>;
}

export interface HostOptions {
  readonly world: World;
  /** Signs grants, and is told of revocations. */
  readonly keys: Keyring;
  readonly app: App;
  /** The app handles no event until it is given to `run`. */
  readonly holdsApp?: boolean;
  /** Whether the topology is told what the app stores, for checks of the code that follows it. */
  readonly keepsManifest?: boolean;
  readonly supervision: Supervision;
  readonly node: Omit<Identity, 'incarnation' | 'copy'>;
  readonly membership: MembershipPort;
  readonly data: StorageSource;
  /** Whether hot slots may be swapped for cold ones. True by default. */
  readonly balance?: boolean | undefined;
  /** Further calls, for holders of the secret. */
  readonly adminMethods?: Methods | undefined;
  resources(): Resources;
  /** The node was removed, or with a failure, cannot be a member. It must be closed. */
  onEnd(failure?: Failure): void;
}

/** A node without its sockets and threads: it starts an incarnation whenever membership admits one, and ends it when it must. */
export class Host implements MembershipObserver {
  topology: Topology | undefined;
  status: MembershipStatus = { keeper: undefined, voters: [], votersInPlace: false, waitingFor: undefined };
  /** Called after each new topology. */
  readonly watchers = new Set<(topology: Topology) => void>();

  /** The clock by which slots are served. */
  readonly clock: ClusterClock;
  readonly disk: DiskHealth;

  readonly #options: HostOptions;
  readonly #lobby: WaitingLinks;
  readonly #data: SupervisedStorage;
  readonly #purging: Purging;
  #app: App;
  #renames: Renames = [];
  readonly #record: AppRecord;
  /** Below the count of any topology while the app is held. */
  #switches: number;
  /** The incarnation that is joining or serving. None while storage is being opened, or once the node is stopping. */
  #identity: Identity | undefined;
  #running: { readonly incarnation: Incarnation; readonly answers: ClusterAnswers } | undefined;
  #witnessed: Marks = new Map();
  readonly #stopWitnessing: Cancel;
  #isClosed = false;

  constructor(options: HostOptions) {
    this.#options = options;
    this.#app = options.app;
    this.#switches = options.holdsApp ? -1 : 0;
    this.#record = new AppRecord({
      world: options.world,
      keepsManifest: options.keepsManifest === true,
      current: () => (this.incarnation && this.#isCurrent ? { app: this.#app, topology: this.topology! } : undefined),
      request: (request) => options.membership.request(request),
    });
    this.clock = new ClusterClock(options.world.clock, options.world.log);
    options.keys.clock = this.clock;
    this.#stopWitnessing = every(this.clock, witnessMs, () => this.#witness());
    this.#lobby = new WaitingLinks(
      options.world.clock,
      () => `node ${options.node.id} is not serving: ${this.whyIdle}`,
    );
    this.disk = new DiskHealth({
      world: options.world,
      topology: () => this.topology,
      identity: () => this.#identity,
      request: (request) => options.membership.request(request),
      stepOut: (cause) => this.#data.fail(cause),
    });
    this.watchers.add(() => this.disk.update());
    this.#data = new SupervisedStorage({
      world: options.world,
      source: options.data,
      watch: this.disk.watch,
      onLost: () => this.#stepOut(),
      onBack: () => options.membership.rejoin(this.#newIdentity()),
    });
    this.#purging = new Purging({
      world: options.world,
      topology: () => this.topology,
      identity: () => this.#identity,
      storage: () => this.#data.storage,
      incarnation: () => this.incarnation,
      purgeAside: async (epoch) => options.data.purgeAside?.(epoch),
      request: (command) => options.membership.request(command),
      onPurged: () => void (this.#running || this.onTopology(this.topology!)),
    });
    this.watchers.add(() => this.#purging.update());
  }

  /** Why it has no incarnation, while it has none. */
  get whyIdle(): string {
    if (this.#purging.isRunning) return 'it is removing erased keys from its data folder';
    return this.#data.trouble ?? `it is waiting for ${this.status.waitingFor ?? 'the cluster to admit it'}`;
  }

  get incarnation(): Incarnation | undefined {
    return this.#running?.incarnation;
  }

  get directory(): Directory | undefined {
    return this.#running?.answers.directory;
  }

  get app(): App {
    return this.#app;
  }

  /** Takes effect with the next batch. */
  set app(app: App) {
    this.run(app, this.#switches);
  }

  /** Nothing unless it runs code, and that is the cluster's latest. */
  get manifest(): Manifest | undefined {
    return this.#isCurrent && this.#app.units.size > 0 ? manifestOf(this.#app, this.#renames) : undefined;
  }

  get #isCurrent(): boolean {
    return this.topology !== undefined && this.#switches >= switchesOf(this.topology);
  }

  /** Resolves once the topology knows the running code's names. */
  recorded(): Promise<void> {
    return this.#record.update();
  }

  /** Builds the indexes of code that it may be given to `run`, and waits this long at most. */
  async prepare(app: App, forMs: number): Promise<void> {
    await this.incarnation?.engine.indexes.prepare(underStoredNames(app, this.#renames), forMs);
  }

  /** Switches to deployed code. An incarnation handles no event while the topology has had more switches than this. */
  run(app: App, switches: number): void {
    this.#app = app;
    this.#switches = switches;
    this.incarnation?.run(underStoredNames(app, this.#renames), switches);
    void this.recorded();
  }

  /** Opens storage, and returns what to join with. */
  async open(): Promise<{ identity: Identity; marks: LogMarks }> {
    await this.#data.open();
    return { identity: this.#newIdentity(), marks: marksIn(this.#data.storage!) };
  }

  accept(link: Link): void {
    if (this.#isClosed) link.close();
    else if (this.incarnation) this.incarnation.accept(link);
    else this.#lobby.hold(link);
  }

  onTopology(topology: Topology): void {
    this.topology = topology;
    this.#options.keys.replaceRevocations(revocationsIn(topology));
    // First, since a restore's slots open with the topology that brings its renames.
    if (!isDeepStrictEqual(renamesIn(topology), this.#renames)) {
      this.#renames = renamesIn(topology);
      this.run(this.#app, this.#switches);
    }
    const self = this.#identity;
    if (!self || !liveMember(topology, self.id, self.incarnation)) this.#endIncarnation();
    else if (this.#running) {
      this.#running.answers.update(topology);
      this.#running.incarnation.update(topology);
    } else if (this.#purging.mayServe) this.#startIncarnation(self, topology);
    for (const watcher of this.watchers) watcher(topology);
  }

  onLease({ incarnation, untilMs, wallOffsetMs, doubtMs }: Lease): void {
    if (this.topology!.members.length > 1) this.clock.follow(wallOffsetMs, doubtMs);
    else this.clock.follow(undefined);
    if (incarnation === this.#identity?.incarnation) this.incarnation?.journal.lease(untilMs);
  }

  onStatus(status: MembershipStatus): void {
    this.status = status;
  }

  onDown(): void {
    if (!this.#identity) return;
    this.#endIncarnation();
    this.#options.membership.rejoin(this.#newIdentity());
  }

  onRemoved(): void {
    this.onFatal();
  }

  onFatal(failure?: Failure): void {
    this.#identity = undefined;
    this.#endIncarnation();
    this.#options.onEnd(failure);
  }

  /** Hands the slots to the in-sync copies that stay, and stops serving. Its time runs from when the stop was asked for. */
  async stop(askedMs: number = this.#options.world.clock.now()): Promise<void> {
    const { world } = this.#options;
    const deadlineMs = askedMs + handOverMaxMs;
    this.incarnation?.engine.stopBy(askedMs + handlersMaxMs);
    const hasHandlers = (): boolean => Boolean(this.incarnation?.engine.stats.runningHandlers);
    this.#sayLeaving(hasHandlers());
    const isHopeless = (): boolean =>
      this.status.keeper === undefined && this.status.waitingFor !== undefined && !this.incarnation?.journal.isReady;
    const waitWhile = async (holds: () => boolean | undefined, untilMs: number): Promise<void> => {
      while (holds() && !isHopeless() && world.clock.now() < untilMs) await sleep(world.clock, handOverPollMs);
    };
    await waitWhile(() => this.incarnation?.replicas.canHandOver, deadlineMs);
    // Slots with nowhere to go stay here. Their handlers end, and their callers hear of it.
    if (hasHandlers()) {
      await waitWhile(hasHandlers, askedMs + handlersMaxMs);
      let isCommitted = false;
      void this.incarnation?.journal.committed().then(() => {
        isCommitted = true;
      });
      await waitWhile(() => this.incarnation && !isCommitted, deadlineMs);
    }
    // Others that are stopping too may need this node's vote and copies to commit what their handlers do.
    const isNeeded = (): boolean | undefined =>
      this.incarnation &&
      this.topology?.members.some((it) => it.hasHandlers && isAlive(it) && it.id !== this.#options.node.id);
    if (isNeeded()) this.#sayLeaving(false);
    await waitWhile(isNeeded, deadlineMs);
    this.#isClosed = true;
    this.#data.giveUp();
    await this.#stepOut();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#stopWitnessing();
    this.#purging.close();
    this.#identity = undefined;
    this.#endIncarnation();
    this.#lobby.empty((link) => link.close());
    await this.#data.close();
  }

  #sayLeaving(hasHandlers: boolean): void {
    if (!this.incarnation || !this.#identity) return;
    const { id: node, incarnation } = this.#identity;
    this.#options.membership.request({ kind: 'leaving', node, incarnation, hasHandlers }).catch(() => {});
  }

  #witness(): void {
    const { storage } = this.#data;
    if (!storage || this.topology?.settings.durability !== 'disk') return;
    const marks = new Map(
      this.topology.members.map(({ incarnation }) => [incarnation, witnessedOf(storage, incarnation)]),
    );
    const risen = [...marks].filter(([incarnation, batch]) => batch > (this.#witnessed.get(incarnation) ?? 0));
    this.#witnessed = marks;
    if (risen.length > 0) this.#options.membership.witness(new Map(risen));
  }

  #newIdentity(): Identity {
    const { node, world } = this.#options;
    this.#identity = { ...node, incarnation: randomId(world.random), copy: this.#data.storage!.copy };
    return this.#identity;
  }

  #startIncarnation(self: Identity, topology: Topology): void {
    const { keys, supervision, membership, resources, balance = true } = this.#options;
    const world = { ...this.#options.world, clock: this.clock };
    const answers = new ClusterAnswers(
      {
        self,
        world,
        keys,
        balance,
        disk: this.disk.watch,
        resources,
        incarnation: () => incarnation,
        membership: () => this.status,
        command: (command) => membership.request(command),
      },
      topology,
    );
    // An `arrange` fails only with the incarnation that made it.
    const arrange = (request: Request): void => void membership.request(request).catch(() => {});
    const { open, admin } = answers.methods;
    const methods = { open, admin: { ...admin, ...this.#purging.methods, ...this.#options.adminMethods } };
    const app = underStoredNames(this.#app, this.#renames);
    const parts = { world, keys, self, supervision, arrange, methods, storage: this.#data.storage!, app };
    const incarnation: Incarnation = new Incarnation({ ...parts, switches: this.#switches }, topology);
    incarnation.journal.onFirstWrite = () => membership.served();
    this.#running = { incarnation, answers };
    // Storage can fail while the incarnation is being made.
    if (this.#identity !== self) this.#endIncarnation();
    else this.#lobby.empty((link) => this.accept(link));
    void this.recorded();
  }

  #endIncarnation(): void {
    const running = this.#running;
    this.#running = undefined;
    running?.answers.close();
    running?.incarnation.close();
  }

  /** Steps out of the cluster, so that the other copies take over. */
  #stepOut(): Promise<void> {
    this.#identity = undefined;
    this.#endIncarnation();
    return this.#options.membership.stop();
  }
}
