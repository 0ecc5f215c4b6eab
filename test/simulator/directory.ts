import { ok } from 'node:assert';
import type { SlotmeshError } from '../../src/base/errors.ts';
import { type Random, seededRandom } from '../../src/base/random.ts';
import { type Bearer, type Role, silentLog, type World } from '../../src/base/world.ts';
import { Directory } from '../../src/directory/directory.ts';
import type { Group } from '../../src/directory/group.ts';
import { Member } from '../../src/directory/member.ts';
import type { DirectoryCalls } from '../../src/directory/messages.ts';
import { covers, everything, gapsIn } from '../../src/directory/range.ts';
import type { Resources } from '../../src/directory/records.ts';
import type { LiveNode } from '../../src/directory/top.ts';
import { UpperGroup } from '../../src/directory/upper-group.ts';
import { Connection } from '../../src/wire/connection.ts';
import { Scheduler, SimulatedClock } from './clock.ts';
import { type Endpoint, SimulatedNetwork } from './network.ts';

const secrets = ['the secret of every simulated directory'];
/** About what the keeper takes to declare a node down. */
const declareMs = 1100;

export interface Process {
  readonly id: string;
  readonly address: string;
  readonly clock: SimulatedClock;
  readonly endpoint: Endpoint;
  readonly member: Member;
  /** Of a node. */
  readonly directory?: Directory;
  /** When it was first admitted. */
  joinedMs?: number;
  trouble?: SlotmeshError | undefined;
}

export interface MemberTraits {
  readonly id?: string;
  readonly role?: Role;
  readonly capacity?: number;
  readonly resources?: () => Resources;
}

export const directoryBearer: Bearer = { secret: '', scopes: { send: [], read: [], subscribe: [], directory: true } };

const plain: Resources = { load: 0, freeMemoryBytes: 0, labels: {}, services: ['greeter'] };

/** The shipped directory on a fake clock and network. The nodes have nothing else, and are told the topology. */
export class SimulatedDirectory {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly network: SimulatedNetwork;
  readonly hopLimit: number;
  /** Those that run, by address. */
  readonly processes = new Map<string, Process>();
  readonly #listed = new Map<string, LiveNode | undefined>();
  readonly #seeds: string[];
  #made = 0;

  constructor(seed: number, hopLimit: number, nodeCount = 3) {
    this.random = seededRandom(seed);
    this.network = new SimulatedNetwork(this.scheduler, this.random);
    this.hopLimit = hopLimit;
    const ids = Array.from({ length: nodeCount }, (_, at) => `n${at + 1}`);
    this.#seeds = ids.map((id) => `${id}:7400`);
    for (const id of ids) this.startNode(id, true);
  }

  get nodes(): Process[] {
    return this.#seeds.flatMap((address) => this.processes.get(address) ?? []);
  }

  get members(): Process[] {
    return [...this.processes.values()].filter(({ directory }) => !directory);
  }

  get groups(): Group[] {
    return [...this.processes.values()].flatMap(({ member }) => [...member.groups.values()]);
  }

  get top(): Group | undefined {
    return this.nodes.flatMap(({ member }) => [...member.groups.values()]).find(({ renewer }) => !renewer);
  }

  startNode(id: string, isFounding = false): Process {
    const self = { id, address: `${id}:7400`, capacity: 1 };
    const { world, clock, endpoint } = this.#start(self.address, 'secret');
    const standing = new Map<string, Connection<DirectoryCalls>>();
    const connect = (address: string): Connection<DirectoryCalls> => {
      if (standing.get(address)?.cause || !standing.has(address)) {
        standing.set(address, new Connection(endpoint.dial(address, 'data')));
        standing.get(address)!.watch(clock, address);
      }
      return standing.get(address)!;
    };
    const directory = new Directory({
      world,
      self,
      hopLimit: this.hopLimit,
      isFounding,
      connect,
      resources: () => ({ ...plain, services: [] }),
      secrets: () => secrets,
      revocations: () => undefined,
      hasLease: () => this.#listed.get(id) !== undefined,
    });
    endpoint.listen('data', (link) => directory.member.accept(link));
    const node = { ...self, clock, endpoint, directory, member: directory.member, joinedMs: this.scheduler.nowMs };
    this.processes.set(self.address, node);
    this.#listed.set(id, { ...self, incarnation: `${++this.#made}` });
    this.#publish(node);
    return node;
  }

  add({
    id = `m${this.#made + 1}`,
    role = 'secret',
    capacity = 1,
    resources = () => plain,
  }: MemberTraits = {}): Process {
    const self = { id, address: `m${++this.#made}:7400`, capacity };
    const { world, clock, endpoint } = this.#start(self.address, role);
    const member = new Member({
      world,
      self,
      resources,
      seeds: this.#seeds,
      secrets: () => (role === 'secret' ? secrets : []),
      mayLead: role === 'secret',
      onRenewal: (trouble) => {
        process.trouble = trouble;
        if (!trouble) process.joinedMs ??= this.scheduler.nowMs;
      },
      onOut: (cause) => {
        process.trouble = cause;
        void this.leave(process);
      },
    });
    if (role === 'secret') endpoint.listen('data', (link) => member.accept(link));
    const process: Process = { ...self, clock, endpoint, member };
    this.processes.set(self.address, process);
    return process;
  }

