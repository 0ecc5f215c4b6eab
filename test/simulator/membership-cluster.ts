import { deepStrictEqual, ok } from 'node:assert';
import type { Failure } from '../../src/base/errors.ts';
import { hashBytes } from '../../src/base/hash.ts';
import { type Random, randomId, seededRandom } from '../../src/base/random.ts';
import { silentLog } from '../../src/base/world.ts';
import type { MembershipOptions } from '../../src/keeper/contract.ts';
import { Membership } from '../../src/keeper/membership.ts';
import type { Lease } from '../../src/leases/lease.ts';
import { encodeTopology } from '../../src/topology/encoding.ts';
import { isHealthy, type MembershipStatus } from '../../src/topology/health.ts';
import {
  type Edit,
  type Identity,
  liveMember,
  memberOf,
  type Topology,
  wantedCopies,
} from '../../src/topology/topology.ts';
import { Scheduler, SimulatedClock } from './clock.ts';
import { SimulatedDurable } from './durable.ts';
import { type Endpoint, SimulatedNetwork } from './network.ts';

export type NodeOptions = Partial<Omit<MembershipOptions, 'identity'>> & { readonly identity?: Partial<Identity> };

/** Membership alone, on simulated machines. Safety is checked at every step. */
export class MembershipCluster {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly network: SimulatedNetwork;
  readonly nodes: SimulatedNode[] = [];
  /** The most that a clock started from now on runs fast or slow. */
  driftMax = 0;
  /** The newest topology that any node has shown. */
  latest: Topology | undefined;
  readonly #checksums = new Map<string, number>();
  #hasNews = false;

