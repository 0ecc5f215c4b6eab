import type { App } from '../app/app.ts';
import { SlotmeshError } from '../base/errors.ts';
import { type Cancel, every, type Link, type World } from '../base/world.ts';
import { addressesBySlot, routesOf } from '../delivery/routes.ts';
import { Engine, type Supervision } from '../engine/engine.ts';
import { Backup } from '../replication/backup.ts';
import { Journal } from '../replication/journal.ts';
import { ReplicaManager } from '../replication/replica-manager.ts';
import type { OwnerCalls } from '../replication/stream.ts';
import type { Storage } from '../storage/contract.ts';
import { lineageOf } from '../topology/lineage.ts';
import { switchesOf } from '../topology/releases.ts';
import { type Arrange, type Identity, isAlive, type Topology } from '../topology/topology.ts';
import type { ClientCalls, NodeCalls, Routes } from '../wire/calls.ts';
import { type ArgsOf, Connection, type Methods } from '../wire/connection.ts';
import { Dialler, relay } from '../wire/dialler.ts';
import type { Keyring } from '../wire/keyring.ts';
import { Kind } from '../wire/kinds.ts';
import { localLink } from '../wire/local-link.ts';
import { makeGrant } from './granting.ts';
import { serveToken } from './token-calls.ts';

const tidyMs = 5000;
const askOwnerMs = 2000;
/** How often clients are told which backups are slow, if that has changed. */
const slowBackupsMs = 250;

export interface IncarnationOptions {
  readonly world: World;
  readonly keys: Keyring;
  readonly self: Identity;
  readonly storage: Storage;
  readonly app: App;
  /** The count of deploys and rollbacks at which `app` became the cluster's code. */
  readonly switches: number;
  readonly supervision: Supervision;
  arrange(request: Arrange): void;
  /** Further calls that the node answers: for anyone, and for holders of the secret. */
  readonly methods: { readonly open: Methods; readonly admin: Methods };
}

/**
 * A node's work on its slots, from when it joins until it stops or is declared down. A node that returns starts a new
 * incarnation from what is in storage, so nothing that was half done in the old one has to be mended.
 */
export class Incarnation {
  readonly storage: Storage;
  readonly journal: Journal;
  readonly engine: Engine;
  readonly replicas: ReplicaManager;

  readonly #dialler: Dialler;
  readonly #options: IncarnationOptions;
  readonly #backup: Backup;
  readonly #methods: Record<Link['role'], Methods>;
  readonly #connections = new Set<Connection<unknown>>();
  readonly #dialled = new Set<Connection<NodeCalls>>();
  readonly #clients = new Set<Connection<ClientCalls>>();
  readonly #stops: Cancel[];
  #slowBackups: readonly string[] = [];
  #topology: Topology;
  #routes: Routes;