  /** Adds members a few milliseconds apart, and waits until all are admitted. */
  async grow(count: number, traits: (at: number) => MemberTraits = () => ({}), apartMs = 2): Promise<Process[]> {
    const added: Process[] = [];
    for (let at = 0; at < count; at++) this.scheduler.after(at * apartMs, () => added.push(this.add(traits(at))));
    let admitted = 0;
    const haveAllJoined = (): boolean => {
      while (added[admitted]?.joinedMs !== undefined) admitted++;
      return admitted === count;
    };
    await this.scheduler.until(haveAllJoined, count * apartMs + 30_000, 'all are admitted');
    return added;
  }

  /** With `reset`, as kill -9. Without, as a power cut. */
  crash(process: Process, reset = true): void {
    process.endpoint.crash({ reset });
    this.processes.delete(process.address);
    if (!process.directory) return;
    const life = this.#listed.get(process.id);
    this.scheduler.after(declareMs, () => {
      if (this.#listed.get(process.id) === life) this.declareDown(process);
    });
  }

  /** A node that still runs loses its lease, and is not told why. */
  declareDown({ id }: Process): void {
    this.#listed.set(id, undefined);
    this.#publish();
  }

  async leave(process: Process): Promise<void> {
    this.processes.delete(process.address);
    await process.member.leave();
    process.endpoint.crash();
  }

  /** What keeps the tree from being a settled B-tree of just the running processes, if anything does. */
  flaw(): string | undefined {
    const { top, groups } = this;
    if (!top) return 'there is no top';
    const byName = new Map(groups.map((group) => [group.route.group, group]));
    const { order } = top.bulletin;
    const ids = new Set([...this.processes.values()].map(({ id }) => id));
    const visit = (group: Group, hasSiblings: boolean): string | undefined => {
      const { width } = group.report();
      const name = `${group.route.id}'s group at level ${group.level}`;
      byName.delete(group.route.group);
      if (group.isInDoubt || group.isFrozen) return `${name} is unsettled`;
      if (group !== top && width > order) return `${name} has ${width} entries at order ${order}`;
      if (hasSiblings && width < Math.ceil(order / 2)) return `${name} has ${width} entries at order ${order}`;
      if (!(group instanceof UpperGroup)) {
        const stray = group.held().find(({ entry, connection }) => !connection || !ids.delete(entry.id));
        return stray && `${name} lists ${stray.entry.id}`;
      }
      if (gapsIn(group.route, group.routes).length > 0) return `${name} has a gap`;
      for (const route of group.routes) {
        const child = byName.get(route.group);
        const flaw = child?.level === group.level - 1 ? visit(child, width > 1) : `${name} lists a lost child`;
        if (flaw) return flaw;
      }
      return undefined;
    };
    const flaw = visit(top, false);
    if (flaw) return flaw;
    return ids.size > 0 ? `${[...ids][0]} is in no group` : byName.size > 0 ? 'a group is outside the tree' : undefined;
  }

  /** Returns how long it took. */
  async settled(withinMs = 30_000, stepMs = 250): Promise<number> {
    const startMs = this.scheduler.nowMs;
    for (let flaw = this.flaw(); flaw; flaw = this.flaw()) {
      ok(this.scheduler.nowMs - startMs < withinMs, `not settled in ${withinMs} ms: ${flaw}`);
      await this.scheduler.run(stepMs);
    }
    return this.scheduler.nowMs - startMs;
  }

  /** What holds at every instant, whatever has failed. */
  checkSafety(): void {
    for (const { member, endpoint } of this.processes.values()) {
      for (const group of member.groups.values()) {
        ok(endpoint.role === 'secret', 'a member with only a token is a super node');
        ok(group.level <= this.hopLimit - 2 && covers(everything, group.route), 'a group is outside the tree');
        let from = group.route.from;
        for (const { entry } of group.held()) {
          ok(
            entry.from >= from && entry.to <= group.route.to,
            "an entry is outside its group's range, or in another's",
          );
          if (group.level > 0) from = entry.to;
        }
      }
    }
  }

  #start(address: string, role: Role): { world: World; clock: SimulatedClock; endpoint: Endpoint } {
    const { random } = this;
    const clock = new SimulatedClock(this.scheduler, { offsetMs: random() * 1e7, drift: (random() - 0.5) / 500 });
    const endpoint = this.network.attach(address, clock, role, role === 'token' ? directoryBearer : undefined);
    return { world: { clock, random, network: endpoint, log: silentLog }, clock, endpoint };
  }

  /** Nodes hear of a change at different times. */
  #publish(starting?: Process): void {
    const tell = ({ directory, endpoint }: Process): void => {
      const down = [...this.#listed].flatMap(([id, node]) => (node ? [] : [id]));
      directory!.update(
        [...this.#listed.values()].filter((node) => node !== undefined),
        down,
      );
      // As a node does, so that no call goes on waiting for one that is down.
      for (const link of [...endpoint.links]) if (down.some((id) => link.to === `${id}:7400`)) link.close();
    };
    for (const node of this.nodes.filter(({ id }) => this.#listed.get(id))) {
      if (node === starting) tell(node);
      else node.clock.after(this.random() * 50, () => tell(node));
    }
  }
}
