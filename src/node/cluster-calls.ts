import { toKey } from '../app/event.ts';
import { slotOf } from '../base/hash.ts';
import { type Clock, sleep } from '../base/world.ts';
import type { ClusterAdminCalls, ClusterCalls, Work } from '../client/status.ts';
import { Directory } from '../directory/directory.ts';
import type { Resources } from '../directory/records.ts';
import type { Life } from '../slots/life.ts';
import type { Command } from '../topology/change.ts';
import { encodeTopology } from '../topology/encoding.ts';
import type { MembershipStatus } from '../topology/health.ts';
import { isAlive, memberOf, type Topology } from '../topology/topology.ts';
import type { Connection, Methods } from '../wire/connection.ts';
import { statusOf } from './status.ts';

/** `status` is most needed when nodes do not answer, so it goes without their figures rather than wait for them. */
const figuresMs = 1000;
const backlogsShown = 5;

type NodeDirectory = Directory<Resources & Work>;
type DirectoryCalls = { directory: NodeDirectory['handle'] };

export interface ClusterView {
  readonly id: string;
  readonly clock: Clock;
  life(): Life;
  membership(): MembershipStatus;
  resources(): Resources;
  command(command: Command): Promise<void>;
}

/** What one life of a node answers about the whole cluster, from its topology and through the directory. */
export class ClusterAnswers {
  readonly #view: ClusterView;
  readonly #directory: NodeDirectory;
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
    this.update(topology);
  }

  get methods(): { open: Methods; admin: Methods } {
    const open: ClusterCalls = {
      status: async () => {
        const found = this.#directory.find().catch(() => []);
        const records = await Promise.race([found, sleep(this.#view.clock, figuresMs)]);
        return statusOf(this.#topology, this.#view.membership(), records ?? []);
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
      command: (command) => this.#view.command(command),
      topology: () => encodeTopology(this.#topology),
      directory: (message) => this.#directory.handle(message),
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
  }

  #work(): Work {
    const { handled, container, outbox } = this.#view.life().engine;
    return {
      handled,
      backlog: container.mailboxes.count + outbox.count,
      backlogs: container.mailboxes.longest(backlogsShown).map(([key, events]) => ({ key, events })),
      timers: container.timers.count,
      deadLetters: container.letters.count,
    };
  }

  #connect(address: string): Connection<DirectoryCalls> {
    let connection = this.#connections.get(address);
    if (!connection) {
      connection = this.#view.life().connect<DirectoryCalls>(address);
      connection.onClose(() => this.#connections.delete(address));
      this.#connections.set(address, connection);
    }
    return connection;
  }
}
