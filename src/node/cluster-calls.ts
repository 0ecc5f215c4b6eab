import { toKey } from '../app/event.ts';
import { slotOf } from '../base/hash.ts';
import type { World } from '../base/world.ts';
import type { ClusterAdminCalls, ClusterCalls, DirectoryRecord, NodeRecord, Work } from '../client/status.ts';
import { Directory } from '../directory/directory.ts';
import type { DirectoryCalls } from '../directory/messages.ts';
import type { Resources } from '../directory/records.ts';
import type { ClusterClock } from '../leases/cluster-clock.ts';
import type { SlotWork } from '../placement/work.ts';
import type { Position } from '../storage/contract.ts';
import type { Command } from '../topology/change.ts';
import { encodeTopology } from '../topology/encoding.ts';
import type { MembershipStatus } from '../topology/health.ts';
import { type Identity, isAlive, memberOf, type Topology } from '../topology/topology.ts';
import type { Connection, Methods } from '../wire/connection.ts';
import type { Keyring } from '../wire/keyring.ts';
import { Balancer } from './balancer.ts';
import { checkCommand } from './check-command.ts';
import { tokenRevocationsIn } from './credentials.ts';
import type { DiskWatch } from './health/disk-watch.ts';
import { statusOf } from './health/status.ts';
import type { Incarnation } from './incarnation.ts';
import { survivorsWithout } from './survivors.ts';

const backlogsShown = 5;
const feedsShown = 100;

type PeerCalls = {
  slotWork(args: null): SlotWork[];
  positions(args: { slots: readonly number[] }): Position[];
};

export interface ClusterView {
  readonly self: Identity;
  readonly world: World & { readonly clock: ClusterClock };
  readonly keys: Keyring;
  readonly balance: boolean;
  readonly disk: DiskWatch;
  incarnation(): Incarnation;
  membership(): MembershipStatus;
  resources(): Resources;
  command(command: Command): Promise<void>;
}

/** What one incarnation of a node answers about the whole cluster, from its topology and through the directory. */
export class ClusterAnswers {
  readonly directory: Directory;
  readonly #view: ClusterView;
  readonly #balancer: Balancer;
  readonly #connections = new Map<string, Connection<PeerCalls & DirectoryCalls>>();
  #topology: Topology;

  constructor(view: ClusterView, topology: Topology) {
    this.#view = view;
    this.#topology = topology;
    const { world, keys } = view;
    const { id, address, capacity } = view.self;
    this.directory = new Directory({
      world,
      self: { id, address, capacity },
      hopLimit: topology.settings.lookupHops,
      isFounding: memberOf(topology, id)?.hasFounded === true,
      resources: () => ({ ...view.resources(), ...this.#work() }),
      secrets: () => keys.secrets,
      revocations: () => tokenRevocationsIn(this.#topology),
      hasLease: () => view.incarnation().journal.hasLease,
      connect: (to) => this.#connect(to),
    });
    this.#balancer = new Balancer({
      id,
      clock: world.clock,
      log: world.log,
      membership: view.membership,
      command: view.command,
      topology: () => this.#topology,
      records: () => this.directory.nodes() as Promise<NodeRecord[]>,
      slotWork: (address) => this.#connect(address).call('slotWork', null),
    });
    this.update(topology);
  }

  get methods(): { open: Methods; admin: Methods } {
    const open: ClusterCalls = {
      status: async () => {
        const records = (await this.directory.survey()) as NodeRecord[];
        return statusOf(this.#topology, this.#view.membership(), records);
      },
      where: ({ key }) => {
        const { owners, inSync, settings } = this.#topology;
        const slot = slotOf(toKey(key), settings.slots);
        const owner = memberOf(this.#topology, owners[slot]!);
        const backups = inSync[slot]!.filter((id) => id !== owner?.id);
        return { key, slot, owner: owner?.id ?? null, address: owner?.address ?? null, backups };
      },
      locate: ({ id }) => this.directory.locate(id) as Promise<DirectoryRecord & { hops: number }>,
      find: (filter) => this.directory.find(filter) as Promise<DirectoryRecord[]>,
    };
    const admin: ClusterAdminCalls & PeerCalls = {
      command: (command) => this.#view.command(checkCommand(command)),
      revokeSubject: async ({ id, subjectId }) => {
        const atMs = Math.floor(this.#view.world.clock.wall());
        await this.#view.command(checkCommand({ kind: 'revoke-subject', id, subjectId, atMs }));
        return this.#topology.epoch;
      },
      topology: () => encodeTopology(this.#topology),
      survivors: ({ node }) =>
        survivorsWithout(node, this.#topology, ({ address }, slots) =>
          this.#connect(address).call('positions', { slots }),
        ),
      positions: ({ slots }) => slots.map((slot) => this.#view.incarnation().storage.position(slot)),
      slotWork: () => this.#view.incarnation().engine.meter.slots(),
    };
    const { member, secret } = this.directory.member.methods;
    return { open: { ...open, ...member }, admin: { ...admin, ...secret } };
  }

  update(topology: Topology): void {
    this.#topology = topology;
    const alive = topology.members.filter(isAlive);
    const down = topology.members.filter((member) => !isAlive(member)).map(({ id }) => id);
    this.directory.update(alive, down);
    for (const [address, connection] of this.#connections) {
      if (!alive.some((member) => member.address === address)) connection.close();
    }
  }

  close(): void {
    this.directory.close();
    this.#balancer.close();
  }

  #work(): Work {
    const { engine, journal } = this.#view.incarnation();
    const { handled, failed, mailboxEvents, outboxEvents, timers, deadLetters } = engine.stats;
    const { feeds, holdups } = engine.timekeeping.status;
    return {
      feeds: feeds.sort((a, b) => b.heldMs - a.heldMs || a.name.localeCompare(b.name)).slice(0, feedsShown),
      holdups,
      indexBytes: engine.indexes.bytes,
      indexes: engine.indexes.troubles,
      ...engine.meter.pace(),
      balance: this.#view.balance,
      clockSkewMs: this.#view.world.clock.skewMs,
      disk: this.#view.disk.condition,
      syncMs: this.#view.disk.syncMs,
      handled,
      failed,
      hasLease: journal.hasLease,
      ...journal.committedSoFar,
      backlog: mailboxEvents + outboxEvents,
      backlogs: engine.longestMailboxes(backlogsShown).map(([key, events]) => ({ key, events })),
      timers,
      deadLetters,
    };
  }

  #connect(address: string): Connection<PeerCalls & DirectoryCalls> {
    let connection = this.#connections.get(address);
    if (!connection) {
      connection = this.#view.incarnation().connect<PeerCalls & DirectoryCalls>(address);
      connection.onClose(() => this.#connections.delete(address));
      this.#connections.set(address, connection);
    }
    return connection;
  }
}