  constructor(seed = 1) {
    this.random = seededRandom(seed);
    this.network = new SimulatedNetwork(this.scheduler, this.random);
    // Leases only lapse as time passes, so only a step that showed a topology or a lease can break a promise.
    this.scheduler.afterStep = () => {
      if (this.#hasNews) this.#checkOneServerPerSlot();
      this.#hasNews = false;
    };
  }

  /** Starts n1, n2 and so on with one command line, and waits until they are healthy. */
  static async of(count: number, options: NodeOptions = {}, seed = 1): Promise<MembershipCluster> {
    const cluster = new MembershipCluster(seed);
    cluster.addFounders(count, options);
    await cluster.healthy();
    return cluster;
  }

  get running(): SimulatedNode[] {
    return this.nodes.filter((node) => node.isRunning);
  }

  get keeper(): SimulatedNode {
    return this.nodes.findLast((node) => node.identity.id === this.latest!.keeper)!;
  }

  get followers(): SimulatedNode[] {
    return this.running.filter((node) => node !== this.keeper);
  }

  addFounders(count: number, options: NodeOptions = {}): void {
    const ids = Array.from({ length: count }, (_, at) => `n${at + 1}`);
    for (const id of ids) this.add(id, { join: ids.map((other) => `${other}:7400`), expect: count, ...options });
  }

  add(id: string, options: NodeOptions = {}): SimulatedNode {
    const node = new SimulatedNode(this, id, { join: this.running.map(({ address }) => address), ...options });
    this.nodes.push(node);
    node.start();
    return node;
  }

  /** Waits until every running node serves by the same, healthy topology. Returns how long that took. */
  healthy(withinMs = 30_000): Promise<number> {
    const isWell = (node: SimulatedNode): boolean =>
      node.topology === undefined
        ? false
        : node.topology.epoch === this.latest!.epoch && node.isHealthy && node.isServing;
    return this.scheduler.until(() => this.running.every(isWell), withinMs, 'the cluster is healthy');
  }

  /** The nodes that would answer for the slot at this instant. */
  serversOf(slot: number): SimulatedNode[] {
    return this.nodes.filter((node) => node.isServing && node.owns(slot));
  }

  isAllServed(): boolean {
    return this.latest!.owners.every((_, slot) => this.serversOf(slot).length === 1);
  }

  saw(topology?: Topology): void {
    this.#hasNews = true;
    if (!topology) return;
    const name = `${topology.cluster} ${topology.epoch}`;
    const checksum = hashBytes(encodeTopology(topology));
    deepStrictEqual(checksum, this.#checksums.get(name) ?? checksum, `two topologies have epoch ${topology.epoch}`);
    this.#checksums.set(name, checksum);
    if (topology.epoch > (this.latest?.epoch ?? 0)) this.latest = topology;
    topology.owners.forEach((owner, slot) => {
      const copies = topology.inSync[slot]!;
      ok(owner === '' ? copies.length === 0 : copies.includes(owner), `the owner of slot ${slot} is not in sync`);
    });
  }

  #checkOneServerPerSlot(): void {
    const serving = this.nodes.filter((node) => node.isServing && node.topology!.cluster === this.latest!.cluster);
    for (let slot = 0; slot < (this.latest?.owners.length ?? 0); slot++) {
      const servers = serving.filter((node) => node.owns(slot));
      if (servers.length > 1) ok(false, `slot ${slot} is served by ${servers.map(({ identity }) => identity.id)}`);
    }
    for (const { identity, topology } of serving) {
      const isCovered =
        liveMember(this.latest!, identity.id, identity.incarnation) ||
        this.latest!.quiet.some(({ incarnation }) => incarnation === identity.incarnation) ||
        !topology!.owners.some((_, slot) => serving.some((node) => node.identity === identity && node.owns(slot)));
      ok(isCovered, `a lease of ${identity.id} outlasts its quiet`);
    }
  }
}

/** One machine with its data folder. In place of a data path it moves empty slots towards the plan. */
class SimulatedNode {
  identity: Identity;
  options: NodeOptions;
  durable = new SimulatedDurable();
  clock!: SimulatedClock;
  endpoint!: Endpoint;
  membership!: Membership;
  topology: Topology | undefined;
  lease: Lease | undefined;
  status: MembershipStatus | undefined;
  failure: Failure | undefined;
  isRunning = false;
  isRemoved = false;
  isHealthy = false;
  timesDown = 0;
  movesSlots = true;
  readonly warnings: string[] = [];
  readonly #cluster: MembershipCluster;
  /** Slots that it has asked to hand over, and so serves no more. */
  #yielding = new Set<number>();
  #arranging: object | undefined;
  #isStopping = false;

  constructor(cluster: MembershipCluster, id: string, options: NodeOptions) {
    this.#cluster = cluster;
    this.options = options;
    const ids = { incarnation: '', folder: randomId(cluster.random), copy: randomId(cluster.random) };
    this.identity = { id, ...ids, address: `${id}:7400`, host: id, zone: '', capacity: 1, ...options.identity };
  }

  get address(): string {
    return this.identity.address;
  }

  /** True of a paused node too: it may wake at any moment. */
  get isServing(): boolean {
    return this.isRunning && !this.#isStopping && this.lease !== undefined && this.lease.untilMs > this.clock.now();
  }