  /** The topology must show this incarnation as alive, here and in `update`. */
  constructor(options: IncarnationOptions, topology: Topology) {
    const { world, self, storage, app, switches, supervision, arrange } = options;
    this.#options = options;
    this.#topology = topology;
    this.#routes = routesOf(topology);
    this.#dialler = new Dialler(world, () => this.#addresses().filter((address) => address !== self.address));
    const journal = new Journal(storage, world.clock, self.incarnation, () => this.engine.onCommitted());
    const engine = new Engine({
      world,
      storage,
      app,
      switches,
      journal,
      supervision,
      slotCount: topology.settings.slots,
      incarnation: self.incarnation,
      connect: (address) => this.connect(address),
    });
    this.storage = storage;
    this.journal = journal;
    this.engine = engine;
    this.#backup = new Backup(storage, world.clock, self, topology);
    this.replicas = new ReplicaManager(
      {
        world,
        self,
        storage,
        arrange,
        journal,
        dialler: this.#dialler,
        promises: this.#backup.promises,
        open: (slots) => engine.open(slots),
        windDown: (slots) => engine.windDown(slots),
        close: (slots) => engine.closeSlots(slots),
      },
      topology,
    );
    const open = { ...engine.calls.open, ...this.#nodeCalls(), ...options.methods.open };
    const owning: OwnerCalls = { unneededCopies: ({ node, slots }) => this.replicas.unneededCopies(node, slots) };
    const admin = { ...engine.calls.admin, ...this.#backup.methods, ...owning, ...options.methods.admin };
    this.#methods = { token: open, secret: { ...open, ...admin } };
    this.#stops = [
      every(world.clock, tidyMs, () => this.#backup.tidy()),
      every(world.clock, slowBackupsMs, () => this.#tellSlowBackups()),
    ];
    this.update(topology);
  }

  update(topology: Topology): void {
    this.#topology = topology;
    this.#routes = routesOf(topology);
    this.engine.place({
      epoch: topology.epoch,
      owned: [...topology.owners.keys()].filter((slot) => topology.owners[slot] === this.#options.self.id),
      addresses: addressesBySlot(this.#routes),
      switches: switchesOf(topology),
      lineage: lineageOf(topology),
    });
    this.#backup.update(topology);
    this.replicas.update(topology);
    for (const client of this.#clients) client.notify('epoch', topology.epoch);
  }

  /** Switches to the agreed code. Other nodes hear of it before they get any event that it emits. */
  run(app: App, switches: number): void {
    this.engine.setApp(app, switches);
    for (const connection of this.#dialled) this.#meet(connection);
  }

  /** Serves a data link that a client or another node has opened. */
  accept(link: Link): void {
    const { world } = this.#options;
    const connection = this.#track(new Connection<unknown>(link, world.log));
    if (link.role === 'token') {
      serveToken(connection, this.#methods.token, this.engine);
      return;
    }
    connection.methods = { ...this.#methods.secret, ...this.engine.cutCallsFor(connection) };
    connection.onFrame = (frame) => {
      if (frame[0] === Kind.events) this.engine.receive(connection, frame);
      else if (frame[0] === Kind.record) this.#backup.receive(connection, frame);
      else if (frame[0] === Kind.relay) relay(link, frame, world, this.#addresses());
      else throw new SlotmeshError('BAD_FRAME', `a frame of kind ${frame[0]} was not expected`);
    };
  }

  /** A connection to a member, which closes with this incarnation. One to this node skips the socket. */
  connect<Remote>(address: string): Connection<Remote> {
    const { world, self } = this.#options;
    if (address === self.address) {
      return this.#track(new Connection<Remote>(localLink(world.clock, (link) => this.accept(link))));
    }
    const connection = this.#dialler.dial<NodeCalls>(address);
    this.#dialled.add(connection);
    connection.onClose(() => this.#dialled.delete(connection));
    this.#meet(connection);
    return this.#track(connection as Connection<unknown> as Connection<Remote>);
  }

  /** Whether an owner may be counting on this node's copy of the slot. */
  isClaimed(slot: number): boolean {
    return this.#backup.isClaimed(slot);
  }

  /** An owner that does not answer keeps its claims. */
  dropAbandonedClaims(): void {
    const { world, self } = this.#options;
    void this.#backup.dropAbandonedClaims(({ address }, slots) => {
      const owner = this.connect<OwnerCalls>(address);
      const cancel = world.clock.after(askOwnerMs, () => owner.close());
      return owner
        .call('unneededCopies', { node: self.id, slots })
        .catch(() => [])
        .finally(() => {
          cancel();
          owner.close();
        });
    });
  }

  close(): void {
    for (const stop of this.#stops) stop();
    this.engine.close();
    this.journal.close();
    this.replicas.close();
    for (const connection of this.#connections) connection.close();
  }

  #meet(connection: Connection<NodeCalls>): void {
    connection.notify('meet', { cluster: this.#topology.cluster, switches: this.engine.switches });
  }

  #track<Remote>(connection: Connection<Remote>): Connection<Remote> {
    this.#connections.add(connection);
    connection.onClose(() => this.#connections.delete(connection));
    return connection;
  }

  #addresses(): string[] {
    return this.#topology.members.filter(isAlive).map(({ address }) => address);
  }

  #tellSlowBackups(): void {
    const slow = this.journal.slowBackups();
    if (slow.join() === this.#slowBackups.join()) return;
    this.#slowBackups = slow;
    for (const client of this.#clients) client.notify('slowBackups', slow);
  }

  #nodeCalls(): Methods {
    // Another cluster with the same secret may have taken over an address. Its events must not land here.
    const meet = ({ cluster, switches = 0 }: ArgsOf<NodeCalls['meet']>, from: Connection<unknown>): void => {
      if (cluster !== '' && cluster !== this.#topology.cluster) from.close();
      else if (from.link.role === 'secret') this.engine.expectCode(switches);
    };
    const hello = ({ client, cluster }: { client: string; cluster: string }, from: Connection<ClientCalls>): Routes => {
      if (cluster !== '' && cluster !== this.#topology.cluster) {
        // Not closed from here, or the client would never learn why.
        const now = `${this.#options.self.address} now belongs to another cluster, as after a restore; connect again`;
        from.refusal = new SlotmeshError('UNREACHABLE', now, 'not-applied');
        from.onFrame = () => {};
        throw from.refusal;
      }
      if (typeof client !== 'string' || this.#clients.has(from)) throw new SlotmeshError('BAD_INPUT', 'a bad hello');
      this.#clients.add(from);
      from.onClose(() => this.#clients.delete(from));
      this.engine.greet(client, from);
      if (this.#slowBackups.length > 0) from.notify('slowBackups', this.#slowBackups);
      return this.#routes;
    };
    const { world, keys } = this.#options;
    const topology = (): Topology | undefined => (this.journal.hasLease ? this.#topology : undefined);
    const granting = { clock: world.clock, keys, engine: this.engine, topology };
    return {
      hello,
      meet,
      routes: () => this.#routes,
      grant: (request, from) => makeGrant(granting, request, from.link.bearer),
    };
  }
}
