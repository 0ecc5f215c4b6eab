import { toKey } from '../app/event.ts';
import { slotOf } from '../base/hash.ts';
import type { Log } from '../base/world.ts';
import type { ClusterAdminCalls, ClusterCalls, Work } from '../client/status.ts';
import { Directory } from '../directory/directory.ts';
import type { Resources } from '../directory/records.ts';
import type { ClusterClock } from '../leases/cluster-clock.ts';
import type { SlotWork } from '../placement/work.ts';
import type { Position } from '../storage/contract.ts';
import type { Command } from '../topology/change.ts';
import { encodeTopology } from '../topology/encoding.ts';
import type { MembershipStatus } from '../topology/health.ts';
import { isAlive, memberOf, type Topology } from '../topology/topology.ts';
import type { Connection, Methods } from '../wire/connection.ts';
import { Balancer } from './balancer.ts';
import { checkCommand } from './check-command.ts';
import type { DiskWatch } from './health/disk-watch.ts';
import { statusOf } from './health/status.ts';
import type { Incarnation } from './incarnation.ts';
import { survivorsWithout } from './survivors.ts';

const backlogsShown = 5;
const feedsShown = 100;

type NodeDirectory = Directory<Resources & Work>;
type DirectoryCalls = {
  directory: NodeDirectory['handle'];
  slotWork(args: null): SlotWork[];
  positions(args: { slots: readonly number[] }): Position[];
};

export interface ClusterView {
  readonly id: string;
  readonly clock: ClusterClock;
  readonly log: Log;
  readonly balance: boolean;
  readonly disk: DiskWatch;
  incarnation(): Incarnation;
  membership(): MembershipStatus;
  resources(): Resources;
  command(command: Command): Promise<void>;
}

/** What one incarnation of a node answers about the whole cluster, from its topology and through the directory. */
export class ClusterAnswers {
  readonly #view: ClusterView;
  readonly #directory: NodeDirectory;
  readonly #balancer: Balancer;
  readonly #connections = new Map<string, Connection<DirectoryCalls>>();
  #topology: Topology;

  constructor(view: ClusterView, topology: Topology) {
    this.#view = view;
    this.#topology = topology;
    this.#directory = new Directory({
      id: view.id,
      clock: view.clock,
      hopLimit: topology.settings.lookupHops,
      resources: () => ({ ...view.resources(), ...this.#work() }),
      ask: (address, message) => this.#connect(address).call('directory', message),
    });
    this.#balancer = new Balancer({
      id: view.id,
      clock: view.clock,
      log: view.log,
      membership: view.membership,
      command: view.command,
      topology: () => this.#topology,
      records: () => this.#directory.find(),
      slotWork: (address) => this.#connect(address).call('slotWork', null),
    });
    this.update(topology);
  }

  get methods(): { open: Methods; admin: Methods } {
    const open: ClusterCalls = {
      status: async () => {
        const records = await this.#directory.survey();
        return statusOf(this.#topology, this.#view.membership(), records);
      },
      where: ({ key }) => {
        const { owners, inSync, settings } = this.#topology;
        const slot = slotOf(toKey(key), settings.slots);
        const owner = memberOf(this.#topology, owners[slot]!);
        const backups = inSync[slot]!.filter((id) => id !== owner?.id);
        return { key, slot, owner: owner?.id ?? null, address: owner?.address ?? null, backups };
      },
      locate: ({ id }) => this.#directory.locate(id),
      find: (filter) => this.#directory.find(filter),
    };
    const admin: ClusterAdminCalls & DirectoryCalls = {
      command: (command) => this.#view.command(checkCommand(command)),
      revokeSubject: async ({ id, subjectId }) => {
        const atMs = Math.floor(this.#view.clock.wall());
        await this.#view.command(checkCommand({ kind: 'revoke-subject', id, subjectId, atMs }));
        return this.#topology.epoch;
      },
      topology: () => encodeTopology(this.#topology),
      survivors: ({ node }) =>
        survivorsWithout(node, this.#topology, ({ address }, slots) =>
          this.#connect(address).call('positions', { slots }),
        ),
      positions: ({ slots }) => slots.map((slot) => this.#view.incarnation().storage.position(slot)),
      directory: (message) => this.#directory.handle(message),
      slotWork: () => this.#view.incarnation().engine.meter.slots(),
    };
    return { open: { ...open }, admin: { ...admin } };
  }

  update(topology: Topology): void {
    this.#topology = topology;
    const alive = topology.members.filter(isAlive);
    const down = topology.members.filter((member) => !isAlive(member)).map(({ id }) => id);
    this.#directory.update(alive, down);
    for (const [address, connection] of this.#connections) {
      if (!alive.some((member) => member.address === address)) connection.close();
    }
  }

  close(): void {
    this.#directory.close();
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
      clockSkewMs: this.#view.clock.skewMs,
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

  #connect(address: string): Connection<DirectoryCalls> {
    let connection = this.#connections.get(address);
    if (!connection) {
      connection = this.#view.incarnation().connect<DirectoryCalls>(address);
      connection.onClose(() => this.#connections.delete(address));
      this.#connections.set(address, connection);
    }
    return connection;
  }
}