  owns(slot: number): boolean {
    const { owners, quiet } = this.topology!;
    if (owners[slot] !== this.identity.id || this.#yielding.has(slot)) return false;
    return (
      memberOf(this.topology!, this.identity.id)!.state !== 'quiet' && !quiet.some(({ slots }) => slots.includes(slot))
    );
  }

  start(): void {
    const { scheduler, network, random, driftMax } = this.#cluster;
    this.clock = new SimulatedClock(scheduler, { drift: (2 * random() - 1) * driftMax, offsetMs: random() * 1e7 });
    this.endpoint = network.attach(this.address, this.clock);
    this.#beginIncarnation();
    this.topology = this.status = this.failure = undefined;
    this.#isStopping = this.isHealthy = false;
    this.isRunning = true;
    const log = { ...silentLog, warn: (_: object, message: string) => void this.warnings.push(message) };
    const options = { join: [], settings: { slots: 16 }, ...this.options, identity: this.identity };
    const world = { clock: this.clock, network: this.endpoint, random, log };
    this.membership = new Membership(world, this.durable.open(this.clock, random), options, {
      onTopology: (topology) => {
        ok(topology.epoch > (this.topology?.epoch ?? 0), 'epochs only rise');
        this.topology = topology;
        this.#cluster.saw(topology);
        this.#review();
      },
      onLease: (lease) => {
        ok(lease.incarnation === this.identity.incarnation && lease.epoch <= this.topology!.epoch);
        this.lease = lease;
        this.#cluster.saw();
      },
      onStatus: (status) => {
        this.status = status;
        this.#review();
      },
      onDown: () => {
        this.timesDown++;
        this.#beginIncarnation();
        this.membership.rejoin(this.identity);
      },
      onRemoved: () => {
        this.isRemoved = true;
        this.kill();
      },
      onFatal: (failure) => {
        this.failure = failure;
        this.kill();
      },
    });
    this.endpoint.listen('membership', (link) => this.membership.accept(link));
    this.membership.start();
  }

  kill({ reset = true } = {}): void {
    this.isRunning = false;
    this.endpoint.crash({ reset });
  }

  /** As SIGTERM. */
  async stop(): Promise<void> {
    const { membership, clock } = this;
    this.#isStopping = true;
    await membership.stop();
    membership.close();
    if (clock === this.clock) this.kill();
  }

  wipe(): void {
    const { random } = this.#cluster;
    this.durable = new SimulatedDurable();
    this.identity = { ...this.identity, folder: randomId(random), copy: randomId(random) };
  }

  #beginIncarnation(): void {
    this.identity = { ...this.identity, incarnation: randomId(this.#cluster.random) };
    this.lease = this.#arranging = undefined;
    this.#yielding = new Set();
  }

  #review(): void {
    const { topology, status, identity } = this;
    if (!topology) return;
    this.isHealthy = status !== undefined && isHealthy(topology, status);
    const own = liveMember(topology, identity.id, identity.incarnation);
    if (!own || this.#arranging || !this.movesSlots) return;
    const edits = topology.owners.flatMap((owner, slot) => (owner === own.id ? nextEdit(topology, slot) : []));
    if (edits.length === 0) return;

    const arranging = {};
    this.#arranging = arranging;
    this.#yielding = new Set(edits.flatMap(({ kind, slots }) => (kind === 'switch' ? slots : [])));
    const { id: node, incarnation, arranged } = own;
    this.membership.request({ kind: 'arrange', node, incarnation, number: arranged + 1, edits }).then(
      () => {
        if (this.#arranging !== arranging) return;
        this.#arranging = undefined;
        this.#yielding = new Set();
        this.#cluster.saw();
        this.#review();
      },
      () => {},
    );
  }
}

function nextEdit(topology: Topology, slot: number): Edit[] {
  const owner = topology.owners[slot]!;
  const inSync = topology.inSync[slot]!;
  const wanted = wantedCopies(topology, slot);
  const stateOf = (node: string): string => memberOf(topology, node)!.state;
  const edit = (kind: Edit['kind'], node: string | undefined): Edit[] | undefined =>
    node ? [{ kind, node, incarnation: memberOf(topology, node)!.incarnation, slots: [slot] }] : undefined;
  const isCopied = wanted.every((node) => inSync.includes(node));
  const isSpare = (node: string): boolean => stateOf(node) === 'down' || (isCopied && !wanted.includes(node));
  const target = wanted[0] !== undefined && wanted[0] !== owner && stateOf(wanted[0]) === 'up' ? wanted[0] : undefined;
  return (
    edit(
      'admit',
      wanted.find((node) => !inSync.includes(node) && stateOf(node) !== 'down'),
    ) ??
    edit('switch', target) ??
    edit(
      'expel',
      inSync.find((node) => node !== owner && isSpare(node)),
    ) ??
    []
  );
}
