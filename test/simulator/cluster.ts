import { ok } from 'node:assert';
import { type Random, seededRandom } from '../../src/base/random.ts';
import { type Scopes, silentLog } from '../../src/base/world.ts';
import { Client } from '../../src/client/client.ts';
import type { Limits } from '../../src/engine/admission.ts';
import type { StorageSizes } from '../../src/storage/sizes.ts';
import { isHealthy } from '../../src/topology/health.ts';
import { isAlive, type Topology } from '../../src/topology/topology.ts';
import { fingerprintOf } from '../../src/wire/token.ts';
import { Scheduler, SimulatedClock } from './clock.ts';
import { tinySizes } from './disk.ts';
import { checkExplained } from './explained.ts';
import { simulatedSecret } from './keyring.ts';
import { Machine, type MachineOptions } from './machine.ts';
import { SimulatedNetwork } from './network.ts';

export type ClusterOptions = Pick<MachineOptions, 'app' | 'settings' | 'hasOwnApp'>;

/** Whole nodes and clients, on a fake clock, network and disks. At every step, no slot has two servers. */
export class SimulatedCluster {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly network: SimulatedNetwork;
  readonly machines: Machine[] = [];
  readonly clientAddresses: string[] = [];
  /** The most that a clock started from now on runs fast or slow. */
  driftMax = 0;
  sizes: Partial<StorageSizes> = tinySizes;
  /** Of the nodes that start from now on. */
  limits: Partial<Limits> = {};
  /** The newest topology that any node has seen. */
  latest: Topology | undefined;
  /** Called whenever a machine has been started. */
  onStart: ((machine: Machine) => void) | undefined;
  trace: ((line: string) => void) | undefined;
  readonly #options: ClusterOptions;
  /** How many slots each machine served at the last check. */
  readonly #served: number[] = [];

  constructor(seed: number, options: ClusterOptions) {
    this.random = seededRandom(seed);
    this.network = new SimulatedNetwork(this.scheduler, this.random);
    this.#options = options;
    this.scheduler.afterStep = () => this.#checkOneServerPerSlot();
  }

  /** Founds a cluster of n1, n2 and so on, and waits until it is healthy. */
  static async of(count: number, options: ClusterOptions, seed = 1): Promise<SimulatedCluster> {
    const cluster = new SimulatedCluster(seed, options);
    await cluster.found(count);
    return cluster;
  }

  get running(): Machine[] {
    return this.machines.filter(({ isRunning }) => isRunning);
  }

  /** The first founds the cluster alone, with no `--join`, and the others join it. */
  async grow(count: number): Promise<void> {
    const { address } = this.add();
    await this.scheduler.until(() => this.latest);
    for (let made = 1; made < count; made++) this.add({ join: [address] });
    await this.healthy();
  }

  async found(count: number): Promise<void> {
    const join = Array.from({ length: count }, (_, at) => `n${at + 1}:7400`);
    for (let made = 0; made < count; made++) this.add({ join, expect: count });
    await this.healthy();
  }

  add(options: Partial<MachineOptions> = {}): Machine {
    const join = this.machines.map(({ address }) => address);
    const machine = new Machine(this, `n${this.machines.length + 1}`, { ...this.#options, join, ...options });
    this.machines.push(machine);
    machine.start();
    return machine;
  }

  machine(id: string): Machine {
    return this.machines.find((machine) => machine.id === id)!;
  }

  connect(role: 'secret' | 'token' = 'secret', scopes?: Scopes): Promise<Client> {
    const address = `client${this.clientAddresses.length + 1}`;
    const clock = new SimulatedClock(this.scheduler);
    this.clientAddresses.push(address);
    const network = this.network.attach(address, clock, role, { secret: fingerprintOf(simulatedSecret), scopes });
    const world = { clock, random: this.random, log: silentLog, network };
    return this.scheduler.settle(
      Client.open(
        world,
        this.running.map((machine) => machine.address),
        undefined,
        role === 'token' ? `the claim of ${address}` : undefined,
      ),
    );
  }

  /** Whether every running node serves all its slots by the same, healthy topology. */
  get isHealthy(): boolean {
    const isWell = ({ id, host, serving }: Machine): boolean =>
      serving !== undefined &&
      host.topology?.epoch === this.latest!.epoch &&
      isHealthy(host.topology, host.status) &&
      host.topology.owners.every((owner, slot) => owner !== id || serving.has(slot));
    return this.running.every(isWell);
  }

  /** Returns how long it took. */
  healthy(withinMs = 60_000): Promise<number> {
    return this.scheduler.until(() => this.isHealthy, withinMs, 'the cluster is healthy');
  }

  /** Until the network heals, the other nodes take the machine for crashed. Clients still reach it. */
  reject(machine: Machine): void {
    machine.mistaken = machine.host.incarnation;
    const others = this.machines.filter((it) => it !== machine).map(({ address }) => address);
    this.network.reject(machine.address, others);
  }

  /** Of the members that serve, unless they are `away`: the files that hold the text. */
  filesHolding(text: string, away: readonly string[] = []): string[] {
    const serves = ({ host, folder }: Machine): boolean =>
      host.incarnation !== undefined &&
      this.latest!.members.some(
        (member) => member.folder === folder.id && isAlive(member) && !away.includes(member.id),
      );
    return this.running.filter(serves).flatMap(({ id, disk }) => disk.holding(text).map((name) => `${id}/${name}`));
  }

  saw(topology: Topology): void {
    if (topology.epoch <= (this.latest?.epoch ?? 0)) return;
    this.latest = topology;
    checkExplained(topology);
    const members = topology.members.map(({ id, state }) => `${id}:${state}`);
    const slots = topology.inSync.map((copies, slot) => `${topology.owners[slot]}(${copies})`);
    this.trace?.(
      `epoch ${topology.epoch} keeper ${topology.keeper} ${members} quiet ${topology.quiet.length} ${slots.join(' ')}`,
    );
  }

  #checkOneServerPerSlot(): void {
    // A step gives a node more slots or takes some away, never both, so equal counts mean that nothing has changed.
    let hasChanged = false;
    for (let at = 0; at < this.machines.length; at++) {
      const count = this.machines[at]!.serving?.size ?? -1;
      hasChanged ||= count !== this.#served[at];
      this.#served[at] = count;
    }
    if (!hasChanged) return;
    const bySlot = new Map<number, string>();
    for (const { id, serving = [], mistaken, host } of this.machines) {
      if (mistaken === host.incarnation) continue;
      for (const slot of serving) {
        ok(!bySlot.has(slot), `slot ${slot} is served by ${bySlot.get(slot)} and ${id}`);
        bySlot.set(slot, id);
      }
    }
  }
}
